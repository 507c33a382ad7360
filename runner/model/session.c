/* Making a session and laying out its memory. */
#include "runner/model/session.h"

#include "formats/model/gains.h"
#include "formats/model/rope.h"
#include "runner/model/blocks/delta.h"
#include "runner/model/blocks/torus.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Hands out consecutive spans. With no memory it only adds up their sizes. */
typedef struct {
    uint8_t *memory;
    size_t used;
} arena;

static void *take(arena *a, size_t count, size_t size) {
    void *span = a->memory ? a->memory + a->used : NULL;
    a->used += qf_round_up(count * size, 64);
    return span;
}

static qr_worker lay_out_worker(const qr_session *s, arena *a, size_t widest) {
    qr_worker worker;
    worker.scratch = take(a, qr_scratch_bytes(widest), 1);
    for (size_t i = 0; i < QF_COUNT(worker.products); i++)
        worker.products[i] = take(a, s->batch * QR_MOST_BATCH_ROWS, sizeof(float));
    worker.queries = take(a, QR_ATTENTION_ROWS * qr_kv_width(s->config->head_dim), sizeof(float));
    worker.bias_factors = take(a, QR_ATTENTION_ROWS * qr_kv_width(s->config->rope.width), sizeof(float));
    worker.attended = take(a, 1, qr_attended_bytes(s->config));
    worker.delta = take(a, qr_delta_scratch_floats(&s->config->delta), sizeof(float));
    return worker;
}

static void lay_out_torus(qr_session *s, arena *a) {
    const qf_torus *torus = &s->config->torus;
    size_t nodes = torus->rings * torus->angles, hidden = s->config->hidden, size = QR_TORUS_TOKENS * hidden;
    qr_torus_memory *t = &s->torus;
    t->waves = take(a, qf_torus_bins(torus) * nodes * 2, sizeof(float));
    t->weights = take(a, QR_TORUS_TOKENS * nodes, sizeof(float));
    for (size_t i = 0; i < QF_COUNT(t->nodes); i++) t->nodes[i] = take(a, nodes * size, sizeof(float));
    t->spectrum = take(a, 2 * size, sizeof(float));
    t->filtered = take(a, 2 * size, sizeof(float));
    t->products = take(a, qr_torus_product_floats(s->config), sizeof(float));
    t->routes = take(a, s->span * torus->experts, sizeof(float));
    t->input = take(a, s->span * hidden, sizeof(float));
    t->gathered = take(a, s->span * hidden, sizeof(float));
}

static void lay_out_recurrence(qr_session *s, arena *a) {
    size_t floats = s->config->delta.layers * qr_delta_state_floats(&s->config->delta);
    s->current.values = take(a, floats, sizeof(float));
    for (size_t i = 0; i < QF_COUNT(s->saved); i++) s->saved[i].values = take(a, floats, sizeof(float));
    s->history = take(a, s->options.context, sizeof *s->history);
}

static void lay_out_cache(qr_session *s, arena *a) {
    const qf_config *c = s->config;
    size_t heads = qf_max(qf_cache_slots(c), 1) * c->kv_heads,
           pages = qf_ceil_div(s->options.context, QR_KV_SIDE);
    s->cache = take(a, heads, qr_cache_head_bytes(s));
    s->cache_peaks = take(a, heads, sizeof *s->cache_peaks);
    if (s->options.kv != QR_KV_F32 && c->qkv_bias && c->rope.width)
        s->past_turns = (qr_kv_head){QR_KV_F32, c->rope.width,
                                     take(a, pages, qr_kv_page_bytes(QR_KV_F32, c->rope.width))};
}

static void lay_out(qr_session *s, arena *a) {
    const qf_config *c = s->config;
    size_t mixed = qf_max(c->heads * c->head_dim, c->delta.value_heads * c->delta.value_dim);
    size_t widest = qf_max(qf_max((c->torus.rings ? 2 : 1) * c->hidden, c->inner), mixed),
           workers = qr_pool_size(s->pool);
    size_t projected = qf_max(qf_max(qr_qkv_width(c), qr_delta_width(&c->delta)),
                              c->architecture->modules[QF_ROLE_GATE_UP] ? 2 * c->inner : 0);
    s->workers = take(a, workers, sizeof(qr_worker));
    for (size_t i = 0; i < workers; i++) {
        qr_worker worker = lay_out_worker(s, a, widest);
        if (s->workers) s->workers[i] = worker;
    }
    s->frequencies = take(a, c->head_dim / 2, sizeof(double));
    s->turns = take(a, s->span * c->head_dim, sizeof(float));
    s->hidden = take(a, qr_stream_floats(c, s->span), sizeof(float));
    s->normed = take(a, s->batch * widest, sizeof(float));
    s->qkv = take(a, s->span * projected, sizeof(float));
    s->mixed = take(a, s->span * mixed, sizeof(float));
    s->inner = take(a, s->span * c->inner, sizeof(float));
    for (size_t i = 0; i < QF_COUNT(s->vectors); i++) s->vectors[i] = take(a, widest, sizeof(float));
    for (size_t i = 0; i < QF_COUNT(s->rounded); i++)
        s->rounded[i] = take(a, qr_rounded_bytes(s->batch, widest), 1);
    for (size_t i = 0; i < QF_COUNT(s->own_inputs); i++) {
        s->own_inputs[i] = take(a, s->batch * widest, sizeof(float));
        s->addend_inputs[i] = take(a, s->batch * widest, sizeof(float));
    }
    s->tile_keys = take(a, qf_ceil_div(c->vocab, QF_TILE_ROWS), sizeof *s->tile_keys);
    s->shortlist = take(a, qf_ceil_div(c->vocab, QF_TILE_ROWS), sizeof *s->shortlist);
    s->splits = take(a, QR_SPLIT_TASKS, qr_attended_bytes(c));
    lay_out_cache(s, a);
    if (c->delta.layers) lay_out_recurrence(s, a);
    if (c->torus.rings) lay_out_torus(s, a);
}

