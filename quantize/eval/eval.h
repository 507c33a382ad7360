/* What a conversion cost, measured by running it and its reference over the same text.
 * docs/reference.md lists the keys of a result. */
#ifndef QUANTIZE_EVAL_EVAL_H
#define QUANTIZE_EVAL_EVAL_H

#include "quantize/plan/plan.h"
#include "runner/model/session.h"

typedef struct {
    const char *model, *reference; /* anything that qr_model_open takes; the reference may be a GGUF */
    const char *text;              /* a file, plain or gzipped */
    size_t context;                /* tokens in a window; 0 for the default */
    size_t windows;                /* the most to score; 0 for all */
    bool by_layer;
    bool no_verify; /* skips the checksums of converted models */
    /* How the model runs; its context is ignored. The reference shares only the threads: it takes the
     * exact path, with the CPU's best instructions. */
    qr_options options;
    qq_progress progress;
    qf_amendments
        amendments; /* of the reference; its tokenizer only if it has none, and by default the model's */
} qq_evaluation;

/* Returns the result, warnings included, or NULL. Writes nothing. */
json_t *qq_evaluate(const qq_evaluation *evaluation, qf_error *err);

typedef struct {
    const char *model;
    json_t *result; /* the caller's to release; NULL if this model failed */
    qf_error err;   /* why it did */
} qq_evaluated;

/* Evaluates `models`, in place of evaluation->model, against one pass of the reference. A model that
 * fails doesn't stop the others. False, with no results, if the reference or the text is at fault, or
 * the work was cancelled. */
bool qq_evaluate_several(const qq_evaluation *evaluation, qq_evaluated *models, size_t count, qf_error *err);

/* Replaces a converted directory's eval.json, whole or not at all. Refuses a result of other weights. */
bool qq_eval_save(const char *directory, const json_t *result, qf_error *err);

typedef enum {
    QQ_EVAL_CURRENT,
    QQ_EVAL_ABSENT,
    QQ_EVAL_STALE,      /* it was measured on other weights than the manifest's */
    QQ_EVAL_UNREADABLE, /* it or the manifest is damaged */
} qq_eval_state;

/* Sets *result to a new reference if QQ_EVAL_CURRENT, and to NULL otherwise. Sets err for the last two
 * states. A current result has all its figures, as numbers. */
qq_eval_state qq_eval_load(const char *directory, json_t **result, qf_error *err);

/* Whether a saved result was measured against the model's source, on this text and with these
 * settings, so that there is no need to measure again. Reads the text; false if it can't. */
bool qq_eval_answers(const json_t *result, const qq_evaluation *evaluation);

#endif
