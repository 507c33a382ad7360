/* What to evaluate, against what, and how. */
#ifndef QUANTIZE_EVAL_EVALUATION_H
#define QUANTIZE_EVAL_EVALUATION_H

#include "formats/open/amend.h"
#include "quantize/base/progress.h"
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

#endif
