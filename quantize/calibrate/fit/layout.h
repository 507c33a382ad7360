/* What calibration adds to each tensor's description. It is known before any text is run, so sizes are too.
 */
#ifndef QUANTIZE_CALIBRATE_FIT_LAYOUT_H
#define QUANTIZE_CALIBRATE_FIT_LAYOUT_H

#include "quantize/encode/item.h"

/* Whether calibration chooses the item's codes. */
static inline bool qq_is_fitted(const qq_item *item) {
    return qf_is_quantized(item->target.encoding) && !qq_is_copied(item);
}

/* The item in that type, with room for column scales and addends. */
qf_tensor qq_describe_calibrated(const qq_recipe *recipe, const qq_item *item, qq_type type);

#endif
