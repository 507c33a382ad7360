#include "runner/model/blocks/delta.h"

#include <math.h>
#include <string.h>

#define LENGTH_EPSILON 1e-6F

/* Less than this is forgotten, so that the state doesn't become subnormal, and slow. */
#define LEAST_DECAY 1e-20F

/* Consecutive channels of the convolution. */
typedef struct {
    size_t first, count;
    float *taps;   /* [taps][count] */
    float *values; /* [count], of the token in hand */
} channels;

enum { QUERY, KEY, VALUES, PARTS };

typedef struct {
    const qr_engine *engine;
    const qr_layer_pass *pass;
    const qf_delta *shape;
    size_t sharing;                    /* value heads for each key head */
    const float *speeds, *step_biases; /* [value head] */
    const qr_segment *segment;         /* this and what follows are the task's own */
    float *matrices, *recent;          /* the state's two parts */
} job;

/* Takes its memory from `*scratch`. */
static channels load_channels(const job *j, size_t first, size_t count, float **scratch) {
    size_t taps = j->shape->taps;
    float *stored = *scratch;
    channels c = {first, count, stored + taps * count, stored + 2 * taps * count};
    *scratch = c.values + count;
    qf_tensor flat = j->pass->modules->role[QF_ROLE_DELTA_TAPS].tensor;
    flat.cols *= flat.rows;
    flat.rows = 1;
    qf_decode_span(&flat, 0, first * taps, count * taps, stored);
    for (size_t tap = 0; tap < taps; tap++)
        for (size_t i = 0; i < count; i++) c.taps[tap * count + i] = stored[i * taps + tap];
    return c;
}

/* Positions count the remembered tokens, and then those of the segment. */
static float *channels_at(const job *j, size_t position) {
    size_t remembered = j->shape->taps - 1;
    return position < remembered
               ? j->recent + position * qf_delta_channels(j->shape)
               : j->engine->qkv + (j->segment->row + position - remembered) * qr_delta_width(j->shape);
}

static void convolve(const job *j, const channels *c, size_t token) {
    const qr_kernels *k = j->engine->kernels;
    memset(c->values, 0, c->count * sizeof(float));
    for (size_t tap = 0; tap < j->shape->taps; tap++)
        k->add_products(c->values, channels_at(j, token + tap) + c->first, c->taps + tap * c->count,
                        c->count);
    k->activate(c->values, c->values, NULL, c->count, j->engine->config->activation);
}

static void remember(const job *j, const channels *c) {
    for (size_t i = 0; i + 1 < j->shape->taps; i++)
        memcpy(channels_at(j, i) + c->first, channels_at(j, j->segment->tokens + i) + c->first,
               c->count * sizeof(float));
}

static float softplus(float x) {
    return x > 20 ? x : log1pf(expf(x));
}

static void run_head(const job *j, const channels *parts, size_t head, size_t token) {
    const qr_engine *e = j->engine;
    const qf_delta *d = j->shape;
    size_t dim = d->value_dim;
    const float *gates = e->qkv + (j->segment->row + token) * qr_delta_width(d) + qf_delta_channels(d);
    const float *rates = gates + d->value_heads * dim, *steps = rates + d->value_heads;
    float decay = expf(-expf(j->speeds[head]) * softplus(steps[head] + j->step_biases[head])),
          out[QF_MAX_HEAD_DIM];
    qr_delta update = {d->key_dim,
                       dim,
                       parts[QUERY].values,
                       parts[KEY].values,
                       parts[VALUES].values + head % j->sharing * dim,
                       decay < LEAST_DECAY ? 0 : decay,
                       1 / (1 + expf(-rates[head]))};
    e->kernels->update_delta(j->matrices + head * d->key_dim * dim, &update, out);
    if (token < j->segment->first_needed) return;
    e->kernels->normalize(out, out, e->vectors[0], dim, e->config->norm_epsilon, false);
    e->kernels->activate(
        e->mixed + ((j->segment->out_row + token - j->segment->first_needed) * d->value_heads + head) * dim,
        gates + head * dim, out, dim, QF_SILU);
}

/* A key gets the length 1, and a query that over the root of its size. */
static void run_key_head(const job *j, size_t index, size_t worker) {
    const qr_engine *e = j->engine;
    size_t dim = j->shape->key_dim, keys = j->shape->key_heads * dim,
           values = j->sharing * j->shape->value_dim;
    float *scratch = e->workers[worker].delta, lengths[VALUES][QF_MAX_HEAD_DIM];
    channels parts[PARTS];
    for (size_t i = 0; i < PARTS; i++) {
        size_t count = i == VALUES ? values : dim;
        parts[i] = load_channels(j, i * keys + index * count, count, &scratch);
    }
    for (size_t i = 0; i < dim; i++) {
        lengths[QUERY][i] = 1 / (float)dim;
        lengths[KEY][i] = 1 / sqrtf((float)dim);
    }
    for (size_t token = 0; token < j->segment->tokens; token++) {
        for (size_t i = 0; i < PARTS; i++) convolve(j, &parts[i], token);
        for (size_t i = 0; i < VALUES; i++)
            e->kernels->normalize(parts[i].values, parts[i].values, lengths[i], dim,
                                  LENGTH_EPSILON / (float)dim, false);
        for (size_t i = 0; i < j->sharing; i++) run_head(j, parts, index * j->sharing + i, token);
    }
    for (size_t i = 0; i < PARTS; i++) remember(j, &parts[i]);
}

/* Each thread starts with the same heads of every segment, so a long one doesn't fall to one thread. */
static void run_task(void *context, size_t task, size_t worker) {
    job j = *(const job *)context;
    j.segment = &j.pass->segments[task % j.pass->segment_count];
    j.matrices = (float *)j.segment->pages[0];
    j.recent = j.matrices + j.shape->value_heads * j.shape->key_dim * j.shape->value_dim;
    run_key_head(&j, task / j.pass->segment_count, worker);
}

void qr_mix_by_delta(qr_engine *engine, const qr_layer_pass *pass) {
    const qf_delta *d = &engine->config->delta;
    const qf_module *m = pass->modules->role;
    float speeds[QF_MAX_HEADS], step_biases[QF_MAX_HEADS];
    qf_decode_row(&m[QF_ROLE_DELTA_DECAY].tensor, 0, speeds);
    qf_decode_row(&m[QF_ROLE_DELTA_STEP_BIAS].tensor, 0, step_biases);
    qf_decode_row(&m[QF_ROLE_DELTA_NORM].tensor, 0, engine->vectors[0]); /* stored as they are */
    job j = {engine, pass, d, d->value_heads / d->key_heads, speeds, .step_biases = step_biases};
    qr_pool_run(engine->pool, d->key_heads * pass->segment_count, run_task, &j);
}
