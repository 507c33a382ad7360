#include "runner/text/scored_merges.h"

#include <stdlib.h>
#include <string.h>

/* Trying every cut of a token takes the square of its length. SentencePiece's are of 16 characters. */
enum { LONGEST_TOKEN = 256, MOST_MERGES = 1 << 20 };

typedef struct {
    const char *text;
    double score;
    json_int_t id;
} token;

static int by_falling_score(const void *left, const void *right) {
    const token *a = left, *b = right;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static bool add_merges(json_t *merges, const json_t *vocab, const char *text, qf_error *err) {
    size_t length = strlen(text);
    if (length > LONGEST_TOKEN) return qf_fail(err, "a token is over the limit of %d bytes", LONGEST_TOKEN);
    for (size_t cut = 1; cut < length; cut++)
        if (json_object_getn(vocab, text, cut) && json_object_get(vocab, text + cut) &&
            json_array_append_new(merges, json_pack("[s% s]", text, cut, text + cut)))
            return qf_fail(err, "out of memory");
    return json_array_size(merges) <= MOST_MERGES ||
           qf_fail(err, "the tokens make more merges than the limit of %d", MOST_MERGES);
}

json_t *qr_merges_from_scores(json_t *vocab, const json_t *scores, qf_error *err) {
    token *tokens = qf_alloc(json_object_size(vocab), sizeof *tokens, err);
    if (!tokens) return NULL;
    size_t count = 0;
    for (void *at = json_object_iter(vocab); at; at = json_object_iter_next(vocab, at)) {
        json_int_t id = json_integer_value(json_object_iter_value(at));
        tokens[count++] =
            (token){json_object_iter_key(at), json_number_value(json_array_get(scores, (size_t)id)), id};
    }
    qsort(tokens, count, sizeof *tokens, by_falling_score);
    json_t *merges = json_array();
    bool ok = merges || qf_fail(err, "out of memory");
    for (size_t i = 0; ok && i < count; i++) ok = add_merges(merges, vocab, tokens[i].text, err);
    free(tokens);
    if (ok) return merges;
    json_decref(merges);
    return NULL;
}
