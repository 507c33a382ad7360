/* What a conversion's figures amount to, in plain words. Every form of the report shows this one verdict. */
#ifndef QUANTIZE_PAGE_VERDICT_H
#define QUANTIZE_PAGE_VERDICT_H

#include "quantize/eval/saved.h"
#include "quantize/page/cells.h"

typedef enum { QQ_TONE_GOOD, QQ_TONE_UNKNOWN, QQ_TONE_CAUTION, QQ_TONE_BAD } qq_tone;

typedef struct {
    const char *level;    /* for scripts, such as "small-loss" */
    const char *headline; /* such as "Small loss" */
    qq_tone tone;
    char reason[1024];    /* whole sentences, with none of the user's text */
    char thresholds[512]; /* the rule by which it was judged */
} qq_verdict;

/* Judges by KL divergence; where `eval` is NULL, says the little that weight error can tell. */
qq_verdict qq_judge(const json_t *report, const json_t *eval, qq_eval_state eval_state);

#endif
