/* How a matrix is described, and the table of encodings. docs/format.md has the layouts.
 *
 * A quantized tensor's bare matrix holds code * scale + offset. The tensor may also transform its input, and
 * add to the product: see transform.h. Nothing in pack/ allocates or can fail. */
#ifndef PACK_ENCODING_H
#define PACK_ENCODING_H

#include "pack/vectorize.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    QF_TILE_ROWS = 16, /* rows that are interleaved, and whose group scales share a range */
    QF_SLAB_COLS = 32, /* columns whose integer codes are packed together */
    QF_MIN_GROUP = 16, /* groups are multiples of this */
    QF_MAX_GROUP = 128,
    QF_MAX_ROTATION = 256,
    QF_LEVELS = 16, /* in an encoding's table */
    QF_MAX_TARGET_GROUPS = 4,
};

/* As a group size: one scale for each row. */
#define QF_WHOLE_ROW SIZE_MAX

typedef enum {
    QF_PART_VALUES, /* floats */
    QF_PART_CODES,  /* integer codes */
    QF_PART_POS,    /* ternary: the bitplane of +1 */
    QF_PART_NEG,    /* ternary: the bitplane of -1 */
    QF_PART_SCALES,
    QF_PART_OFFSETS,         /* laid out and stored as the scales are */
    QF_PART_RANGES,          /* an f32 factor for each tile's narrow scales and offsets */
    QF_PART_COLUMN_SCALES,   /* bf16[cols] */
    QF_PART_OUTLIER_COLUMNS, /* uint32[outliers] */
    QF_PART_BASIS,           /* f16[rank][cols] */
    QF_PART_ADDENDS,         /* f16[rows][outliers + rank] */
    QF_PART_SKETCH_CODES,    /* these three are the parts of qf_sketch */
    QF_PART_SKETCH_SCALES,
    QF_PART_SKETCH_RANGES,
    QF_PART_COUNT
} qf_part;

typedef enum { QF_PER_TENSOR, QF_PER_ROW, QF_PER_GROUP } qf_grouping;
typedef enum { QF_SCALE_F32, QF_SCALE_F16, QF_SCALE_BYTE, QF_SCALE_TYPE_COUNT } qf_scale_type;

/* The table: each encoding's id, and the qf_encoding that its file defines. */
#define QF_EACH_ENCODING(ROW)                                                                                \
    ROW(QF_F32, qf_f32)                                                                                      \
    ROW(QF_F16, qf_f16)                                                                                      \
    ROW(QF_BF16, qf_bf16)                                                                                    \
    ROW(QF_F64, qf_f64)                                                                                      \
    ROW(QF_TERNARY, qf_ternary)                                                                              \
    ROW(QF_INT3, qf_int3)                                                                                    \
    ROW(QF_INT4, qf_int4)                                                                                    \
    ROW(QF_INT5, qf_int5)                                                                                    \
    ROW(QF_INT6, qf_int6)                                                                                    \
    ROW(QF_INT8, qf_int8)                                                                                    \
    ROW(QF_TABLE4, qf_table4)                                                                                \
    ROW(QF_INT4_2OF4, qf_int4_2of4)

/* Indexes kernel tables. Files hold names, never these numbers. */
#define QF_ID_OF(id, encoding) id,
typedef enum {
    QF_EACH_ENCODING(QF_ID_OF) /* and then: */
    QF_ENCODING_COUNT,
    QF_FOREIGN = QF_ENCODING_COUNT, /* a read-only view of another format's bytes */
} qf_encoding_id;

typedef struct qf_encoding qf_encoding;

typedef struct {
    const qf_encoding *encoding;
    size_t rows, cols;
    size_t planes;   /* if not 0, the transposed bytes are [cols][rows of a plane][planes] */
    bool transposed; /* floats only: the bytes are [cols][rows], as in a GPT-2 checkpoint */
    bool has_sketch; /* see sketch.h */

    /* Quantized encodings only. */
    qf_grouping grouping;
    size_t group_size;        /* with QF_PER_GROUP; a row's last group may be short */
    qf_scale_type scale_type; /* QF_SCALE_F32 unless QF_PER_GROUP */
    bool has_offsets, has_column_scales;
    bool has_unit_ranges;  /* asks whoever writes f16 scales to make every range 1 */
    size_t rotation;       /* the columns in each Hadamard block; 0 for none */
    size_t outliers, rank; /* the addends */

    const uint8_t *part[QF_PART_COUNT];
} qf_tensor;

