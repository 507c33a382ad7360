#include "runner/model/sequence.h"

#include "formats/model/visits.h"
#include "runner/model/page.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t length;
    size_t used;     /* no table has a page from here on */
    uint8_t **pages; /* [visit][table_size] */
} cache;

struct qr_sequence {
    const qf_config *config;
    qr_kv_type kv;
    size_t visits, table_size, prompt;
    bool rewinds_freely;
    int32_t *tokens; /* [context] */
    cache current;
    cache saved[QR_SAVED_KINDS]; /* none is longer than the current one */
};

static const qf_layer_traits *traits_of(const qr_sequence *s, size_t visit) {
    return &s->config->layer[qf_layer_of_visit(s->config, visit)];
}

static bool has_state(const qr_sequence *s, size_t visit) {
    return traits_of(s, visit)->mixer == QF_DELTA_NET;
}

static uint8_t **table_of(const qr_sequence *s, const cache *c, size_t visit) {
    return c->pages + visit * s->table_size;
}

static bool make_tables(qr_sequence *s, size_t context, qf_error *err) {
    s->tokens = qf_alloc(context, sizeof *s->tokens, err);
    s->current.pages = qf_alloc(s->visits * s->table_size, sizeof(uint8_t *), err);
    bool ok = s->tokens && s->current.pages;
    for (size_t i = 0; ok && !s->rewinds_freely && i < QR_SAVED_KINDS; i++) {
        s->saved[i].pages = qf_alloc(s->visits * s->table_size, sizeof(uint8_t *), err);
        ok = s->saved[i].pages != NULL;
    }
    return ok;
}

qr_sequence *qr_sequence_new(const qf_config *config, qr_kv_type kv, size_t context, qf_error *err) {
    qr_sequence *s = qf_alloc(1, sizeof *s, err);
    if (!s) return NULL;
    *s = (qr_sequence){config, kv, qf_visit_count(config), qf_ceil_div(context, QR_KV_SIDE),
                       .rewinds_freely = true};
    for (const qf_layer_traits *layer = config->layer; layer < config->layer + config->layers; layer++)
        s->rewinds_freely &= layer->mixer != QF_DELTA_NET && (!layer->window || layer->window >= context);
    if (make_tables(s, context, err)) return s;
    qr_sequence_free(s);
    return NULL;
}

/* The cache must reach that length. */
static void cut(const qr_sequence *s, cache *c, size_t length) {
    size_t kept = qf_ceil_div(length, QR_KV_SIDE);
    for (size_t visit = 0; c->used > kept && visit < s->visits; visit++)
        for (size_t page = kept; page < c->used; page++) qr_page_release(&table_of(s, c, visit)[page]);
    c->length = length;
    c->used = kept;
}

void qr_sequence_free(qr_sequence *sequence) {
    if (!sequence) return;
    qr_sequence_rewind(sequence, 0);
    for (size_t i = 0; i < QR_SAVED_KINDS; i++) free(sequence->saved[i].pages);
    free(sequence->current.pages);
    free(sequence->tokens);
    free(sequence);
}

size_t qr_sequence_length(const qr_sequence *sequence) {
    return sequence->current.length;
}

const int32_t *qr_sequence_tokens(const qr_sequence *sequence) {
    return sequence->tokens;
}

size_t qr_sequence_prompt(const qr_sequence *sequence) {
    return sequence->prompt;
}

bool qr_sequence_rewinds_freely(const qr_sequence *sequence) {
    return sequence->rewinds_freely;
}

uint8_t *const *qr_sequence_pages(const qr_sequence *sequence, size_t visit) {
    return table_of(sequence, &sequence->current, visit);
}

/* Makes `to` the first `length` tokens of `from`. */
static void share(const qr_sequence *s, cache *to, const cache *from, size_t length) {
    if (to != from) {
        cut(s, to, 0);
        to->used = qf_ceil_div(length, QR_KV_SIDE);
        for (size_t visit = 0; visit < s->visits; visit++)
            for (size_t page = 0; page < to->used; page++)
                table_of(s, to, visit)[page] = qr_page_share(table_of(s, from, visit)[page]);
    }
    cut(s, to, length);
}

void qr_sequence_save(qr_sequence *sequence, qr_saved kind) {
    if (!sequence->rewinds_freely)
        share(sequence, &sequence->saved[kind], &sequence->current, sequence->current.length);
}

