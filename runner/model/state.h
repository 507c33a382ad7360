/* The inside of a session, shared by the blocks of the forward pass. */
#ifndef RUNNER_MODEL_STATE_H
#define RUNNER_MODEL_STATE_H

#include "runner/kernels/kernels.h"
#include "runner/model/layers.h"

enum {
    QR_MOST_TASK_ROWS = 256, /* of a matrix, when there are few tokens */
    QR_BATCH_TASK_ROWS = 64, /* likewise, when there are many */
    QR_SPLIT_TASKS = 64,     /* attention tasks whose results can wait to be joined */
};

/* Memory of one worker. */
typedef struct {
    void *scratch;         /* for kernels */
    float *products[3];    /* a task's rows of up to two matrices, and of addends, for each token */
    float *queries;        /* [QR_ATTENTION_ROWS][cache width] */
    qr_attended *attended; /* one result */
} qr_worker;

struct qr_session {
    const qr_model *model;
    const qf_config *config;
    const qr_level *level;
    const qr_kernels *kernels;
    qr_options options; /* with the context filled in */
    qr_pool *pool;
    size_t length;                   /* tokens in the cache */
    size_t batch;                    /* the most tokens in one pass */
    size_t turns_first, turns_count; /* the positions that `turns` is for */
    bool has_loud_gains;             /* see qf_find_loud_gains */
    const qr_observer *observer;     /* usually NULL */

    /* All that follows lies in one mapping, whose pages are touched only when used. */
    uint8_t *memory;
    size_t memory_bytes;
    qr_worker *workers;
    double *frequencies;     /* [head_dim / 2] */
    float *turns;            /* [batch][head_dim]: RoPE's cosines, then its sines */
    float *hidden;           /* [batch][hidden]: the residual stream */
    float *normed;           /* [batch][widest input] */
    float *qkv;              /* [batch][(heads + 2 kv_heads) * head_dim] */
    float *mixed;            /* [batch][heads * head_dim]: attention's output */
    float *inner;            /* [batch][inner] */
    float *vectors[2];       /* [widest input]: a norm's weight and bias, or two norms' weights, as f32 */
    float *own_inputs[3];    /* [batch][widest input], one for each matrix of a projection */
    float *addend_inputs[3]; /* likewise */
    void *rounded[3];        /* one for each matrix of a projection */
    int32_t *tile_keys;      /* [tiles of the head]: how each ranks in the sketch */
    uint32_t *shortlist;     /* likewise, at most */
    uint8_t *splits;         /* QR_SPLIT_TASKS results of attention */
    uint8_t *cache;          /* [slot][kv head][page] */
};

static inline size_t qr_qkv_width(const qf_config *config) {
    return (config->heads + 2 * config->kv_heads) * config->head_dim;
}

static inline size_t qr_attended_bytes(const qf_config *config) {
    return sizeof(qr_attended) + QR_ATTENTION_ROWS * qr_kv_width(config->head_dim) * sizeof(float);
}

static inline size_t qr_cache_head_bytes(const qr_session *s) {
    return qf_ceil_div(s->options.context, QR_KV_SIDE) * qr_kv_page_bytes(s->options.kv, s->config->head_dim);
}

#endif
