#include "runner/model/blocks/attention.h"

#include "formats/model/gains.h"
#include "pack/transform.h"
#include "runner/model/blocks/kv_outliers.h"
#include "runner/model/blocks/kv_range.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* With few queries, a long context is split between tasks. The splits depend on its length alone, so
 * results don't depend on the number of threads. */
enum { LEAST_SPLIT = 256 };

#define LEAST_TEMPERATURE 1e-6F

/* The queries of one KV head are numbered token by token, and go in bundles of QR_ATTENTION_ROWS. */
typedef struct {
    qr_session *session;
    const qr_layer_pass *pass;
    size_t first, end; /* the tokens whose queries these are */
    size_t sharing;    /* query heads for each KV head */
    size_t queries;    /* for each KV head */
    size_t bundles;    /* likewise */
    size_t earliest;   /* the first position that any query sees, rounded down to a page */
    size_t splits, split_length;
    float score_scale;
} job;

static qr_kv_head cache_head(const qr_session *s, size_t index) {
    return (qr_kv_head){s->options.kv, s->config->head_dim, s->cache + index * qr_cache_head_bytes(s)};
}

static qr_kv_head cache_of(const job *j, size_t kv_head) {
    return cache_head(j->session, j->pass->slot * j->session->config->kv_heads + kv_head);
}

static float *peak_of(const job *j, size_t kv_head, qr_kv_half half) {
    return &j->session->cache_peaks[j->pass->slot * j->session->config->kv_heads + kv_head][half];
}

void qr_clear_cache(qr_session *session, size_t first, size_t end) {
    static const float zeros[QF_MAX_HEAD_DIM];
    for (size_t index = 0; index < qf_cache_slots(session->config) * session->config->kv_heads; index++) {
        qr_kv_head cache = cache_head(session, index);
        for (size_t position = first; position < end; position++)
            qr_kv_store(&cache, QR_VALUES, position, zeros);
    }
}

static float *head_of(const qr_session *s, size_t token, size_t index) {
    return s->qkv + token * qr_qkv_width(s->config) + index * s->config->head_dim;
}

/* The values' heads follow the keys'. */
static float *cached_of(const qr_session *s, size_t token, size_t kv_head, qr_kv_half half) {
    const qf_config *c = s->config;
    return head_of(s, token, (c->gates ? 2 : 1) * c->heads + half * c->kv_heads + kv_head);
}

static float *query_of(const qr_session *s, size_t token, size_t head) {
    const qf_config *c = s->config;
    return head_of(s, token, c->gates == QF_GATES_FIRST ? c->heads + head : c->gates ? 2 * head : head);
}

static float *gate_of(const qr_session *s, size_t token, size_t head) {
    return head_of(s, token, s->config->gates == QF_GATES_FIRST ? head : 2 * head + 1);
}

static bool has_rope(const job *j) {
    return j->pass->traits->rope && j->session->config->rope.width;
}

/* The per-head norm, if the model has one, and RoPE. */
static void position_head(const job *j, float *head, size_t token, qf_role norm) {
    const qr_session *s = j->session;
    size_t dim = s->config->head_dim;
    if (j->pass->modules->role[norm].weight)
        s->kernels->normalize(head, head, s->vectors[norm == QF_ROLE_K_NORM], dim, s->config->norm_epsilon,
                              false);
    size_t pairs = s->config->rope.width / 2;
    const float *turns = s->turns + token * 2 * pairs;
    if (has_rope(j)) s->kernels->rotate(head, turns, turns + pairs, pairs);
}

/* An integer cache holds rotated vectors, in which no channel is an outlier. Queries turn with the keys,
 * and the same turn undoes it on a mix of values. */
static void turn_for_cache(const qr_session *s, float *head) {
    size_t dim = s->config->head_dim;
    if (qr_kv_is_integer(s->options.kv)) qf_rotate(head, dim, qf_min(dim & -dim, QF_MAX_ROTATION));
}

