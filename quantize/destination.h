/* Which existing directories a conversion may replace. The qq_replace functions are each a qf_replace_check.
 */
#ifndef QUANTIZE_DESTINATION_H
#define QUANTIZE_DESTINATION_H

#include "formats/json.h"

#define QQ_EVAL_NAME "eval.json"
#define QQ_EVAL_DRAFT_NAME ".eval.json.qquant-new" /* a killed run may leave it */

/* Fails unless each entry is a file, and is a key of `listed`, the manifest or an evaluation. */
bool qq_holds_only_ours(const char *directory, const json_t *listed, qf_error *err);

/* Accepts an earlier conversion, even a damaged one, unless it holds anything that qquant didn't write. */
bool qq_replace_conversion(const char *directory, qf_error *err);

/* Accepts nothing, and says whether --force would help. */
bool qq_replace_nothing(const char *directory, qf_error *err);

#endif
