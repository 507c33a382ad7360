/* How keys and values lie in memory.
 *
 * A head's cache is a table of pages of 32 positions. A page holds the factors of its keys and values, the
 * squares of its keys, then those of its values; a square is 32 positions by 32 dimensions, as 32 lines of 32
 * elements. A line of keys is one dimension at every position and a line of values is one position, so both
 * halves of attention are sums of whole lines, with no sums across a vector.
 *
 * A factor is a bf16 power of two that a position's key or value is to be multiplied by. It keeps what is
 * stored within the range of f16, and for nearly every model it is 1.
 *
 * An integer square ends with an f16 scale for each position. In an int4 line, byte i holds element i
 * in its low nibble and element i + 16 in its high one, in two's complement. */
#ifndef RUNNER_KERNELS_KV_CACHE_H
#define RUNNER_KERNELS_KV_CACHE_H

#include "pack/vectorize.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum { QR_KV_F16, QR_KV_F32, QR_KV_INT8, QR_KV_INT4, QR_KV_TYPE_COUNT } qr_kv_type;
extern const char *const qr_kv_type_names[QR_KV_TYPE_COUNT];

enum { QR_KV_SIDE = 32, QR_KV_FACTOR_BYTES = QR_KV_SIDE * sizeof(uint16_t) /* of each half of a page */ };

typedef struct {
    qr_kv_type type;
    size_t head_dim;
    uint8_t *const *pages; /* each is zeroed at first, and aligned to 64 */
    size_t offset;         /* of this head from those addresses */
} qr_kv_head;

static inline bool qr_kv_is_integer(qr_kv_type type) {
    return type == QR_KV_INT8 || type == QR_KV_INT4;
}

static inline size_t qr_kv_line_bytes(qr_kv_type type) {
    return type == QR_KV_F32 ? 128 : type == QR_KV_F16 ? 64 : type == QR_KV_INT8 ? 32 : 16;
}

static inline size_t qr_kv_square_bytes(qr_kv_type type) {
    return QR_KV_SIDE * (qr_kv_line_bytes(type) + (qr_kv_is_integer(type) ? sizeof(uint16_t) : 0));
}

/* A head's dimensions, padded to whole squares. */
static inline size_t qr_kv_width(size_t head_dim) {
    return qf_round_up(head_dim, QR_KV_SIDE);
}

static inline size_t qr_kv_page_bytes(qr_kv_type type, size_t head_dim) {
    return 2 * (QR_KV_FACTOR_BYTES + qr_kv_width(head_dim) / QR_KV_SIDE * qr_kv_square_bytes(type));
}

typedef enum { QR_KEYS, QR_VALUES } qr_kv_half;

/* The factors of the page that holds a position. */
static inline uint16_t *qr_kv_factors(const qr_kv_head *head, qr_kv_half half, size_t position) {
    return (uint16_t *)(head->pages[position / QR_KV_SIDE] + head->offset) + (size_t)half * QR_KV_SIDE;
}

/* The square that holds a position's dimension. */
static inline uint8_t *qr_kv_square(const qr_kv_head *head, qr_kv_half half, size_t position, size_t dim) {
    size_t index = (half * qr_kv_width(head->head_dim) + dim) / QR_KV_SIDE;
    return (uint8_t *)qr_kv_factors(head, QR_VALUES, position) + QR_KV_FACTOR_BYTES +
           index * qr_kv_square_bytes(head->type);
}

/* Past this magnitude, a factor costs the channels of ordinary size their precision. */
#define QR_KV_HIGHEST_PEAK 0x1p24F

/* The largest magnitude among the values, or a NaN if they hold one. */
float qr_peak_of(const float *values, size_t count);

/* Stores head_dim values and returns their peak. If that isn't finite, they all read as NaN, but only the
 * factor is one: kernels multiply whole squares. Two threads must not write to one page. */
float qr_kv_store(const qr_kv_head *head, qr_kv_half half, size_t position, const float *vector);

/* What was stored: the definition of each type. */
float qr_kv_load(const qr_kv_head *head, qr_kv_half half, size_t position, size_t dim);

#endif
