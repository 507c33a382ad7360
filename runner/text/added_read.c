/* Reading and indexing added tokens. */
#include "runner/text/added.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const qr_vocabulary *vocabulary;
    const qr_normalizer *normalizer;
    qr_matcher matcher;
    qr_normalizer_scratch scratch;
    json_t *seen; /* the contents so far, as a set */
    int32_t next_id;
} reader;

static bool read_entry(qr_added_token *token, const json_t *entry, qf_error *err) {
    if (!qr_read_id(json_object_get(entry, "id"), &token->id, err)) return false;
    qf_settings s = {.json = entry, .err = err};
    token->content = qr_read_string(&s, "content");
    token->special = qf_setting_flag(&s, "special", false);
    token->normalized = qf_setting_flag(&s, "normalized", !token->special);
    token->single_word = qf_setting_flag(&s, "single_word", false);
    token->lstrip = qf_setting_flag(&s, "lstrip", false);
    token->rstrip = qf_setting_flag(&s, "rstrip", false);
    return !s.failed;
}

/* The `tokenizers` library takes the model's id for the token, or else counts on from the model's size,
 * whatever id the entry states. */
static bool assign_id(reader *from, qr_added_token *token, qf_error *err) {
    if (json_object_get(from->seen, token->content.data))
        return qf_fail(err, "\"%s\" is listed twice", token->content.data);
    if (json_object_set_new(from->seen, token->content.data, json_null()) != 0)
        return qf_fail(err, "out of memory");
    token->id = qr_vocabulary_find(from->vocabulary, token->content);
    if (token->id >= 0) return true;
    token->id = from->next_id++;
    if (qr_vocabulary_spelling(from->vocabulary, token->id).data)
        return qf_fail(err, "\"%s\" would get the id %d, which is taken", token->content.data, token->id);
    return token->id < QR_MAX_IDS || qf_fail(err, "more than the limit of %d ids", QR_MAX_IDS);
}

static bool make_text(reader *from, qr_added_token *token, qf_error *err) {
    qr_piece piece = {.text = token->content};
    if (token->normalized && !qr_normalize(from->normalizer, &piece, &from->matcher, &from->scratch, err))
        return false;
    if (piece.text.size == 0 || piece.text.size > QR_MAX_STRING_BYTES)
        return qf_fail(err, "once normalized, a token must have 1 to %d bytes", QR_MAX_STRING_BYTES);
    return qr_bytes_append(&token->text, piece.text, err);
}

static bool read_token(qr_added_tokens *added, reader *from, const json_t *entry, qf_error *err) {
    qr_added_token token = {0};
    if (!read_entry(&token, entry, err)) return false;
    if (token.content.size == 0) return true;
    if (!assign_id(from, &token, err) || !make_text(from, &token, err)) return false;
    added->tokens[added->count++] = token;
    return true;
}

static bool read_tokens(qr_added_tokens *added, reader *from, const json_t *list, qf_error *err) {
    if (list && !json_is_array(list)) return qf_fail(err, "added_tokens must be a list");
    size_t count = json_array_size(list);
    if (count > QR_MAX_ADDED_TOKENS)
        return qf_fail(err, "%zu added_tokens, over the limit of %d", count, QR_MAX_ADDED_TOKENS);
    added->tokens = qf_alloc(count + 1, sizeof *added->tokens, err);
    if (!added->tokens) return false;
    for (size_t i = 0; i < count; i++) {
        if (!read_token(added, from, json_array_get(list, i), err))
            return qf_fail_in(err, "added_tokens[%zu]", i);
    }
    return true;
}

static int compare_ids(const void *first, const void *second) {
    return ((const qr_added_token *)first)->id - ((const qr_added_token *)second)->id;
}

static int compare_texts(const void *first, const void *second) {
    const qr_bytes *a = &((const qr_added_token *)first)->text, *b = &((const qr_added_token *)second)->text;
    int order = memcmp(a->data, b->data, a->size < b->size ? a->size : b->size);
    return order != 0 ? order : (a->size > b->size) - (a->size < b->size);
}

static bool make_set(qr_added_set *set, const qr_added_tokens *added, bool normalized, qf_error *err) {
    set->tokens = qf_alloc(added->count + 1, sizeof *set->tokens, err);
    if (!set->tokens) return false;
    for (size_t i = 0; i < added->count; i++) {
        const qr_added_token *token = &added->tokens[i];
        if (token->normalized != normalized) continue;
        set->tokens[set->count++] = *token;
        set->starts_token[(uint8_t)token->text.data[0]] = true;
    }
    qsort(set->tokens, set->count, sizeof *set->tokens, compare_texts);
    for (size_t i = 1; i < set->count; i++) {
        if (compare_texts(&set->tokens[i - 1], &set->tokens[i]) == 0)
            return qf_fail(err, "added_tokens: \"%s\" and \"%s\" are the same once normalized",
                           set->tokens[i - 1].content.data, set->tokens[i].content.data);
    }
    return true;
}

bool qr_added_read(qr_added_tokens *added, const json_t *list, const qr_vocabulary *vocabulary,
                   const qr_normalizer *normalizer, qf_error *err) {
    reader from = {.vocabulary = vocabulary,
                   .normalizer = normalizer,
                   .seen = json_object(),
                   .next_id = (int32_t)vocabulary->header.token_count};
    bool ok = qr_matcher_init(&from.matcher, err) && read_tokens(added, &from, list, err);
    qr_matcher_free(&from.matcher);
    qr_normalizer_scratch_free(&from.scratch);
    json_decref(from.seen);
    if (!ok) return false;
    qsort(added->tokens, added->count, sizeof *added->tokens, compare_ids);
    return make_set(&added->raw, added, false, err) && make_set(&added->normalized, added, true, err);
}

void qr_added_free(qr_added_tokens *added) {
    for (size_t i = 0; i < added->count; i++) free(added->tokens[i].text.data);
    free(added->tokens);
    free(added->raw.tokens);
    free(added->normalized.tokens);
}

const qr_added_token *qr_added_by_id(const qr_added_tokens *added, int32_t id) {
    if (id < 0) return NULL;
    qr_added_token key = {.id = id};
    return bsearch(&key, added->tokens, added->count, sizeof key, compare_ids);
}

const qr_added_token *qr_added_by_content(const qr_added_tokens *added, const char *content) {
    for (size_t i = 0; i < added->count; i++) {
        if (strcmp(added->tokens[i].content.data, content) == 0) return &added->tokens[i];
    }
    return NULL;
}
