#include "runner/generate/conditions.h"

#include <string.h>
#include <strings.h>

#define PROMPT_START "<|im_start|>"

static const struct {
    const char *name, *token;
} known[] = {{"direct", "<|object_ref_start|>"},
             {"cot", "<|object_ref_end|>"},
             {"noisy", "<|quad_start|>"},
             {"synth", "<|quad_end|>"}};

bool qr_has_condition_frame(const qr_tokenizer *tokenizer) {
    return qr_tokenizer_find(tokenizer, PROMPT_START) >= 0 &&
           qr_tokenizer_find(tokenizer, QR_PROMPT_END) >= 0 &&
           qr_tokenizer_find(tokenizer, known[0].token) >= 0;
}

static bool push_spelled(const qr_tokenizer *tokenizer, const char *spelling, qr_tokens *tokens,
                         qf_error *err) {
    int32_t id = qr_tokenizer_find(tokenizer, spelling);
    return id >= 0 ? qr_tokens_push(tokens, id, err) : qf_fail(err, "the tokenizer has no %s", spelling);
}

static bool push_conditions(const qr_tokenizer *tokenizer, const char *list, qr_tokens *tokens,
                            qf_error *err) {
    list += strspn(list, " ");
    size_t length = strcspn(list, ", "), i = 0;
    while (i < QF_COUNT(known) &&
           (strlen(known[i].name) != length || strncasecmp(list, known[i].name, length) != 0))
        i++;
    const char *rest = list + length + strspn(list + length, " ");
    if (i == QF_COUNT(known) || (*rest && *rest != ','))
        return qf_fail(err, "'%.40s' is not a list of the conditions direct, cot, noisy and synth", list);
    return push_spelled(tokenizer, known[i].token, tokens, err) &&
           (!*rest || push_conditions(tokenizer, rest + 1, tokens, err));
}

bool qr_encode_conditioned(const qr_tokenizer *tokenizer, const char *conditions, const char *text,
                           size_t size, qr_tokens *tokens, qf_error *err) {
    return push_spelled(tokenizer, PROMPT_START, tokens, err) &&
           push_conditions(tokenizer, conditions ? conditions : known[0].name, tokens, err) &&
           qr_encode(tokenizer, text, size, 0, tokens, err) &&
           push_spelled(tokenizer, QR_PROMPT_END, tokens, err);
}