/* A tensor being written: `part` holds the same addresses as `tensor.part`. */
typedef struct {
    qf_tensor tensor;
    uint8_t *part[QF_PART_COUNT];
} qf_buffer;

/* The scale that some weights get, unless they have an offset or a search finds a better one. */
typedef enum {
    QF_ABSMAX,         /* the weight of largest magnitude takes the highest code, or its negative */
    QF_SIGNED_EXTREME, /* it takes the lowest code, so that a narrow type wastes none */
    QF_ABSMEAN,        /* the mean magnitude, as in BitNet b1.58 (Ma et al., arXiv:2402.17764) */
} qf_scale_rule;

/* A block of aims: the numbers that codes are to stand for, which are weights less their offsets, over their
 * scales. */
typedef struct {
    float *aims; /* [cols][rows] */
    size_t rows, cols;
    float threshold; /* under QF_ABSMEAN, the largest magnitude that becomes 0 */
} qf_aims;

#define QF_NEAREST_THRESHOLD 0.5F

struct qf_encoding {
    const char *name;
    qf_encoding_id id;
    unsigned bits;          /* stored for each weight, before scales and padding */
    int min_code, max_code; /* both 0 for floats */
    bool tiled_scales;      /* scales are [tile][group][row of tile], not [row][group] */
    const int8_t *levels;   /* if not NULL, the QF_LEVELS codes that exist, in rising order */
    bool two_of_four;       /* at most two codes of each four columns are not 0 */
    /* The size of a part that holds weights; 0 for any other part. */
    size_t (*weight_bytes)(const qf_tensor *t, qf_part part);
    /* Floats have these two. */
    void (*load_values)(const qf_tensor *t, size_t row, size_t first, size_t count, float *values);
    void (*store_values)(const qf_buffer *b, size_t row, const float *values);
    /* Quantized encodings have these two. `first` is a multiple of 64. Codes must be ones that exist. */
    void (*load_codes)(const qf_tensor *t, size_t row, size_t first, size_t count, int8_t *codes);
    void (*store_codes)(const qf_buffer *b, size_t row, const int8_t *codes);

    /* Quantized encodings of the table also say how their codes are chosen. */
    qf_scale_rule scale_rule;
    /* Replaces each aim, even NaN, with a code. Returns how many lay beyond the codes' reach. Zeros for
     * `two_of_four` are the caller's to place. */
    size_t (*round)(const qf_aims *block);
    size_t default_group;
    size_t
        target_groups[QF_MAX_TARGET_GROUPS]; /* that a target chooses among: the largest first, then zeros */
};

#define QF_DECLARE(id, encoding) extern const qf_encoding encoding;
QF_EACH_ENCODING(QF_DECLARE)

extern const qf_encoding *const qf_encodings[QF_ENCODING_COUNT];

/* Ignores letter case. NULL when there is none of that name. */
const qf_encoding *qf_find_encoding(const char *name);

static inline bool qf_is_quantized(const qf_encoding *encoding) {
    return encoding->max_code != 0;
}

static inline bool qf_is_valid_group_size(size_t size) {
    return size >= QF_MIN_GROUP && size <= QF_MAX_GROUP && size % QF_MIN_GROUP == 0;
}

/* Where a weight is among the values of a float tensor. */
static inline size_t qf_float_index(const qf_tensor *t, size_t row, size_t col) {
    if (!t->transposed) return row * t->cols + col;
    size_t plane_rows = t->planes ? t->rows / t->planes : 0;
    return col * t->rows + (plane_rows ? row % plane_rows * t->planes + row / plane_rows : row);
}

/* How many of a matrix's rows lie in this tile; the last may be short. */
static inline size_t qf_tile_rows(size_t rows, size_t tile) {
    return qf_min(QF_TILE_ROWS, rows - tile * QF_TILE_ROWS);
}

/* The columns that share a scale, and the scales that one row uses. */
static inline size_t qf_group_cols(const qf_tensor *t) {
    return t->grouping == QF_PER_GROUP ? t->group_size : t->cols;
}

static inline size_t qf_row_groups(const qf_tensor *t) {
    return t->grouping == QF_PER_GROUP ? qf_ceil_div(t->cols, t->group_size) : 1;
}

/* Whether the tensor is more than its bare matrix. */
static inline bool qf_is_transformed(const qf_tensor *t) {
    return t->has_column_scales || t->rotation || t->outliers || t->rank;
}

/* The matrix that kernels multiply by. */
static inline qf_tensor qf_bare(qf_tensor t) {
    t.has_column_scales = false;
    t.rotation = t.outliers = t.rank = 0;
    return t;
}

#endif
