/* The residual correction: a low-rank fit of the error that rounding left. */
#ifndef QUANTIZE_CALIBRATE_FIT_RESIDUAL_H
#define QUANTIZE_CALIBRATE_FIT_RESIDUAL_H

#include "quantize/calibrate/fit/metric.h"

/* Stores the basis and addends that remove most of the cost of errors[rows][place]. The buffer's rank is at
 * most its rows. */
bool qq_fit_residual(const qf_buffer *buffer, const qq_metric *metric, const float *errors, qf_error *err);

#endif