static bool map_memory(qr_session *s, qf_error *err) {
    arena sizing = {0};
    lay_out(s, &sizing);
    void *memory =
        mmap(NULL, sizing.used, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return qf_fail(err, "cannot reserve %.0f MB for a context of %zu tokens (%s); ask for a shorter one",
                       1e-6 * (double)sizing.used, s->options.context, strerror(errno));
    s->memory = memory;
    s->memory_bytes = sizing.used;
    /* Huge pages would make every head's first token cost megabytes. */
    madvise(memory, sizing.used, MADV_NOHUGEPAGE);
    lay_out(s, &(arena){memory, 0});
    return true;
}

static bool set_cycles(qr_session *s, qf_error *err) {
    qf_cycles asked = s->options.cycles, *own = &s->own_config.cycles;
    if ((asked.high || asked.low) && !qf_is_recurrent(s->config))
        return qf_fail(err, "a %s model has no cycles to set", s->config->architecture->model_type);
    if (qf_max(asked.high, asked.low) > QF_MAX_CYCLES)
        return qf_fail(err, "more cycles than the limit of %d", QF_MAX_CYCLES);
    *own = (qf_cycles){asked.high ? asked.high : own->high, asked.low ? asked.low : own->low};
    return true;
}

static bool set_up(qr_session *s, qf_error *err) {
    const qf_config *c = s->config;
    if (!s->options.context) s->options.context = c->context;
    if (s->options.context > c->longest)
        return qf_fail(err, "a context of %zu tokens is more than the model's %zu", s->options.context,
                       c->longest);
    if (s->options.two_stage_head && !qr_model_weights(s->model)->shared.role[QF_ROLE_HEAD].tensor.has_sketch)
        return qf_fail(
            err, "the two-stage head needs a sketch, and this model has none; convert it with --head-sketch");
    if (!set_cycles(s, err)) return false;
    s->batch = c->torus.rings ? QR_MAX_BATCH : qf_min(s->options.context, QR_MAX_BATCH);
    s->span = c->prefix_lm ? s->options.context : s->batch;
    s->level = qr_find_level(s->options.isa, err);
    if (!s->level) return false;
    s->kernels = s->level->kernels;
    s->pool = qr_pool_new(s->options.threads, err);
    if (!s->pool || !map_memory(s, err)) return false;
    s->has_outlier_channels = qf_find_outlier_channels(qr_model_weights(s->model), s->vectors[0]);
    for (size_t i = 0; i < c->rope.width / 2; i++) s->frequencies[i] = qf_rope_frequency(&c->rope, i);
    if (c->torus.rings) qr_prepare_torus(s);
    return true;
}

qr_session *qr_session_new(const qr_model *model, const qr_options *options, qf_error *err) {
    qr_session *session = qf_alloc(1, sizeof *session, err);
    if (!session) return NULL;
    *session = (qr_session){.model = model,
                            .config = &session->own_config,
                            .own_config = *qr_model_config(model),
                            .options = *options};
    if (set_up(session, err)) return session;
    qr_session_free(session);
    return NULL;
}

void qr_session_free(qr_session *session) {
    if (!session) return;
    qr_pool_free(session->pool);
    if (session->memory) munmap(session->memory, session->memory_bytes);
    free(session);
}

void qr_session_rewind(qr_session *session, size_t length) {
    session->length = length < session->prompt ? 0 : qf_min(length, session->length);
}

bool qr_session_is_interrupted(const qr_session *session) {
    return session->options.is_interrupted && session->options.is_interrupted();
}

size_t qr_session_length(const qr_session *session) {
    return session->length;
}

size_t qr_session_context(const qr_session *session) {
    return session->options.context;
}

const qr_model *qr_session_model(const qr_session *session) {
    return session->model;
}

const char *qr_session_isa(const qr_session *session) {
    return session->level->name;
}

qr_pool *qr_session_pool(const qr_session *session) {
    return session->pool;
}
