/* The few members of a report and an evaluation that outlast a job.
 *
 * They are plain numbers: small JSON values, left among the memory that each job frees, would pin it. */
#ifndef QUANTIZE_BATCH_FIGURES_H
#define QUANTIZE_BATCH_FIGURES_H

#include "formats/base/json.h"

typedef enum {
    QQ_SOURCE_BYTES,
    QQ_TOTAL_BYTES,
    QQ_BITS_PER_WEIGHT,
    QQ_RELATIVE_ERROR,
    QQ_KL_MEAN,
    QQ_TOP1_AGREEMENT,
    QQ_PERPLEXITY,
    QQ_REFERENCE_PERPLEXITY,
    QQ_FIGURE_COUNT,
} qq_figure;

/* All zeros is none. */
typedef struct {
    double value[QQ_FIGURE_COUNT]; /* 0 unless known */
    bool is_known[QQ_FIGURE_COUNT];
    json_t *warnings; /* NULL while there are none */
} qq_figures;

/* Takes what a report or an evaluation has of them, and adds its warnings. */
bool qq_figures_add(qq_figures *figures, const json_t *document, qf_error *err);

/* An object with those that are known and, if any is, "warnings". NULL when out of memory. */
json_t *qq_figures_json(const qq_figures *figures);

void qq_figures_clear(qq_figures *figures);

#endif
