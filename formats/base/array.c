#include "formats/base/array.h"

#include <stdlib.h>

enum { SPARE_ITEMS = 16 };

void *qf_grow(void *items, size_t *capacity, size_t needed, size_t item_size, qf_error *err) {
    size_t room, bytes;
    bool overflows = __builtin_add_overflow(needed, needed / 2 + SPARE_ITEMS, &room) ||
                     __builtin_mul_overflow(room, item_size, &bytes);
    void *grown = overflows ? NULL : realloc(items, bytes);
    if (!grown) {
        qf_set_error(err, "out of memory");
        return items;
    }
    *capacity = room;
    return grown;
}
