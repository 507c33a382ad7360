/* The generation settings that favour, forbid or force certain tokens, as transformers applies them:
 * sequence_bias, bad_words_ids, suppress_tokens, begin_suppress_tokens and the forced BOS and EOS. */
#ifndef RUNNER_GENERATE_TOKEN_RULES_H
#define RUNNER_GENERATE_TOKEN_RULES_H

#include "runner/text/tokenizer.h"

enum { QR_MAX_RULED_IDS = 4096 };

typedef enum {
    QR_RULE_PREFIX, /* no rule: what the sequence must end with for the next one to apply */
    QR_RULE_BIAS,
    QR_RULE_BAD_WORD,    /* a bias too, but not for a lone stop token */
    QR_RULE_FIRST_BIAS,  /* for the first new token */
    QR_RULE_FORCE_START, /* after a prompt of one token */
    QR_RULE_FORCE_END,   /* as the last token that there is room for */
} qr_rule_kind;

typedef struct {
    qr_rule_kind kind;
    int32_t id;
    float bias;
} qr_token_rule;

/* Start from zeros. */
typedef struct {
    qr_token_rule items[QR_MAX_RULED_IDS];
    size_t count;
} qr_token_rules;

bool qr_token_rules_read(qr_token_rules *rules, const json_t *settings, qf_error *err);

/* Some files write -1 for no token, so negative ids pass, as that. */
bool qr_read_token_id(const json_t *value, const char *key, int32_t *id, qf_error *err);

typedef struct {
    const qr_tokens *sequence, *stops;
    size_t new_tokens, max_new_tokens;
} qr_progress;

/* Changes the logits for the sequence's next token. Ids outside the vocabulary are passed over. */
void qr_apply_token_rules(const qr_token_rules *rules, qr_progress at, float *logits, size_t vocab);

#endif
