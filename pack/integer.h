/* Integer codes of any width, laid out for byte dot products with one row in each 32-bit lane.
 *
 * The part is [tile of 16 rows][slab of 32 columns][line][row of the tile] 32-bit words, and a slab
 * has as many lines as a code has bits. A code is stored plus 2^(bits-1), so it is unsigned. Quad q of
 * a slab is its columns 4q to 4q + 3, one in each byte of a word.
 *
 * A code is cut into fields of 8, 4, 2 and 1 bits, as the binary digits of its width say, the widest
 * field holding the lowest bits. A field of f bits takes the next f lines: quad q is in line q % f of
 * them, at bit f * (q / f) of each byte. So int8's line q is quad q, and int4's line q holds quad q in
 * its low nibbles and quad q + 4 in its high ones. Rows and columns past the matrix mean nothing. */
#ifndef PACK_INTEGER_H
#define PACK_INTEGER_H

#include "pack/encoding.h"

enum { QF_SLAB_QUADS = QF_SLAB_COLS / 4, QF_LINE_BYTES = QF_TILE_ROWS * 4 };

static inline size_t qf_tile_code_bytes(size_t cols, unsigned bits) {
    return qf_ceil_div(cols, QF_SLAB_COLS) * bits * QF_LINE_BYTES;
}

/* The size of QF_PART_CODES in any encoding that is laid out in these tiles, slabs and lines. */
size_t qf_tiled_code_bytes(const qf_tensor *t, qf_part part);

/* Where a row's word in the first line of the slab of `col` lies in that part. */
static inline size_t qf_slab_offset(const qf_tensor *t, size_t row, size_t col) {
    unsigned bits = t->encoding->bits;
    return row / QF_TILE_ROWS * qf_tile_code_bytes(t->cols, bits) + qf_tile_code_bytes(col, bits) +
           row % QF_TILE_ROWS * 4;
}

/* For encodings that are built on int4's bytes: `count` codes of a row from column `first`. */
void qf_store_int4_span(const qf_buffer *b, size_t row, size_t first, size_t count, const int8_t *codes);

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
