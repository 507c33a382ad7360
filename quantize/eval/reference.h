/* The model that others are measured against, with the text in its tokens. */
#ifndef QUANTIZE_EVAL_REFERENCE_H
#define QUANTIZE_EVAL_REFERENCE_H

#include "quantize/eval/evaluation.h"
#include "runner/generate/scoring.h"

typedef struct {
    const qq_evaluation *evaluation;
    qr_model *model;
    qr_session *session; /* on the exact path */
    qr_windows windows;
    json_t *name;        /* a string, and never a path */
    json_t *tensor_crcs; /* by name: those asked for so far */
} qq_reference;

/* Borrows the evaluation. Close the reference even if this fails. */
bool qq_reference_open(qq_reference *reference, const qq_evaluation *evaluation, qf_error *err);
void qq_reference_close(qq_reference *reference);

/* Fails unless the model has the reference's shape, and would cut the text into the same tokens. */
bool qq_reference_fits(const qq_reference *reference, const qr_model *model, qf_error *err);

/* Whether a converted model was made from the reference's very bytes; if not, `why` tells. */
bool qq_reference_is_source(qq_reference *reference, const json_t *manifest, qf_error *why);

#endif
