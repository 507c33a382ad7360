/* A float matrix plus a low-rank change (Hu et al., arXiv:2106.09685), as a view that merges what is read.
 *
 * The sum is not rounded to the base's type. The view's part[QF_PART_VALUES] is the base's. */
#ifndef FORMATS_MODEL_LORA_H
#define FORMATS_MODEL_LORA_H

#include "pack/tensor.h"

/* base + scale * up * down. Any of the three may be transposed, and the base may be such a view too. */
typedef struct {
    qf_tensor base, up, down;
    float scale;
} qf_lora;

typedef struct {
    qf_encoding encoding;
    qf_lora sum;
} qf_lora_view;

/* The same floats with rows and columns exchanged. */
qf_tensor qf_transpose(qf_tensor t);

/* `view` must outlive the result, and not move. */
qf_tensor qf_view_lora(qf_lora_view *view, qf_lora sum);

bool qf_is_lora(const qf_tensor *t);

/* The terms of such a view, whether or not it has been transposed since. */
qf_lora qf_lora_of(const qf_tensor *t);

#endif
