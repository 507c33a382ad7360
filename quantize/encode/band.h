/* The work on one band of a tensor's rows, done a tile at a time so that it stays in cache. */
#ifndef QUANTIZE_ENCODE_BAND_H
#define QUANTIZE_ENCODE_BAND_H

#include "quantize/encode/item.h"
#include "quantize/encode/measure.h"
#include "quantize/encode/rounding.h"
#include "quantize/source/magnitudes.h"

typedef struct {
    const qq_item *item;
    size_t first, rows; /* `first` is a multiple of QF_TILE_ROWS */
    qf_tensor source;   /* holds the band's rows from `source_first` on */
    size_t source_first;
} qq_band;

/* The rows of each band but the last. It depends on the shape alone, so that sums always group alike. */
size_t qq_band_rows(const qq_item *item);

/* The scratch memory, aligned to 64, that the functions below need for any band of the item. */
size_t qq_band_scratch_bytes(const qq_item *item);

/* The band's share of the checkpoint's bytes. The shares of a tensor's bands tile it in order; they are
 * the band's own weights unless the tensor is transposed or packed. */
qf_mapping qq_band_source_bytes(const qq_band *band);

/* These fail on a weight that is not finite, naming its index in the checkpoint. */
bool qq_survey_band(const qq_band *band, void *scratch, qq_summary *summary, qf_error *err);
bool qq_scan_band(const qq_band *band, void *scratch, qq_magnitudes *seen, qf_error *err);

/* Adds the errors of the band's rows in `stored`, a whole tensor that fits the item's target. */
bool qq_compare_band(const qq_band *band, const qf_tensor *stored, void *scratch, qq_errors *errors,
                     qf_error *err);

/* Sets `encoded` to the band as a tensor of its own, in `scratch`, and adds the errors of those bytes. */
bool qq_encode_band(const qq_band *band, const qq_rounding *rounding, void *scratch, qf_buffer *encoded,
                    qq_errors *errors, qf_error *err);

#endif
