/* Choosing the scales and codes of a band of rows, so that their cost under a metric is small. */
#ifndef QUANTIZE_CALIBRATE_FIT_SOLVER_H
#define QUANTIZE_CALIBRATE_FIT_SOLVER_H

#include "quantize/calibrate/fit/metric.h"

enum { QQ_SOLVED_ROWS = 64 };

/* A value for each row of the band: the rows are the lanes of every loop. */
typedef float qq_lanes[QQ_SOLVED_ROWS];

typedef struct {
    const qq_metric *metric;
    bool searches, feeds_back;
    const qf_buffer *buffer; /* not per tensor */
    size_t first;            /* the band's first row in it, a multiple of QF_TILE_ROWS */
    const qq_lanes *wanted;  /* [place]: the bare matrix; zeros past its last row */
    qq_lanes *errors;        /* [place]: set to `wanted` less what is stored */
    void *scratch;           /* qq_solver_bytes, aligned to 64 */
} qq_band_problem;

typedef struct {
    double cost;
    size_t clipped;
} qq_solution;

size_t qq_solver_bytes(size_t cols);

/* Stores the band. A weight that is not finite makes the cost so. */
qq_solution qq_solve(const qq_band_problem *problem);

#endif
