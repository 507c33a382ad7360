/* A head's sketch: a 4-bit copy of its weights less one vector that all rows share. Its product ranks the
 * vocabulary nearly as the head's does, in half the bytes. It is no part of the tensor's values. */
#ifndef PACK_SKETCH_H
#define PACK_SKETCH_H

#include "pack/encoding.h"

/* The size of a part that belongs to the sketch; 0 for any other part. */
size_t qf_sketch_bytes(const qf_tensor *t, qf_part part);

/* The sketch as a bare matrix of its own. It takes the input as it is, whatever the head's transform. */
qf_tensor qf_sketch(const qf_tensor *t);
qf_buffer qf_sketch_buffer(const qf_buffer *b);

#endif
