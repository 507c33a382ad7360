/* Which existing directories a conversion may replace. Both functions are a qf_replace_check. */
#ifndef QUANTIZE_DESTINATION_H
#define QUANTIZE_DESTINATION_H

#include "formats/error.h"

#define QQ_EVAL_NAME "eval.json"

/* Accepts an earlier conversion, even a damaged one, unless it holds anything that qquant didn't write. */
bool qq_replace_conversion(const char *directory, qf_error *err);

/* Accepts nothing, and says whether --force would help. */
bool qq_replace_nothing(const char *directory, qf_error *err);

#endif
