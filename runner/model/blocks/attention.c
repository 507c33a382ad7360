/* The context is cut into stretches at fixed positions. Each is attended on its own, and the results are
 * joined in order, whether by one task or after several. So a query's bits depend on nothing else in the
 * pass. */
#include "runner/model/blocks/attention.h"

#include "runner/model/blocks/heads.h"
#include "runner/model/blocks/kv_outliers.h"
#include "runner/model/blocks/rope.h"
#include "runner/model/sequence.h"

#include <math.h>
#include <string.h>

/* With fewer bundles than this for each thread, each stretch is a task. */
enum { BUNDLES_A_THREAD = 8, MOST_SPLITS = 4096 };

#define LEAST_TEMPERATURE 1e-6F

/* The queries of one segment and KV head are numbered token by token, and go in bundles of QR_ATTENTION_ROWS.
 */
typedef struct {
    const qr_segment *segment;
    size_t queries, bundles;          /* for each KV head */
    size_t first_stretch, stretches;  /* that any of them sees */
    size_t first_bundle, first_split; /* in the pass */
} query_set;

typedef struct {
    const qr_engine *engine;
    const qr_layer_pass *pass;
    size_t sharing; /* query heads for each KV head */
    float score_scale;
    query_set sets[QR_MAX_SEQUENCES];
    size_t set_count, bundles, splits;
} job;

typedef struct {
    const query_set *set;
    size_t kv_head, first_query, rows;
} bundle;

void qr_lay_out_attention(qr_engine *e, qr_arena *a) {
    e->split_capacity = qf_min(MOST_SPLITS, BUNDLES_A_THREAD * qr_pool_size(e->pool) *
                                                qf_ceil_div(e->options.context, QR_STRETCH));
    e->splits = qr_take(a, e->split_capacity, qr_attended_bytes(e->config));
}

static size_t end_of_visible(const qr_segment *segment, size_t token) {
    return qf_max(segment->position + token + 1, segment->prompt);
}

static bundle bundle_of(const query_set *set, size_t index) {
    size_t first = index % set->bundles * QR_ATTENTION_ROWS;
    return (bundle){set, index / set->bundles, first, qf_min(QR_ATTENTION_ROWS, set->queries - first)};
}

/* Within the segment. */
static size_t token_of(const job *j, bundle b, size_t row) {
    return b.set->segment->first_needed + (b.first_query + row) / j->sharing;
}

static size_t head_of(const job *j, bundle b, size_t row) {
    return b.kv_head * j->sharing + (b.first_query + row) % j->sharing;
}

static qr_attention prepare_queries(const job *j, bundle b, const qr_worker *worker) {
    const qr_engine *e = j->engine;
    size_t dim = e->config->head_dim, width = qr_kv_width(dim), rope_width = qr_rope_width(e, j->pass);
    qr_attention a = {
        .cache = qr_cache_of(e, b.set->segment, b.kv_head), .rows = b.rows, .queries = worker->queries};
    memset(worker->queries, 0, QR_ATTENTION_ROWS * width * sizeof(float));
    float bias[QF_MAX_HEAD_DIM], head[QF_MAX_HEAD_DIM];
    if (rope_width && qr_load_uncached_bias(e, j->pass->modules, QR_KEYS, b.kv_head, bias)) {
        a.extra_keys = qr_past_rotations(e, j->pass->traits->rope);
        a.extra_queries =
            memset(worker->bias_factors, 0, QR_ATTENTION_ROWS * qr_kv_width(rope_width) * sizeof(float));
    }
    for (size_t row = 0; row < b.rows; row++) {
        size_t at = b.set->segment->row + token_of(j, b, row);
        memcpy(head, qr_query_of(e, at, head_of(j, b, row)), dim * sizeof(float));
        qr_position_head(e, j->pass, head, at, QF_ROLE_Q_NORM);
        if (a.extra_queries)
            qr_find_bias_factors(worker->bias_factors + row * qr_kv_width(rope_width), head, bias,
                                 rope_width / 2, j->score_scale);
        qr_transform_for_cache(e, head);
        e->kernels->add_scaled(worker->queries + row * width, head, j->score_scale, dim);
    }
    return a;
}

static void attend_stretch(const job *j, bundle b, qr_attention *a, size_t stretch, qr_attended *result) {
    const qr_segment *segment = b.set->segment;
    for (size_t row = 0; row < b.rows; row++) {
        size_t token = token_of(j, b, row);
        a->first[row] =
            qf_max(stretch * QR_STRETCH, qr_first_visible(j->pass->traits, segment->position + token));
        a->end[row] = qf_min((stretch + 1) * QR_STRETCH, end_of_visible(segment, token));
    }
    a->next_end = end_of_visible(segment, token_of(j, b, b.rows - 1));
    j->engine->kernels->attend(a, result);
}

/* A row that saw nothing has a total of 0. `next` is spoiled. */
static void join(const job *j, qr_attended *joined, qr_attended *next, size_t rows) {
    const qr_kernels *k = j->engine->kernels;
    size_t width = qr_kv_width(j->engine->config->head_dim);
    for (size_t row = 0; row < rows; row++) {
        float *mix = joined->mix + row * width, *more = next->mix + row * width;
        if (next->total[row] == 0) continue;
        float fade = -fabsf(next->peak[row] - joined->peak[row]);
        k->exponentiate(&fade, 0, 1);
        if (next->peak[row] <= joined->peak[row]) {
            joined->total[row] += next->total[row] * fade;
            k->add_scaled(mix, more, fade, width);
            continue;
        }
        joined->total[row] = next->total[row] + joined->total[row] * fade;
        joined->peak[row] = next->peak[row];
        k->add_scaled(more, mix, fade, width);
        memcpy(mix, more, width * sizeof *mix);
    }
}