/* The tokens of the pass that fall in one page of the cache. */
typedef struct {
    size_t first, end;
} token_range;

static token_range tokens_of_page(const job *j, size_t task) {
    size_t skipped = j->session->length % QR_KV_SIDE, start = task * QR_KV_SIDE;
    return (token_range){qf_max(start, skipped) - skipped,
                         qf_min(start + QR_KV_SIDE - skipped, j->pass->tokens)};
}

static void prepare_half(const job *j, token_range tokens, size_t kv_head, qr_kv_half half) {
    const qr_session *s = j->session;
    float bias[QF_MAX_HEAD_DIM];
    bool has_bias = qr_load_uncached_bias(s, j->pass->modules, half, kv_head, bias);
    for (size_t token = tokens.first; token < tokens.end; token++) {
        float *vector = cached_of(s, token, kv_head, half);
        if (has_bias) s->kernels->add_scaled(vector, bias, -1, s->config->head_dim);
        if (has_bias && half == QR_KEYS && has_rope(j))
            qr_kv_store(&s->past_turns, QR_KEYS, s->length + token, s->turns + token * s->config->rope.width);
        if (half == QR_KEYS) position_head(j, vector, token, QF_ROLE_K_NORM);
        turn_for_cache(s, vector);
    }
}

static void prepare_page(void *context, size_t task, size_t worker) {
    (void)worker;
    const job *j = context;
    for (size_t head = 0; head < j->session->config->kv_heads; head++)
        for (qr_kv_half half = QR_KEYS; half <= QR_VALUES; half++)
            prepare_half(j, tokens_of_page(j, task), head, half);
}

static void make_room(const job *j, size_t kv_head, qr_kv_half half) {
    qr_session *s = j->session;
    float *held = peak_of(j, kv_head, half),
          peak = qr_peak_of(cached_of(s, 0, kv_head, half), j->pass->tokens, s->config->head_dim,
                            qr_qkv_width(s->config));
    if (s->length == 0) *held = 0;
    if (peak <= *held) return;
    if (peak <= QR_KV_HIGHEST_PEAK) {
        qr_kv_head cache = cache_of(j, kv_head);
        qr_kv_rescale(&cache, half, s->length, *held, peak);
        *held = peak;
    } else if (s->uncachable == 0) {
        s->uncachable = peak;
    }
}

static void store_half(const job *j, token_range tokens, size_t kv_head, qr_kv_half half) {
    const qr_session *s = j->session;
    qr_kv_head cache = cache_of(j, kv_head);
    float factor = qr_kv_factor(*peak_of(j, kv_head, half));
    for (size_t token = tokens.first; token < tokens.end; token++) {
        float *vector = cached_of(s, token, kv_head, half);
        for (size_t d = 0; factor != 1 && d < cache.head_dim; d++) vector[d] *= factor;
        qr_kv_store(&cache, half, s->length + token, vector);
    }
}

static void store_page(void *context, size_t task, size_t worker) {
    (void)worker;
    const job *j = context;
    const qr_session *s = j->session;
    token_range tokens = tokens_of_page(j, task);
    for (size_t head = 0; head < s->config->kv_heads; head++)
        for (qr_kv_half half = QR_KEYS; half <= QR_VALUES; half++) store_half(j, tokens, head, half);
}

static void cache_tokens(job *j) {
    const qr_session *s = j->session;
    size_t pages = qf_ceil_div(s->length % QR_KV_SIDE + j->pass->tokens, QR_KV_SIDE);
    qr_pool_run(s->pool, pages, prepare_page, j);
    for (size_t head = 0; s->options.kv != QR_KV_F32 && head < s->config->kv_heads; head++)
        for (qr_kv_half half = QR_KEYS; half <= QR_VALUES; half++) make_room(j, head, half);
    qr_pool_run(s->pool, pages, store_page, j);
}

