/* Tokens through one or more matrices, with the norm before them and what follows them,
 * on all threads. */
#ifndef RUNNER_MODEL_PROJECT_H
#define RUNNER_MODEL_PROJECT_H

#include "runner/model/state.h"

typedef enum {
    QR_STORE,    /* the matrices' results, side by side */
    QR_ADD,      /* one matrix; its result is added to the output */
    QR_ACTIVATE, /* the model's activation of the first matrix's result, times the second's if there is one */
    QR_REFINE,   /* one bare matrix, by the rounded input and again by what the rounding left out */
} qr_finish;

typedef struct {
    const float *input; /* [tokens][the matrices' columns] */
    size_t tokens;
    const qf_module *norm;                       /* skipped if NULL or absent from the model */
    const qf_module *matrices[QR_MOST_MATRICES]; /* likewise */
    qr_finish finish;
    float *output;          /* [tokens][width of the result] */
    qr_precision precision; /* of the activations on the fast path */
    const uint32_t *tiles;  /* if not NULL, only these tiles of rows of one matrix are computed */
    size_t tile_count;
    size_t first_row, rows; /* if `rows` is not 0, the only ones of each matrix; the first starts a tile */
    bool is_scattered;      /* see qr_seen_input */
} qr_projection;

/* Takes any number of tokens. False if the engine's observer says to stop. */
bool qr_project(qr_engine *engine, const qr_projection *projection);

/* Several at once, so that the threads meet only twice. They have no norm, scattered inputs of one width, and
 * at most QR_MAX_BATCH tokens in all. engine->jobs has qr_job_bytes for each. */
void qr_project_group(qr_engine *engine, const qr_projection *projections, size_t count);
size_t qr_job_bytes(void);

#endif
