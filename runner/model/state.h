/* The inside of an engine, shared by the blocks of the forward pass. */
#ifndef RUNNER_MODEL_STATE_H
#define RUNNER_MODEL_STATE_H

#include "runner/kernels/levels.h"
#include "runner/model/model.h"
#include "runner/model/observer.h"
#include "runner/model/options.h"
#include "runner/system/pool.h"

enum {
    QR_MOST_TASK_ROWS = 256, /* of a matrix, when there are few tokens */
    QR_BATCH_TASK_ROWS = 64, /* likewise, when there are many */
};

/* Hands out consecutive spans. With no memory it only adds up their sizes. */
typedef struct {
    uint8_t *memory;
    size_t used;
} qr_arena;

static inline void *qr_take(qr_arena *arena, size_t count, size_t size) {
    void *span = arena->memory ? arena->memory + arena->used : NULL;
    arena->used += qf_round_up(count * size, 64);
    return span;
}

/* Memory of one worker. */
typedef struct {
    void *scratch;            /* for kernels */
    float *products[3];       /* a task's rows of up to two matrices, and of addends, for each token */
    float *queries;           /* [QR_ATTENTION_ROWS][cache width] */
    float *bias_factors;      /* likewise, at most: see kv_outliers.h */
    qr_attended *attended[2]; /* the stretches so far, and the next */
    float *delta;             /* qr_delta_scratch_floats of them */
} qr_worker;

/* One of the model's RoPEs. */
typedef struct {
    double *frequencies; /* [width / 2] */
    float *rotations;    /* [span][width]: the cosines of a token's angles, then the sines */
    /* Where the cache leaves out a bias, these keys are the rotations of the first past_count positions. */
    uint8_t **past_pages, *past_memory;
    size_t past_count;
} qr_rope_tables;

typedef struct qr_engine qr_engine;

struct qr_engine {
    const qr_model *model;
    const qf_config *config; /* points to the next */
    qf_config own_config;    /* the model's, with the settings that the options ask for */
    const qr_level *level;
    const qr_kernels *kernels;
    const struct qr_own_block *own_block; /* NULL for most families */
    qr_options options;                   /* with the context filled in */
    qr_pool *pool;
    size_t span; /* the most tokens in one pass: QR_MAX_BATCH, or a prefix model's whole prompt */
    bool has_outlier_channels;   /* see qf_find_outlier_channels */
    const qr_observer *observer; /* usually NULL */
    size_t first_observed;       /* the position of the first token that it sees */

    /* All that follows lies in one mapping, whose pages are touched only when used. */
    uint8_t *memory;
    size_t memory_bytes;
    qr_worker *workers;
    int32_t *ids;      /* [span] */
    size_t *positions; /* [span] */
    size_t *rotated;   /* [span]: one more than the position that each row of rotations is for */
    float *uncachable; /* [span]: 0, or a magnitude that the cache could not hold */
    qr_rope_tables ropes[QF_MAX_ROPES];
    float *hidden;     /* [streams][span][hidden] */
    float *normed;     /* [batch][widest input] */
    float *qkv;        /* [span][qr_qkv_width], or what another block's first matrices give */
    float *mixed;      /* [span][a mixer's output] */
    float *inner;      /* [span][inner] */
    float *vectors[2]; /* [widest input]: a norm's weight and bias, or two norms' weights, as f32 */
    float *own_inputs[QR_MOST_MATRICES];    /* [batch][widest input], one for each matrix of a projection */
    float *addend_inputs[QR_MOST_MATRICES]; /* likewise */
    uint8_t *rounded[QR_MOST_MATRICES];     /* one for each matrix of a projection */
    void *jobs;                             /* see qr_project_group */
    int32_t *tile_keys;                     /* [tiles of the head]: how each ranks in the sketch */
    uint32_t *shortlist;                    /* likewise, at most */
    uint8_t *splits;                        /* results of attention that wait to be joined */
    size_t split_capacity;
    uint8_t **lone_pages, *lone_memory; /* one visit's cache, for running a layer alone */
    void *experts, *own_memory;         /* those blocks' */
};

/* Consecutive tokens of one sequence in a pass. */
typedef struct {
    uint8_t *const *pages; /* see qr_sequence_pages */
    size_t position;       /* of the first token */
    size_t prompt;         /* the sequence's first so many tokens all see each other */
    size_t row, tokens;    /* where they are in the pass */
    size_t first_needed;   /* earlier tokens go into the cache, but their output is not wanted */
    size_t out_row;        /* where the needed ones go, with no gaps between segments */
} qr_segment;

/* One layer's work. */
typedef struct {
    const qf_modules *modules;
    const qf_layer_traits *traits;
    qr_segment segments[QR_MAX_SEQUENCES];
    size_t segment_count;
    size_t tokens, needed; /* in all */
} qr_layer_pass;

static inline size_t qr_qkv_width(const qf_config *config) {
    return ((config->gates ? 2 : 1) * config->heads + 2 * config->kv_heads) * config->head_dim;
}

static inline size_t qr_attended_bytes(const qf_config *config) {
    return sizeof(qr_attended) + QR_ATTENTION_ROWS * qr_kv_width(config->head_dim) * sizeof(float);
}

#endif
