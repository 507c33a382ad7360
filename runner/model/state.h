/* The inside of a session, shared by the blocks of the forward pass. */
#ifndef RUNNER_MODEL_STATE_H
#define RUNNER_MODEL_STATE_H

#include "runner/kernels/kernels.h"
#include "runner/model/layers.h"

enum {
    QR_MOST_TASK_ROWS = 256, /* of a matrix, when there are few tokens */
    QR_BATCH_TASK_ROWS = 64, /* likewise, when there are many */
    QR_SPLIT_TASKS = 64,     /* attention tasks whose results can wait to be joined */
    QR_TORUS_TOKENS = 32,    /* that go through the torus together */
};

/* Memory of one worker. */
typedef struct {
    void *scratch;         /* for kernels */
    float *products[3];    /* a task's rows of up to two matrices, and of addends, for each token */
    float *queries;        /* [QR_ATTENTION_ROWS][cache width] */
    float *bias_factors;   /* likewise, at most: see kv_outliers.h */
    qr_attended *attended; /* one result */
    float *delta;          /* qr_delta_scratch_floats of them */
} qr_worker;

/* What DeltaNet layers remember in place of a cache. It can't be rewound, so the tokens are kept too. */
typedef struct {
    float *values; /* [slot][qr_delta_state_floats] */
    size_t length; /* the tokens that it has seen */
} qr_recurrence;

/* For QR_TORUS_TOKENS tokens, and in units of the hidden size. */
typedef struct {
    float *waves;    /* [bin][node][cosine, sine] */
    float *weights;  /* [token][node] */
    float *nodes[2]; /* [token][node][hidden] */
    float *spectrum; /* [token][real, imaginary][hidden], and likewise the next */
    float *filtered;
    float *products;         /* what a quaternion matrix gives */
    float *routes;           /* [batch][experts]: each one's share of each token */
    float *input, *gathered; /* [batch][hidden] */
} qr_torus_memory;

struct qr_session {
    const qr_model *model;
    const qf_config *config; /* points to the next */
    qf_config own_config;    /* the model's, with the cycles that the options ask for */
    const qr_level *level;
    const qr_kernels *kernels;
    qr_options options; /* with the context filled in */
    qr_pool *pool;
    size_t length; /* tokens in the cache */
    size_t batch;  /* the most tokens in one product */
    size_t span;   /* the most in one pass through the layers: a batch, or a prefix model's whole prompt */
    size_t prompt; /* the first so many tokens all see each other */
    size_t turns_first, turns_count; /* the positions that `turns` is for */
    bool has_outlier_channels;       /* see qf_find_outlier_channels */
    const qr_observer *observer;     /* usually NULL */
    float uncachable;                /* 0, or a magnitude of this feed that the cache could not hold */

    /* All that follows lies in one mapping, whose pages are touched only when used. */
    uint8_t *memory;
    size_t memory_bytes;
    qr_worker *workers;
    double *frequencies; /* [rope width / 2] */
    float *turns;        /* [span][rope width]: RoPE's cosines, then its sines */
    float *hidden;       /* qr_stream_floats of a span */
    float *normed;       /* [batch][widest input] */
    float *qkv;          /* [span][qr_qkv_width], or what another block's first matrices give */
    float *mixed;        /* [span][a mixer's output] */
    float *inner;        /* [span][inner] */
    float *vectors[2];   /* [widest input]: a norm's weight and bias, or two norms' weights, as f32 */
    float *own_inputs[QR_MOST_MATRICES];    /* [batch][widest input], one for each matrix of a projection */
    float *addend_inputs[QR_MOST_MATRICES]; /* likewise */
    void *rounded[QR_MOST_MATRICES];        /* one for each matrix of a projection */
    int32_t *tile_keys;                     /* [tiles of the head]: how each ranks in the sketch */
    uint32_t *shortlist;                    /* likewise, at most */
    uint8_t *splits;                        /* QR_SPLIT_TASKS results of attention */
    uint8_t *cache;                         /* [slot][kv head][page] */
    float (*cache_peaks)[2];                /* [slot][kv head][half]: see kv_range.h */
    qr_kv_head past_turns;                  /* its keys are each position's `turns`, once a bias needs them */
    qr_recurrence current, saved[2];        /* from before the last turn, and the last guesses */
    int32_t *history;                       /* [context], in a model with DeltaNet layers */
    qr_torus_memory torus;
};

/* One layer's work on some tokens, the first of which is at position session->length. */
typedef struct {
    const qf_modules *modules;
    const qf_layer_traits *traits;
    size_t slot; /* of the cache, or of the DeltaNet states */
    size_t tokens;
    size_t first_needed; /* earlier tokens go into the cache, but their output is not wanted */
} qr_layer_pass;

static inline size_t qr_qkv_width(const qf_config *config) {
    return ((config->gates ? 2 : 1) * config->heads + 2 * config->kv_heads) * config->head_dim;
}

static inline size_t qr_attended_bytes(const qf_config *config) {
    return sizeof(qr_attended) + QR_ATTENTION_ROWS * qr_kv_width(config->head_dim) * sizeof(float);
}

static inline size_t qr_cache_head_bytes(const qr_session *s) {
    return qf_ceil_div(s->options.context, QR_KV_SIDE) * qr_kv_page_bytes(s->options.kv, s->config->head_dim);
}

#endif