static size_t first_visible(const job *j, size_t token) {
    size_t seen = j->session->length + token + 1, window = j->pass->traits->window;
    return window && seen > window ? seen - window : 0;
}

static size_t end_of_visible(const job *j, size_t token) {
    return qf_max(j->session->length + token + 1, j->session->prompt);
}

typedef struct {
    size_t kv_head, first_query, rows;
} bundle;

static bundle bundle_at(const job *j, size_t index) {
    size_t first = index % j->bundles * QR_ATTENTION_ROWS;
    return (bundle){index / j->bundles, first, qf_min(QR_ATTENTION_ROWS, j->queries - first)};
}

static qr_attended *split_result(const job *j, size_t task) {
    return (qr_attended *)(j->session->splits + task * qr_attended_bytes(j->session->config));
}

/* Joins a bundle's results, which are consecutive in memory, into session->mixed. */
static void finish_bundle(const job *j, bundle b, const qr_attended *results) {
    const qr_session *s = j->session;
    size_t dim = s->config->head_dim, size = qr_attended_bytes(s->config);
    float factor = qr_kv_factor(*peak_of(j, b.kv_head, QR_VALUES)), bias[QF_MAX_HEAD_DIM];
    bool has_bias = qr_load_uncached_bias(s, j->pass->modules, QR_VALUES, b.kv_head, bias);
    for (size_t row = 0; row < b.rows; row++) {
        const qr_attended *splits[QR_SPLIT_TASKS];
        float weights[QR_SPLIT_TASKS], peak = -FLT_MAX, total = 0;
        for (size_t i = 0; i < j->splits; i++) {
            splits[i] = (const qr_attended *)((const uint8_t *)results + i * size);
            weights[i] = splits[i]->peak[row];
            peak = weights[i] > peak ? weights[i] : peak;
        }
        s->kernels->exponentiate(weights, peak, j->splits);
        for (size_t i = 0; i < j->splits; i++) total += weights[i] * splits[i]->total[row];
        size_t query = b.first_query + row, head = b.kv_head * j->sharing + query % j->sharing;
        size_t token = j->first - j->pass->first_needed + query / j->sharing;
        float *out = memset(s->mixed + (token * s->config->heads + head) * dim, 0, dim * sizeof(float));
        for (size_t i = 0; i < j->splits; i++)
            s->kernels->add_scaled(out, splits[i]->mix + row * qr_kv_width(dim), weights[i] / total / factor,
                                   dim);
        turn_for_cache(s, out);
        if (has_bias) s->kernels->add_scaled(out, bias, 1, dim);
        if (s->config->gates)
            s->kernels->activate(out, gate_of(s, j->pass->first_needed + token, head), out, dim, QF_SIGMOID);
    }
}

static void attend_bundle(void *context, size_t task, size_t worker_index) {
    const job *j = context;
    const qr_session *s = j->session;
    const qr_worker *worker = &s->workers[worker_index];
    size_t dim = s->config->head_dim, width = qr_kv_width(dim),
           start = j->earliest + task % j->splits * j->split_length;
    bundle b = bundle_at(j, task / j->splits);
    qr_attention attention = {.cache = cache_of(j, b.kv_head), .rows = b.rows, .queries = worker->queries};
    memset(worker->queries, 0, QR_ATTENTION_ROWS * width * sizeof(float));
    float scale = j->score_scale / qr_kv_factor(*peak_of(j, b.kv_head, QR_KEYS)), bias[QF_MAX_HEAD_DIM];
    if (has_rope(j) && qr_load_uncached_bias(s, j->pass->modules, QR_KEYS, b.kv_head, bias)) {
        attention.extra_keys = s->past_turns;
        attention.extra_queries = worker->bias_factors;
    }
    for (size_t row = 0; row < b.rows; row++) {
        size_t query = b.first_query + row, token = j->first + query / j->sharing;
        float head[QF_MAX_HEAD_DIM];
        memcpy(head, query_of(s, token, b.kv_head * j->sharing + query % j->sharing), dim * sizeof(float));
        position_head(j, head, token, QF_ROLE_Q_NORM);
        if (attention.extra_queries)
            qr_find_bias_factors(worker->bias_factors + row * qr_kv_width(s->config->rope.width), head, bias,
                                 s->config->rope.width / 2, j->score_scale);
        turn_for_cache(s, head);
        s->kernels->add_scaled(worker->queries + row * width, head, scale, dim);
        attention.first[row] = qf_max(start, first_visible(j, token));
        attention.end[row] = qf_min(start + j->split_length, end_of_visible(j, token));
    }
    s->kernels->attend(&attention, j->splits > 1 ? split_result(j, task) : worker->attended);
    if (j->splits == 1) finish_bundle(j, b, worker->attended);
}

