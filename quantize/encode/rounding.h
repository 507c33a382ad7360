/* Choosing scales and codes by rounding each weight to the nearest code. */
#ifndef QUANTIZE_ENCODE_ROUNDING_H
#define QUANTIZE_ENCODE_ROUNDING_H

#include "pack/tensor.h"

/* All that a scale depends on. */
typedef struct {
    float extreme; /* the value of largest magnitude; the negative one in a tie */
    double magnitude_sum;
    size_t count;
} qq_summary;

/* The extreme alone. It is NaN or infinite if any value is. */
float qq_extreme(const float *values, size_t count);

qq_summary qq_summarize(const float *values, size_t count);
void qq_summary_add(qq_summary *total, const qq_summary *part);

typedef struct {
    float ternary_threshold;
    qq_summary tensor; /* of the whole tensor; read only when it has a single scale */
} qq_rounding;

/* The bytes of scratch memory, aligned for floats, that qq_round_tile needs. */
size_t qq_rounding_bytes(const qf_tensor *description);

/* Stores the scales and codes of one tile of a quantized tensor, given its finite values[rows][cols].
 * Returns how many weights lay beyond the range of the codes. */
size_t qq_round_tile(const qq_rounding *rounding, const qf_buffer *buffer, size_t tile, const float *values,
                     void *scratch);

#endif
