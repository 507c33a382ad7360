/* --for gguf: keeping a conversion to what can be exported. Without that option these do nothing. */
#ifndef QUANTIZE_EXPORT_GGUF_KEEP_H
#define QUANTIZE_EXPORT_GGUF_KEEP_H

#include "quantize/plan/plan.h"

/* Leaves out the methods of calibration that GGUF can't hold, and refuses those that were asked for. */
bool qq_keep_settings_to_gguf(qq_recipe *recipe, qf_error *err);

/* Call this once the types are chosen. It refuses now what the export would refuse later. */
bool qq_keep_to_gguf(qq_plan *plan, qf_error *err);

#endif
