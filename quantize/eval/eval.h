/* What a conversion cost, measured by running it and its reference over the same text.
 * docs/reference.md lists the keys of a result. */
#ifndef QUANTIZE_EVAL_EVAL_H
#define QUANTIZE_EVAL_EVAL_H

#include "quantize/eval/evaluation.h"

typedef struct {
    const char *model;
    json_t *result; /* with its warnings, and the caller's to release; NULL if this model failed */
    qf_error err;   /* why it did */
} qq_evaluated;

/* Evaluates `models`, in place of evaluation->model, against one pass of the reference. A model that
 * fails doesn't stop the others. False, with no results, if the reference or the text is at fault, or
 * the work was cancelled. Writes nothing. */
bool qq_evaluate(const qq_evaluation *evaluation, qq_evaluated *models, size_t count, qf_error *err);

#endif
