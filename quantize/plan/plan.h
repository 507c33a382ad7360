/* What a conversion will write: each tensor's type and place. */
#ifndef QUANTIZE_PLAN_PLAN_H
#define QUANTIZE_PLAN_PLAN_H

#include "quantize/source/exact.h"
#include "quantize/source/source.h"

/* Which of the recipe's types a tensor takes. */
typedef enum {
    QQ_BODY,
    QQ_HEAD, /* a tied embedding too */
    QQ_EMBEDDING,
    QQ_KEPT, /* norms, biases and learned positions: the source's own float */
} qq_class;

/* How a checkpoint holds a model that was trained with ternary weights. */
typedef enum {
    QQ_ORDINARY, /* it was not */
    QQ_PACKED_DIVIDED,
    QQ_PACKED_MULTIPLIED,
    QQ_MASTER_WEIGHTS,
    QQ_UNPACKED_FLOATS,
} qq_form;

enum { QQ_NO_LAYER = -1 };

typedef struct {
    const qf_entry *entry;
    qq_class class;
    const char *role; /* such as "q" or "bias" */
    int layer;
    qf_tensor source; /* as [out, in]; floats, or a view of codes and scales */
    qq_exact exact;
    qf_tensor target; /* a description: it has no parts */
    bool is_pinned;   /* the user named its type, so a target leaves it */
    qf_tensor fitted; /* the target's bytes, if calibration chose them; else it has no encoding */
    size_t fitted_clipped;
    bool fitted_blindly;           /* no input reached it */
    const float *column_scales;    /* when the target has them */
    const float *sketch_center;    /* [cols], when the target has a sketch */
    size_t offsets[QF_PART_COUNT]; /* of each part in its file */
} qq_item;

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

/* Called on the caller's thread with the share done so far. Returning false cancels the work. */
typedef struct {
    bool (*report)(void *context, double fraction); /* may be NULL */
    void *context;
} qq_progress;

/* Reports the share done, and fails if the work was cancelled. */
static inline bool qq_report_progress(qq_progress progress, double fraction, qf_error *err) {
    return !progress.report || progress.report(progress.context, fraction) || qf_fail(err, "cancelled");
}

/* Reads weights only to recognise a ternary model (see trained.h), on `threads` threads or 0 for the
 * default. Borrows the source and the recipe. Release the plan even if this fails. */
bool qq_plan_make(qq_plan *plan, const qq_source *source, const qq_recipe *recipe, size_t threads,
                  qq_progress progress, qf_error *err);

/* Sets the files and the offsets in them. Call it again after changing a target. */
void qq_plan_place_parts(qq_plan *plan);

/* Accepts a zeroed plan. */
void qq_plan_release(qq_plan *plan);

/* Adds a warning. It goes into the report, so it must not hold a path. */
bool qq_plan_warn(qq_plan *plan, qf_error *err, const char *format, ...) QF_PRINTF(3, 4);

/* The item as the converted directory holds it. The name is borrowed. */
qf_entry qq_stored_entry(const qq_item *item);

/* Whether a skipped tensor lives on in a stored one, as a BitNet matrix's scale does. */
bool qq_is_folded_scale(const qf_entry *skipped);

size_t qq_count_class(const qq_plan *plan, qq_class class);

/* NULL only for an unknown architecture. */
qq_item *qq_find_head(const qq_plan *plan);

static inline bool qq_is_from_gguf(const qq_plan *plan) {
    return plan->source->store.kind == QF_STORE_GGUF;
}

/* The float in which the source has the item, or f32 if it has codes. */
qq_type qq_own_float(const qq_item *item);

/* Whether the item's codes and scales are taken from the source, not chosen by rounding. */
static inline bool qq_is_copied(const qq_item *item) {
    return qq_holds_exactly(&item->exact, &item->target);
}

static inline size_t qq_item_weights(const qq_item *item) {
    return item->source.rows * item->source.cols;
}

#endif
