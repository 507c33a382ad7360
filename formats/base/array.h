/* Arrays that grow: a pointer and a capacity, which start from zeros. Release the pointer with free. */
#ifndef FORMATS_BASE_ARRAY_H
#define FORMATS_BASE_ARRAY_H

#include "formats/base/error.h"

/* Gives `items` room for `needed` of them, moving it if need be; it is then never NULL, and new room isn't
 * zeroed. False, with both as they were, if memory runs out. Arguments are evaluated more than once.
 *
 *     if (!QF_RESERVE(list->items, list->capacity, list->count + 1, err)) return false;
 *     list->items[list->count++] = item;
 */
#define QF_RESERVE(items, capacity, needed, err)                                                             \
    (((items) && (needed) <= (capacity)) ||                                                                  \
     ((items) = qf_grow(items, &(capacity), needed, sizeof *(items), err),                                   \
      (items) && (needed) <= (capacity)))

/* QF_RESERVE's slow path. Returns the larger array, or `items` itself with err set. */
void *qf_grow(void *items, size_t *capacity, size_t needed, size_t item_size, qf_error *err);

#endif
