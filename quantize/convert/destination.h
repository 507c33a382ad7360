/* What a conversion may replace, and what in an earlier one is the user's and stays. */
#ifndef QUANTIZE_CONVERT_DESTINATION_H
#define QUANTIZE_CONVERT_DESTINATION_H

#include "formats/base/output.h"
#include "quantize/base/progress.h"
#include "quantize/source/companions.h"

/* A qf_replace_check that accepts an earlier conversion, even a damaged one. */
bool qq_replace_conversion(const char *directory, qf_error *err);

/* One that accepts nothing, and says whether --force would help. */
bool qq_replace_nothing(const char *directory, qf_error *err);

/* Fails if a file that the user edited or added would have to give way to one of these, or was edited from
 * another text than the one that they now have. Passes where there is no conversion. */
bool qq_can_keep_users_files(const char *directory, const qq_companions *companions, qf_error *err);

/* Stages what the user edited or added, and an evaluation that is true of the new `manifest`, which is
 * sealed. Call it last before committing. `note` gets each edit that is kept. */
bool qq_keep_users_files(const qf_output *output, const qq_companions *companions, const json_t *manifest,
                         qq_note_fn *note, qf_error *err);

#endif