static void finish_bundle(const job *j, bundle b, const qr_attended *joined) {
    const qr_engine *e = j->engine;
    const qr_segment *segment = b.set->segment;
    size_t dim = e->config->head_dim;
    float bias[QF_MAX_HEAD_DIM];
    bool has_bias = qr_load_uncached_bias(e, j->pass->modules, QR_VALUES, b.kv_head, bias);
    for (size_t row = 0; row < b.rows; row++) {
        size_t token = token_of(j, b, row), head = head_of(j, b, row),
               out_row = segment->out_row + token - segment->first_needed;
        float *out = memset(e->mixed + (out_row * e->config->heads + head) * dim, 0, dim * sizeof(float));
        e->kernels->add_scaled(out, joined->mix + row * qr_kv_width(dim), 1 / joined->total[row], dim);
        qr_transform_for_cache(e, out);
        if (has_bias) e->kernels->add_scaled(out, bias, 1, dim);
        if (e->config->gates)
            e->kernels->activate(out, qr_gate_of(e, segment->row + token, head), out, dim, QF_SIGMOID);
    }
}

static const query_set *set_of_bundle(const job *j, size_t index) {
    const query_set *set = &j->sets[j->set_count - 1];
    while (index < set->first_bundle) set--;
    return set;
}

static void attend_whole(void *context, size_t index, size_t worker_index) {
    const job *j = context;
    const qr_worker *worker = &j->engine->workers[worker_index];
    const query_set *set = set_of_bundle(j, index);
    bundle b = bundle_of(set, index - set->first_bundle);
    qr_attention a = prepare_queries(j, b, worker);
    size_t stretch =
        qr_first_visible(j->pass->traits, set->segment->position + token_of(j, b, 0)) / QR_STRETCH;
    attend_stretch(j, b, &a, stretch, worker->attended[0]);
    while (++stretch * QR_STRETCH < a.next_end) {
        attend_stretch(j, b, &a, stretch, worker->attended[1]);
        join(j, worker->attended[0], worker->attended[1], b.rows);
    }
    finish_bundle(j, b, worker->attended[0]);
}

static qr_attended *split_result(const job *j, size_t split) {
    return (qr_attended *)(j->engine->splits + split * qr_attended_bytes(j->engine->config));
}

static void attend_split(void *context, size_t split, size_t worker) {
    const job *j = context;
    const query_set *set = &j->sets[j->set_count - 1];
    while (split < set->first_split) set--;
    size_t own = split - set->first_split;
    bundle b = bundle_of(set, own / set->stretches);
    qr_attention a = prepare_queries(j, b, &j->engine->workers[worker]);
    attend_stretch(j, b, &a, set->first_stretch + own % set->stretches, split_result(j, split));
}

static void join_splits(void *context, size_t index, size_t worker) {
    (void)worker;
    const job *j = context;
    const query_set *set = set_of_bundle(j, index);
    bundle b = bundle_of(set, index - set->first_bundle);
    size_t first = set->first_split + (index - set->first_bundle) * set->stretches;
    for (size_t i = 1; i < set->stretches; i++)
        join(j, split_result(j, first), split_result(j, first + i), b.rows);
    finish_bundle(j, b, split_result(j, first));
}

static void add_queries(job *j, const qr_segment *segment) {
    size_t queries = (segment->tokens - segment->first_needed) * j->sharing,
           bundles = qf_ceil_div(queries, QR_ATTENTION_ROWS);
    if (!queries) return;
    size_t first = qr_first_visible(j->pass->traits, segment->position + segment->first_needed) / QR_STRETCH,
           stretches = qf_ceil_div(end_of_visible(segment, segment->tokens - 1), QR_STRETCH) - first;
    j->sets[j->set_count++] = (query_set){segment, queries, bundles, first, stretches, j->bundles, j->splits};
    j->bundles += j->engine->config->kv_heads * bundles;
    j->splits += j->engine->config->kv_heads * bundles * stretches;
}

static float score_scale_of(const qr_layer_pass *pass) {
    const qf_module *learned = &pass->modules->role[QF_ROLE_TEMPERATURE];
    float temperature = 1;
    if (learned->weight) qf_decode_row(&learned->tensor, 0, &temperature);
    return pass->traits->score_scale /
           (fabsf(temperature) < LEAST_TEMPERATURE ? LEAST_TEMPERATURE : fabsf(temperature));
}

void qr_attend(qr_engine *e, const qr_layer_pass *pass) {
    qr_cache_tokens(e, pass);
    job j = {e, pass, e->config->heads / e->config->kv_heads, .score_scale = score_scale_of(pass)};
    for (size_t i = 0; i < pass->segment_count; i++) add_queries(&j, &pass->segments[i]);
    bool splits = j.bundles < BUNDLES_A_THREAD * qr_pool_size(e->pool) && j.splits > j.bundles &&
                  j.splits <= e->split_capacity;
    if (splits) qr_pool_run(e->pool, j.splits, attend_split, &j);
    qr_pool_run(e->pool, j.bundles, splits ? join_splits : attend_whole, &j);
}
