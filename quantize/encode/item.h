/* One tensor of a source, and what it is to be stored as. */
#ifndef QUANTIZE_ENCODE_ITEM_H
#define QUANTIZE_ENCODE_ITEM_H

#include "quantize/source/source.h"

/* Which of the recipe's types a tensor takes. */
typedef enum {
    QQ_BODY,
    QQ_HEAD, /* a tied embedding too */
    QQ_EMBEDDING,
    QQ_KEPT, /* norms, biases and learned positions: the source's own float */
} qq_class;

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

/* Some items, and the source that they are of. Both are borrowed. */
typedef struct {
    const qq_source *source;
    const qq_item *items;
    size_t count;
} qq_items;

/* The item as the converted directory holds it. The name is borrowed. */
qf_entry qq_stored_entry(const qq_item *item);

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
