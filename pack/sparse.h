/* int4-2of4: two int4 codes and their places in each quad of columns, in the tiles and slabs of integer.h.
 *
 * A slab has three lines. Byte q % 4 of line q / 4 holds quad q's two codes in two's complement, and nibble q
 * of the last line holds their two places; the first of each pair is in the low bits. */
#ifndef PACK_SPARSE_H
#define PACK_SPARSE_H

#include "pack/integer.h"

/* A quad of int4-2of4 as four unsigned codes, from the row's word of pairs and its word of places. For
 * unsigned 32-bit numbers and vectors of them. */
#define QF_SPARSE_QUAD(pairs, places, quad)                                                                  \
    (((pairs) >> (quad) % 4 * 8 & 15) << 8 * ((places) >> 4 * (quad)&3) ^                                    \
     ((pairs) >> ((quad) % 4 * 8 + 4) & 15) << 8 * ((places) >> (4 * (quad) + 2) & 3) ^ 0x08080808)

/* Whether member `i` of four is among the two of greatest worth. Of equals, the earlier wins. */
QF_INLINE bool qf_is_in_top_two(const float worth[4], size_t i) {
    int better = 0;
    for (size_t other = 0; other < 4; other++)
        better += other < i ? worth[other] >= worth[i] : worth[other] > worth[i];
    return better < 2;
}

#endif