static void join_splits(void *context, size_t index, size_t worker) {
    (void)worker;
    const job *j = context;
    finish_bundle(j, bundle_at(j, index), split_result(j, index * j->splits));
}

static void plan_splits(job *j) {
    const qr_session *s = j->session;
    j->earliest = first_visible(j, j->first) / QR_KV_SIDE * QR_KV_SIDE;
    size_t length = end_of_visible(j, j->end - 1) - j->earliest;
    size_t most = qf_max(1, QR_SPLIT_TASKS / (j->bundles * s->config->kv_heads));
    j->split_length =
        qf_round_up(qf_ceil_div(length, qf_min(most, qf_ceil_div(length, LEAST_SPLIT))), QR_KV_SIDE);
    j->splits = qf_ceil_div(length, j->split_length);
}

static void attend_tokens(job *j) {
    const qr_session *s = j->session;
    j->queries = (j->end - j->first) * j->sharing;
    j->bundles = qf_ceil_div(j->queries, QR_ATTENTION_ROWS);
    plan_splits(j);
    qr_pool_run(s->pool, s->config->kv_heads * j->bundles * j->splits, attend_bundle, j);
    if (j->splits > 1) qr_pool_run(s->pool, s->config->kv_heads * j->bundles, join_splits, j);
}

static float score_scale_of(const qr_layer_pass *pass) {
    const qf_module *learned = &pass->modules->role[QF_ROLE_TEMPERATURE];
    float temperature = 1;
    if (learned->weight) qf_decode_row(&learned->tensor, 0, &temperature);
    return pass->traits->score_scale /
           (fabsf(temperature) < LEAST_TEMPERATURE ? LEAST_TEMPERATURE : fabsf(temperature));
}

void qr_attend(qr_session *session, const qr_layer_pass *pass) {
    const qf_config *c = session->config;
    const qf_module *roles = pass->modules->role;
    if (roles[QF_ROLE_Q_NORM].weight) qf_load_gains(c, &roles[QF_ROLE_Q_NORM], session->vectors[0]);
    if (roles[QF_ROLE_K_NORM].weight) qf_load_gains(c, &roles[QF_ROLE_K_NORM], session->vectors[1]);
    if (qr_kv_is_integer(session->options.kv) && roles[QF_ROLE_Q_NORM].weight && roles[QF_ROLE_K_NORM].weight)
        qr_balance_gains(c, session->vectors[0], session->vectors[1]);
    job j = {.session = session,
             .pass = pass,
             .sharing = c->heads / c->kv_heads,
             .score_scale = score_scale_of(pass)};
    cache_tokens(&j);
    /* A few tokens go one by one, each with the splits and so the rounding that it would have alone. */
    size_t together = pass->tokens <= QR_MOST_STEP_TOKENS ? 1 : pass->tokens - pass->first_needed;
    for (j.first = pass->first_needed; j.first < pass->tokens; j.first = j.end) {
        j.end = j.first + together;
        attend_tokens(&j);
    }
}
