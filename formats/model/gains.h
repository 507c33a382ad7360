/* The gains of a model's norms. */
#ifndef FORMATS_MODEL_GAINS_H
#define FORMATS_MODEL_GAINS_H

#include "formats/model/model.h"

/* What the norm multiplies by, however the family stores that. */
void qf_load_gains(const qf_config *config, const qf_module *norm, float *gains);

/* Sets ratios[hidden] to the size of each gain of the final norm over a typical one's. Returns whether any is
 * an outlier, as in GPT-2: rounding the head's input to 8 bits then drowns the other channels. */
bool qf_find_outlier_channels(const qf_model *model, float *ratios);

#endif
