/* What a conversion will write: each tensor's type and place. This is only data: draft.h starts a plan, and
 * whoever has a rule of their own then changes it. */
#ifndef QUANTIZE_PLAN_PLAN_H
#define QUANTIZE_PLAN_PLAN_H

#include "quantize/base/progress.h"
#include "quantize/encode/item.h"

/* How a checkpoint holds a model that was trained with ternary weights. */
typedef enum {
    QQ_ORDINARY, /* it was not */
    QQ_PACKED_DIVIDED,
    QQ_PACKED_MULTIPLIED,
    QQ_MASTER_WEIGHTS,
    QQ_UNPACKED_FLOATS,
} qq_form;

typedef struct {
    const qf_entry *entry;
    const char *reason;
} qq_skipped;

typedef struct {
    const char *name;
    size_t size;
} qq_plan_file;

typedef struct {
    const qq_source *source;
    const qq_recipe *recipe;
    qq_form form;
    qq_item *items; /* in the order of their names, which is also their order in each file */
    size_t item_count;
    qq_skipped *skipped;
    size_t skipped_count;
    qq_plan_file files[QF_PART_COUNT]; /* those that get any bytes */
    size_t file_count;
    size_t part_file[QF_PART_COUNT]; /* indexes `files`, for the parts that some item has */
    float *head_column_scales, *sketch_center;
    json_t *warnings;    /* an array of strings */
    json_t *calibration; /* what it measured, for the report; NULL without any */
} qq_plan;

/* Sets the files and the offsets in them. Call it again after changing a target. */
void qq_plan_place_parts(qq_plan *plan);

/* Accepts a zeroed plan. */
void qq_plan_release(qq_plan *plan);

/* Adds a warning. It goes into the report, so it must not hold a path. */
bool qq_plan_warn(qq_plan *plan, qf_error *err, const char *format, ...) QF_PRINTF(3, 4);

/* Whether a skipped tensor lives on in a stored one, as a BitNet matrix's scale does. */
bool qq_is_folded_scale(const qf_entry *skipped);

size_t qq_count_class(const qq_plan *plan, qq_class class);

/* NULL only for an unknown architecture. */
qq_item *qq_find_head(const qq_plan *plan);

static inline bool qq_is_from_gguf(const qq_plan *plan) {
    return plan->source->store.kind == QF_STORE_GGUF;
}

static inline qq_items qq_plan_items(const qq_plan *plan) {
    return (qq_items){plan->source, plan->items, plan->item_count};
}

#endif
