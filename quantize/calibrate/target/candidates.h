/* The types that a target chooses among, which the table of encodings gives. */
#ifndef QUANTIZE_CALIBRATE_TARGET_CANDIDATES_H
#define QUANTIZE_CALIBRATE_TARGET_CANDIDATES_H

#include "quantize/encode/item.h"

enum { QQ_MAX_CANDIDATES = QF_ENCODING_COUNT * QF_MAX_TARGET_GROUPS + 1 };

typedef struct {
    qq_type types[QQ_MAX_CANDIDATES]; /* from the narrowest on; the last is the item's own float */
    size_t count;
} qq_candidates;

qq_candidates qq_list_candidates(const qq_recipe *recipe, const qq_item *item);

#endif
