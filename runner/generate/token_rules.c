#include "runner/generate/token_rules.h"

#include <float.h>
#include <math.h>

bool qr_read_token_id(const json_t *value, const char *key, int32_t *id, qf_error *err) {
    double number = json_number_value(value);
    if (!json_is_number(value) || number != floor(number) || fabs(number) > INT32_MAX)
        return qf_fail(err, "%s must be a token id", key);
    *id = (int32_t)fmax(number, -1);
    return true;
}

typedef struct {
    qr_token_rules *rules;
    const json_t *settings;
    qf_error *err;
} reader;

static bool add_rule(const reader *r, const char *key, const json_t *id, qr_rule_kind kind, float bias) {
    if (r->rules->count == QR_MAX_RULED_IDS)
        return qf_fail(r->err, "%s: more ids than the limit of %d", key, QR_MAX_RULED_IDS);
    qr_token_rule *rule = &r->rules->items[r->rules->count++];
    *rule = (qr_token_rule){kind, .bias = bias};
    return qr_read_token_id(id, key, &rule->id, r->err);
}

/* An id, or a list of them. */
static bool read_ids(const reader *r, const char *key, qr_rule_kind kind) {
    const json_t *ids = qf_json_get(r->settings, key);
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (!add_rule(r, key, json_array_get(ids, i), kind, -INFINITY)) return false;
    return !ids || json_is_array(ids) || add_rule(r, key, ids, kind, -INFINITY);
}

/* Each item is a list of ids, or for a bias such a list and a number. */
static bool read_sequences(const reader *r, const char *key, qr_rule_kind kind) {
    const json_t *list = qf_json_get(r->settings, key);
    if (list && !json_is_array(list)) return qf_fail(r->err, "%s must be a list", key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i), *amount = json_array_get(item, 1),
                     *ids = kind == QR_RULE_BIAS ? json_array_get(item, 0) : item;
        size_t count = json_array_size(ids);
        if (!count || (kind == QR_RULE_BIAS && !json_is_number(amount)))
            return qf_fail(r->err, "%s must be a list of %s", key,
                           kind == QR_RULE_BIAS ? "[ids, bias]" : "lists of ids");
        float bias =
            kind == QR_RULE_BIAS ? (float)fmax(fmin(json_number_value(amount), 1e30), -1e30) : -INFINITY;
        for (size_t at = 0; at < count; at++)
            if (!add_rule(r, key, json_array_get(ids, at), at + 1 < count ? QR_RULE_PREFIX : kind, bias))
                return false;
    }
    return true;
}

/* In the order in which they apply. */
bool qr_token_rules_read(qr_token_rules *rules, const json_t *settings, qf_error *err) {
    const reader r = {rules, settings, err};
    return read_sequences(&r, "sequence_bias", QR_RULE_BIAS) &&
           read_sequences(&r, "bad_words_ids", QR_RULE_BAD_WORD) &&
           read_ids(&r, "forced_bos_token_id", QR_RULE_FORCE_START) &&
           read_ids(&r, "forced_eos_token_id", QR_RULE_FORCE_END) &&
           read_ids(&r, "suppress_tokens", QR_RULE_BIAS) &&
           read_ids(&r, "begin_suppress_tokens", QR_RULE_FIRST_BIAS);
}

static bool ends_with(const qr_tokens *sequence, const qr_token_rule *prefix, size_t length) {
    if (length > sequence->count) return false;
    for (size_t i = 0; i < length; i++)
        if (sequence->ids[sequence->count - length + i] != prefix[i].id) return false;
    return true;
}

/* `forces_start` puts off the first new token by one. */
static bool applies(const qr_token_rule *rule, size_t prefix, qr_progress at, bool forces_start) {
    switch (rule->kind) {
    case QR_RULE_FIRST_BIAS:
        return at.new_tokens == (forces_start && at.sequence->count - at.new_tokens == 1);
    case QR_RULE_FORCE_START: return at.sequence->count == 1;
    case QR_RULE_FORCE_END: return at.new_tokens + 1 == at.max_new_tokens;
    case QR_RULE_BAD_WORD:
        return prefix ? ends_with(at.sequence, rule - prefix, prefix) : !qr_tokens_have(at.stops, rule->id);
    default: return ends_with(at.sequence, rule - prefix, prefix);
    }
}

void qr_apply_token_rules(const qr_token_rules *rules, qr_progress at, float *logits, size_t vocab) {
    qr_rule_kind forced = QR_RULE_PREFIX;
    bool forces_start = false;
    size_t prefix = 0;
    for (const qr_token_rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
        forces_start |= rule->kind == QR_RULE_FORCE_START;
        if (rule->kind != QR_RULE_PREFIX && (size_t)rule->id < vocab &&
            applies(rule, prefix, at, forces_start)) {
            bool forces = rule->kind >= QR_RULE_FORCE_START;
            for (size_t id = 0; forces && forced != rule->kind && id < vocab; id++) logits[id] = -INFINITY;
            if (forces) forced = rule->kind;
            logits[rule->id] = forces ? 0 : fminf(logits[rule->id] + rule->bias, FLT_MAX);
        }
        prefix = rule->kind == QR_RULE_PREFIX ? prefix + 1 : 0;
    }
}
