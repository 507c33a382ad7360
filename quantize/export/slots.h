/* A model's tensors as a list, for formats that store each under a name. */
#ifndef QUANTIZE_EXPORT_SLOTS_H
#define QUANTIZE_EXPORT_SLOTS_H

#include "formats/model/model.h"

typedef struct {
    qf_role role;
    size_t layer;
    bool is_bias;
    size_t rank;
    qf_tensor tensor;
    const char *name; /* in the model */
} qq_slot;

/* The roles outside layers come first, and a tied head is left out. There is room for QQ_SPARE_SLOTS more.
 * Release the list with free. */
enum { QQ_SPARE_SLOTS = 1 };
qq_slot *qq_list_slots(const qf_model *model, size_t *count, qf_error *err);

#endif
