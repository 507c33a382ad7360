#include "quantize/convert/planning.h"

#include "quantize/calibrate/planning.h"
#include "quantize/convert/head_balance.h"
#include "quantize/convert/head_sketch.h"
#include "quantize/export/gguf/keep.h"
#include "quantize/plan/draft.h"
#include "quantize/plan/warnings.h"

bool qq_plan_make(qq_plan *plan, const qq_source *source, const qq_recipe *recipe, size_t threads,
                  qq_progress progress, qf_error *err) {
    if (!qq_plan_draft(plan, source, recipe, threads, progress, err) || !qq_keep_to_gguf(plan, err) ||
        !qq_balance_head(plan, err) || !qq_plan_sketch(plan, err) || !qq_plan_calibration(plan, err))
        return false;
    qq_plan_place_parts(plan);
    return qq_warn_of_plan(plan, err);
}
