/* Making an engine and laying out its memory. */
#include "runner/model/engine.h"

#include "formats/model/gains.h"
#include "runner/model/blocks/attention.h"
#include "runner/model/blocks/delta.h"
#include "runner/model/blocks/experts.h"
#include "runner/model/blocks/own.h"
#include "runner/model/blocks/rope.h"
#include "runner/model/project.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static qr_worker lay_out_worker(const qr_engine *e, qr_arena *a, size_t widest) {
    qr_worker worker;
    size_t query_floats = QR_ATTENTION_ROWS * qr_kv_width(e->config->head_dim);
    worker.scratch = qr_take(a, qr_scratch_bytes(widest), 1);
    for (size_t i = 0; i < QF_COUNT(worker.products); i++)
        worker.products[i] = qr_take(a, (size_t)QR_MAX_BATCH * QR_MOST_BATCH_ROWS, sizeof(float));
    worker.queries = qr_take(a, query_floats, sizeof(float));
    worker.bias_factors = qr_take(a, query_floats, sizeof(float));
    for (size_t i = 0; i < QF_COUNT(worker.attended); i++)
        worker.attended[i] = qr_take(a, 1, qr_attended_bytes(e->config));
    worker.delta = qr_take(a, qr_delta_scratch_floats(&e->config->delta), sizeof(float));
    return worker;
}

static void lay_out_inputs(qr_engine *e, qr_arena *a, size_t widest) {
    size_t workers = qr_pool_size(e->pool);
    e->workers = qr_take(a, workers, sizeof(qr_worker));
    for (size_t i = 0; i < workers; i++) {
        qr_worker worker = lay_out_worker(e, a, widest);
        if (e->workers) e->workers[i] = worker;
    }
    e->normed = qr_take(a, QR_MAX_BATCH * widest, sizeof(float));
    for (size_t i = 0; i < QF_COUNT(e->vectors); i++) e->vectors[i] = qr_take(a, widest, sizeof(float));
    for (size_t i = 0; i < QR_MOST_MATRICES; i++) {
        e->rounded[i] = qr_take(a, qr_rounded_bytes(QR_MAX_BATCH, widest), 1);
        e->own_inputs[i] = qr_take(a, QR_MAX_BATCH * widest, sizeof(float));
        e->addend_inputs[i] = qr_take(a, QR_MAX_BATCH * widest, sizeof(float));
    }
    e->jobs = qr_take(a, e->config->experts.count, qr_job_bytes());
}

static void lay_out_pass(qr_engine *e, qr_arena *a, size_t mixed) {
    const qf_config *c = e->config;
    size_t projected = qf_max(qf_max(qr_qkv_width(c), qr_delta_width(&c->delta)),
                              c->architecture->modules[QF_ROLE_GATE_UP] ? 2 * c->inner : 0);
    e->ids = qr_take(a, e->span, sizeof *e->ids);
    e->positions = qr_take(a, e->span, sizeof *e->positions);
    e->uncachable = qr_take(a, e->span, sizeof *e->uncachable);
    e->hidden = qr_take(a, c->streams * e->span * c->hidden, sizeof(float));
    e->qkv = qr_take(a, e->span * projected, sizeof(float));
    e->mixed = qr_take(a, e->span * mixed, sizeof(float));
    e->inner = qr_take(a, e->span * c->inner, sizeof(float));
    e->tile_keys = qr_take(a, qf_ceil_div(c->vocab, QF_TILE_ROWS), sizeof *e->tile_keys);
    e->shortlist = qr_take(a, qf_ceil_div(c->vocab, QF_TILE_ROWS), sizeof *e->shortlist);
}

static size_t widest_input(const qf_config *c) {
    size_t widest = qf_max(c->hidden, c->inner);
    for (qf_role role = qf_own_role(c, 0); role < qf_role_count(c); role++)
        widest = qf_max(widest, qf_describe_role(c, role).cols);
    return widest;
}