/* How many of the first `length` tokens the cache can go on from: all that it has, or none. */
static size_t reach(const qr_sequence *s, const cache *c, size_t length) {
    if (length >= c->length) return c->length;
    for (size_t visit = 0; visit < s->visits; visit++) {
        size_t oldest = qr_first_visible(traits_of(s, visit), length) / QR_KV_SIDE;
        if (has_state(s, visit) || !table_of(s, c, visit)[oldest]) return 0;
    }
    return length < s->prompt ? 0 : length;
}

static const cache *best_cache(const qr_sequence *s, size_t length) {
    const cache *best = &s->current;
    for (const cache *c = s->saved; c < s->saved + QR_SAVED_KINDS; c++)
        if (reach(s, c, length) > reach(s, best, length)) best = c;
    return best;
}

size_t qr_sequence_rewind(qr_sequence *sequence, size_t length) {
    const cache *best = best_cache(sequence, length);
    length = reach(sequence, best, length);
    share(sequence, &sequence->current, best, length);
    for (cache *c = sequence->saved; c < sequence->saved + QR_SAVED_KINDS; c++)
        if (c->length > length) cut(sequence, c, 0);
    return length;
}

size_t qr_common_prefix(const int32_t *a, const int32_t *b, size_t most) {
    size_t count = 0;
    while (count < most && a[count] == b[count]) count++;
    return count;
}

/* What a prefix model's token leaves in the cache depends on the tokens after it. */
static size_t count_common(const qr_sequence *s, const int32_t *tokens, size_t count) {
    return s->config->prefix_lm ? 0 : qr_common_prefix(s->tokens, tokens, qf_min(count, s->current.length));
}

size_t qr_sequence_reusable(const qr_sequence *sequence, const int32_t *tokens, size_t count) {
    size_t common = count_common(sequence, tokens, count);
    return reach(sequence, best_cache(sequence, common), common);
}

size_t qr_sequence_reuse(qr_sequence *sequence, const qr_sequence *from, const int32_t *tokens,
                         size_t count) {
    size_t length = qr_sequence_reusable(from, tokens, count);
    if (from == sequence) return qr_sequence_rewind(sequence, length);
    qr_sequence_rewind(sequence, 0);
    share(sequence, &sequence->current, best_cache(from, length), length);
    memcpy(sequence->tokens, tokens, length * sizeof *tokens);
    return length;
}

size_t qr_sequence_bytes(const qr_sequence *sequence, size_t length) {
    const qf_config *c = sequence->config;
    size_t bytes = 0;
    for (size_t visit = 0; length && visit < sequence->visits; visit++) {
        size_t oldest = qr_first_visible(traits_of(sequence, visit), length - 1) / QR_KV_SIDE;
        bytes += has_state(sequence, visit)
                     ? qr_state_bytes(&c->delta)
                     : (qf_ceil_div(length, QR_KV_SIDE) - oldest) * qr_page_bytes(c, sequence->kv);
    }
    return bytes;
}

/* A sliding layer's old pages go only now, so that the tokens of the last pass could be taken back. */
static bool prepare_visit(qr_sequence *s, size_t visit, size_t end, qf_error *err) {
    uint8_t **table = table_of(s, &s->current, visit);
    if (has_state(s, visit)) return qr_page_own(table, qr_state_bytes(&s->config->delta), err);
    size_t oldest = qr_first_visible(traits_of(s, visit), s->current.length) / QR_KV_SIDE;
    for (size_t page = oldest; page > 0 && table[page - 1]; page--) qr_page_release(&table[page - 1]);
    for (size_t page = s->current.length / QR_KV_SIDE; page * QR_KV_SIDE < end; page++)
        if (!qr_page_own(&table[page], qr_page_bytes(s->config, s->kv), err)) return false;
    return true;
}

bool qr_sequence_extend(qr_sequence *sequence, const int32_t *tokens, size_t count, qf_error *err) {
    cache *c = &sequence->current;
    c->used = qf_max(c->used, qf_ceil_div(c->length + count, QR_KV_SIDE));
    for (size_t visit = 0; visit < sequence->visits; visit++)
        if (!prepare_visit(sequence, visit, c->length + count, err)) return false;
    if (c->length == 0) sequence->prompt = sequence->config->prefix_lm ? count : 0;
    memmove(sequence->tokens + c->length, tokens, count * sizeof *tokens);
    c->length += count;
    return true;
}
