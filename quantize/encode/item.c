#include "quantize/encode/item.h"

qq_type qq_own_float(const qq_item *item) {
    const qf_encoding *same = qf_find_encoding(item->source.encoding->name); /* the source may be a view */
    return (qq_type){.encoding = same ? same : &qf_f32};
}

qf_entry qq_stored_entry(const qq_item *item) {
    qf_entry entry = *item->entry;
    entry.dtype = NULL;
    entry.tensor = item->target;
    entry.bytes = qf_tensor_bytes(&item->target);
    if (item->source.planes) entry.rank = 2;
    if (entry.rank == 2) { /* the checkpoint's may be transposed or packed */
        entry.shape[0] = item->target.rows;
        entry.shape[1] = item->target.cols;
    }
    return entry;
}
