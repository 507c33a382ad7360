#include "runner/model/blocks/heads.h"

#include "formats/model/gains.h"
#include "pack/transform.h"
#include "runner/model/blocks/kv_outliers.h"

#include <float.h>

static float *head_of(const qr_engine *e, size_t row, size_t index) {
    return e->qkv + row * qr_qkv_width(e->config) + index * e->config->head_dim;
}

/* The values' heads follow the keys'. */
static float *cached_of(const qr_engine *e, size_t row, size_t kv_head, qr_kv_half half) {
    const qf_config *c = e->config;
    return head_of(e, row, (c->gates ? 2 : 1) * c->heads + half * c->kv_heads + kv_head);
}

const float *qr_query_of(const qr_engine *e, size_t row, size_t head) {
    const qf_config *c = e->config;
    return head_of(e, row, c->gates == QF_GATES_FIRST ? c->heads + head : c->gates ? 2 * head : head);
}

const float *qr_gate_of(const qr_engine *e, size_t row, size_t head) {
    return head_of(e, row, e->config->gates == QF_GATES_FIRST ? head : 2 * head + 1);
}

void qr_position_head(const qr_engine *e, const qr_layer_pass *pass, float *head, size_t row, qf_role norm) {
    if (pass->modules->role[norm].weight)
        e->kernels->normalize(head, head, e->vectors[norm == QF_ROLE_K_NORM], e->config->head_dim,
                              e->config->norm_epsilon, false);
    size_t pairs = qr_rope_width(e, pass) / 2;
    const float *cosines = e->ropes[pass->traits->rope].rotations + row * 2 * pairs;
    if (pairs) e->kernels->rotate(head, cosines, cosines + pairs, pairs);
}

void qr_transform_for_cache(const qr_engine *e, float *head) {
    size_t dim = e->config->head_dim;
    if (qr_kv_is_integer(e->options.kv)) qf_rotate(head, dim, qf_min(dim & -dim, QF_MAX_ROTATION));
}

/* A task is the tokens of a segment that fall in one page. */
typedef struct {
    const qr_engine *engine;
    const qr_layer_pass *pass;
} job;

static size_t pages_of(const qr_segment *segment) {
    return qf_ceil_div(segment->position % QR_KV_SIDE + segment->tokens, QR_KV_SIDE);
}

static void store_half(const job *j, const qr_segment *segment, size_t page, size_t kv_head,
                       qr_kv_half half) {
    const qr_engine *e = j->engine;
    qr_kv_head cache = qr_cache_of(e, segment, kv_head);
    float bias[QF_MAX_HEAD_DIM], limit = cache.type == QR_KV_F32 ? FLT_MAX : QR_KV_HIGHEST_PEAK;
    bool has_bias = qr_load_uncached_bias(e, j->pass->modules, half, kv_head, bias);
    size_t end = qf_min((page + 1) * QR_KV_SIDE, segment->position + segment->tokens);
    for (size_t position = qf_max(page * QR_KV_SIDE, segment->position); position < end; position++) {
        size_t row = segment->row + position - segment->position;
        float *vector = cached_of(e, row, kv_head, half);
        if (has_bias) e->kernels->add_scaled(vector, bias, -1, cache.head_dim);
        if (half == QR_KEYS) qr_position_head(e, j->pass, vector, row, QF_ROLE_K_NORM);
        qr_transform_for_cache(e, vector);
        float peak = qr_kv_store(&cache, half, position, vector);
        if (!(peak <= limit) && e->uncachable[row] == 0) e->uncachable[row] = peak;
    }
}

static void store_page(void *context, size_t task, size_t worker) {
    (void)worker;
    const job *j = context;
    const qr_segment *segment = j->pass->segments;
    while (task >= pages_of(segment)) task -= pages_of(segment++);
    for (size_t head = 0; head < j->engine->config->kv_heads; head++)
        for (qr_kv_half half = QR_KEYS; half <= QR_VALUES; half++)
            store_half(j, segment, segment->position / QR_KV_SIDE + task, head, half);
}

void qr_cache_tokens(qr_engine *e, const qr_layer_pass *pass) {
    const qf_module *queries = &pass->modules->role[QF_ROLE_Q_NORM],
                    *keys = &pass->modules->role[QF_ROLE_K_NORM];
    if (queries->weight) qf_load_gains(e->config, queries, e->vectors[0]);
    if (keys->weight) qf_load_gains(e->config, keys, e->vectors[1]);
    if (qr_kv_is_integer(e->options.kv) && queries->weight && keys->weight)
        qr_balance_gains(e->vectors[0], e->vectors[1], e->config->head_dim, qr_rope_width(e, pass) / 2);
    size_t pages = 0;
    for (size_t i = 0; i < pass->segment_count; i++) pages += pages_of(&pass->segments[i]);
    qr_pool_run(e->pool, pages, store_page, &(job){e, pass});
}