static void lay_out(qr_engine *e, qr_arena *a) {
    const qf_config *c = e->config;
    size_t mixed = qf_max(c->heads * c->head_dim, c->delta.value_heads * c->delta.value_dim),
           pages = qf_ceil_div(e->options.context, QR_KV_SIDE);
    lay_out_inputs(e, a, qf_max(widest_input(c), mixed));
    lay_out_pass(e, a, mixed);
    qr_lay_out_ropes(e, a);
    qr_lay_out_attention(e, a);
    e->lone_pages = qr_take(a, pages, sizeof *e->lone_pages);
    e->lone_memory =
        qr_take(a, qf_max(pages * qr_page_bytes(c, e->options.kv), qr_state_bytes(&c->delta)), 1);
    if (c->experts.count) qr_lay_out_experts(e, a);
    if (e->own_block && e->own_block->lay_out) e->own_block->lay_out(e, a);
}

static bool map_memory(qr_engine *e, qf_error *err) {
    qr_arena sizing = {0};
    lay_out(e, &sizing);
    void *memory =
        mmap(NULL, sizing.used, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return qf_fail(err, "cannot reserve %.0f MB for a context of %zu tokens (%s); ask for a shorter one",
                       1e-6 * (double)sizing.used, e->options.context, strerror(errno));
    e->memory = memory;
    e->memory_bytes = sizing.used;
    /* Huge pages would make each buffer's first use cost megabytes. */
    madvise(memory, sizing.used, MADV_NOHUGEPAGE);
    lay_out(e, &(qr_arena){memory, 0});
    return true;
}

static bool set_up(qr_engine *e, qf_error *err) {
    const qf_config *c = e->config;
    if (!e->options.context) e->options.context = c->context;
    if (e->options.context > c->longest)
        return qf_fail(err, "a context of %zu tokens is more than the model's %zu", e->options.context,
                       c->longest);
    if (e->options.two_stage_head && !qr_model_weights(e->model)->shared.role[QF_ROLE_HEAD].tensor.has_sketch)
        return qf_fail(
            err, "the two-stage head needs a sketch, and this model has none; convert it with --head-sketch");
    for (size_t i = 0; i < QF_OWN_OPTIONS; i++)
        if (e->options.own[i] && !qf_set_own_option(&e->own_config, i, e->options.own[i], err)) return false;
    e->own_block = qr_find_own_block(c);
    e->span = qf_max(c->prefix_lm ? e->options.context : 0, QR_MAX_BATCH);
    e->level = qr_find_level(e->options.isa, err);
    if (!e->level) return false;
    e->kernels = e->level->kernels;
    e->pool = qr_pool_new(e->options.threads, err);
    if (!e->pool || !map_memory(e, err)) return false;
    e->has_outlier_channels = qf_find_outlier_channels(qr_model_weights(e->model), e->vectors[0]);
    return true;
}

qr_engine *qr_engine_new(const qr_model *model, const qr_options *options, qf_error *err) {
    qr_engine *engine = qf_alloc(1, sizeof *engine, err);
    if (!engine) return NULL;
    *engine = (qr_engine){.model = model,
                          .config = &engine->own_config,
                          .own_config = *qr_model_config(model),
                          .options = *options};
    if (set_up(engine, err)) return engine;
    qr_engine_free(engine);
    return NULL;
}

void qr_engine_free(qr_engine *engine) {
    if (!engine) return;
    qr_pool_free(engine->pool);
    if (engine->memory) munmap(engine->memory, engine->memory_bytes);
    free(engine);
}

qr_sequence *qr_engine_new_sequence(const qr_engine *engine, qf_error *err) {
    return qr_sequence_new(engine->config, engine->options.kv, engine->options.context, err);
}

bool qr_engine_is_interrupted(const qr_engine *engine) {
    return qr_is_interrupted(&engine->options);
}

size_t qr_engine_context(const qr_engine *engine) {
    return engine->options.context;
}

const qr_model *qr_engine_model(const qr_engine *engine) {
    return engine->model;
}

const char *qr_engine_isa(const qr_engine *engine) {
    return engine->level->name;
}

qr_pool *qr_engine_pool(const qr_engine *engine) {
    return engine->pool;
}
