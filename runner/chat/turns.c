#include "runner/chat/turns.h"

#include "pack/vectorize.h"
#include "runner/text/added.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ANSWER "Yes, 7"
enum { MOST_SEARCHED_BYTES = 1 << 16 };

/* A template may refuse some of these. The earliest that shows the end of an answer decides it. */
static const struct {
    const char *roles[4];
    bool asks_for_more;
} trials[] = {
    {{"user", "assistant"}, false},
    {{"user", "assistant", "user"}, true},
    {{"system", "user"}, true},
    {{"user", "assistant", "tool"}, true},
};

static bool has_any(const char *text, const char *const *words) {
    while (*words && !strcasestr(text, *words)) words++;
    return *words != NULL;
}

/* Such as <think> or </tool_call>, which belong within a turn, or a plain word, or white space. */
static bool is_content(const qr_added_tokens *added, const qr_added_token *token) {
    static const char *const thinking[] = {"think", "thought", NULL}, *const roles[] = {"user",      "human",
                                                                                        "assistant", "system",
                                                                                        "model",     "turn",
                                                                                        "role",      NULL};
    const char *text = token->content.data;
    if (!text[strspn(text, " \t\r\n:abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")] ||
        has_any(text, thinking))
        return true;
    if (text[0] != '<' || has_any(text, roles)) return false;
    char partner[QR_MAX_STRING_BYTES + 2];
    snprintf(partner, sizeof partner, text[1] == '/' ? "<%s" : "</%s", text + 1 + (text[1] == '/'));
    return qr_added_by_content(added, partner) != NULL;
}

static bool find_markers(qr_tokens *markers, const qr_added_tokens *added, qr_span text, qf_error *err) {
    for (const qr_added_token *token = added->tokens; token < added->tokens + added->count; token++)
        if (!token->special && memmem(text.data, text.size, token->content.data, token->content.size) &&
            !qr_tokens_have(markers, token->id) && !is_content(added, token) &&
            !qr_tokens_push(markers, token->id, err))
            return false;
    return true;
}

static const qr_added_token *token_at(const qr_added_tokens *added, qr_span text) {
    const qr_added_token *longest = NULL;
    for (const qr_added_token *token = added->tokens; token < added->tokens + added->count; token++)
        if (qr_span_starts_with(text, token->content) &&
            (!longest || token->content.size > longest->content.size))
            longest = token;
    return longest;
}

/* Between the answer and its end there may be white space and a closing tag, as in "</answer>\n<eos>". */
static void find_end(qr_turn_tokens *turns, const qr_added_tokens *added, qr_span text) {
    const char *answer = memmem(text.data, text.size, ANSWER, strlen(ANSWER));
    if (!answer) return;
    size_t at = (size_t)(answer - text.data) + strlen(ANSWER);
    for (int tries = 0; tries < 2 && !turns->has_end; tries++) {
        while (at < text.size && strchr(" \t\r\n", text.data[at])) at++;
        const qr_added_token *token = token_at(added, qr_span_slice(text, at, text.size));
        if (!token) return;
        at += token->content.size;
        turns->has_end = token->special || !is_content(added, token);
        turns->end = token->id;
    }
}

static json_t *trial_variables(size_t index, json_t *others) {
    json_t *variables =
        json_pack("{s[] sb}", "messages", "add_generation_prompt", trials[index].asks_for_more);
    int failed = json_object_update_missing(variables, others);
    for (const char *const *role = trials[index].roles; *role; role++)
        failed |= json_array_append_new(
            json_object_get(variables, "messages"),
            json_pack("{ss ss}", "role", *role, "content", strcmp(*role, "assistant") == 0 ? ANSWER : "Hi"));
    if (!failed) return variables;
    json_decref(variables);
    return NULL;
}

static bool run_trial(qr_turn_tokens *turns, const qr_template *template, const json_t *variables,
                      const qr_added_tokens *added, qf_error *err) {
    qr_rendered rendered = {0};
    bool ok = true;
    if (!qr_template_render(template, variables, &rendered, err)) {
        ok = !strstr(err->text, "out of memory");
    } else if (rendered.text.size) {
        qr_span text = {rendered.text.data, qf_min(rendered.text.size, MOST_SEARCHED_BYTES)};
        find_end(turns, added, text);
        ok = find_markers(&turns->markers, added, text, err);
    }
    free(rendered.text.data);
    free(rendered.is_typed.data);
    return ok;
}

bool qr_find_turn_tokens(qr_turn_tokens *turns, const qr_template *template, json_t *variables,
                         const qr_tokenizer *tokenizer, qf_error *err) {
    bool ok = true;
    for (size_t i = 0; ok && i < QF_COUNT(trials); i++) {
        json_t *trial = trial_variables(i, variables);
        ok = trial ? run_trial(turns, template, trial, qr_tokenizer_added(tokenizer), err)
                   : qf_fail(err, "out of memory");
        json_decref(trial);
    }
    return ok;
}
