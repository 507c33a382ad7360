/* eval.json. It is outside the manifest, and names the weights it describes by the manifest's checksum. */
#ifndef QUANTIZE_EVAL_SAVED_H
#define QUANTIZE_EVAL_SAVED_H

#include "quantize/eval/evaluation.h"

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
