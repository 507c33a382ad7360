/* Integer codes of any width, laid out for byte dot products with one row in each 32-bit lane.
 *
 * The part is [tile of 16 rows][step of 32 columns][line][row of the tile] 32-bit words, and a step
 * has as many lines as a code has bits. A code is stored plus 2^(bits-1), so it is unsigned. Quad q of
 * a step is its columns 4q to 4q + 3, one in each byte of a word.
 *
 * A code is cut into fields of 8, 4, 2 and 1 bits, as the binary digits of its width say, the widest
 * field holding the lowest bits. A field of f bits takes the next f lines: quad q is in line q % f of
 * them, at bit f * (q / f) of each byte. So int8's line q is quad q, and int4's line q holds quad q in
 * its low nibbles and quad q + 4 in its high ones. Rows and columns past the matrix mean nothing. */
#ifndef PACK_INTEGER_H
#define PACK_INTEGER_H

#include "pack/tensor.h"

enum { QF_STEP_QUADS = QF_STEP_COLS / 4, QF_LINE_BYTES = QF_TILE_ROWS * 4 };

static inline size_t qf_tile_code_bytes(size_t cols, unsigned bits) {
    return qf_ceil_div(cols, QF_STEP_COLS) * bits * QF_LINE_BYTES;
}

typedef struct {
    unsigned line, shift; /* where the field is stored */
    unsigned position;    /* its lowest bit in the code */
    uint32_t mask;        /* its width, in each byte */
} qf_field;

/* `width` is one of the binary digits of `bits`. */
QF_INLINE qf_field qf_field_of(unsigned bits, unsigned width, unsigned quad) {
    unsigned wider = bits & ~(2 * width - 1);
    return (qf_field){wider + quad % width, width * (quad / width), wider, ((1U << width) - 1) * 0x01010101U};
}

#endif
