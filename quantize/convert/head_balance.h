/* Column scales for an int8 head whose input has outlier channels, chosen without any data.
 *
 * A few channels of GPT-2's final norm are hundreds of times larger than the rest. They multiply the
 * head's rounding errors. Moving part of their size into the weights mends that (as in SmoothQuant: Xiao
 * et al., arXiv:2211.10438). The norm's gains tell which channels they are. */
#ifndef QUANTIZE_CONVERT_HEAD_BALANCE_H
#define QUANTIZE_CONVERT_HEAD_BALANCE_H

#include "quantize/plan/plan.h"

/* Gives the head's item column scales if it needs them. Call this once the types are chosen. */
bool qq_balance_head(qq_plan *plan, qf_error *err);

#endif
