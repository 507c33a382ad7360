/* Stored numbers that no conversion writes, whatever the checksums say. */
#include "formats/store/manifest.h"
#include "quantize/encode/rounding.h"
#include "quantize/verify/checks.h"
#include "runner/system/pool.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SPAN = 4096, TASK_WEIGHTS = 1 << 17, ROUND_TASKS = 64 };

typedef enum { SOUND, NOT_FINITE, BOTH_SIGNS } flaw;

typedef struct {
    const qf_tensor *tensor;
    size_t first, task_rows; /* both multiples of QF_TILE_ROWS */
    flaw flaws[ROUND_TASKS];
} scan_round;

/* These may be too large for a float. */
static bool doubles_are_finite(const qf_tensor *t, size_t row) {
    const double *values = (const double *)t->part[QF_PART_VALUES] + row * t->cols;
    for (size_t col = 0; col < t->cols; col++)
        if (!isfinite(values[col])) return false;
    return true;
}

/* A scale that isn't finite spoils every weight under it, zeros too, so decoding finds it in any encoding. */
static bool row_is_finite(const qf_tensor *t, size_t row) {
    if (t->encoding == &qf_f64) return doubles_are_finite(t, row);
    float values[SPAN];
    for (size_t col = 0; col < t->cols; col += SPAN) {
        size_t count = qf_min(SPAN, t->cols - col);
        qf_decode_span(t, row, col, count, values);
        if (!isfinite(qq_extreme(values, count))) return false;
    }
    return true;
}

static bool planes_clash(const qf_tensor *t, size_t first, size_t end) {
    if (!t->part[QF_PART_POS]) return false;
    size_t row_bytes = qf_part_bytes(t, QF_PART_POS) / t->rows;
    uint8_t both = 0;
    for (size_t i = first * row_bytes; i < end * row_bytes; i++)
        both |= t->part[QF_PART_POS][i] & t->part[QF_PART_NEG][i];
    return both != 0;
}

static void scan_rows(void *context, size_t task, size_t worker) {
    (void)worker;
    scan_round *round = context;
    const qf_tensor *t = round->tensor;
    size_t first = round->first + task * round->task_rows, end = qf_min(first + round->task_rows, t->rows);
    round->flaws[task] = planes_clash(t, first, end) ? BOTH_SIGNS : SOUND;
    for (size_t row = first; row < end; row++)
        if (!row_is_finite(t, row)) round->flaws[task] = NOT_FINITE;
}

static flaw find_flaw(const qq_audit *audit, qr_pool *pool, const qf_tensor *t) {
    if (!t->cols) return SOUND;
    scan_round round = {.tensor = t,
                        .task_rows = qf_round_up(qf_ceil_div(TASK_WEIGHTS, t->cols), QF_TILE_ROWS)};
    for (; round.first < t->rows; round.first += ROUND_TASKS * round.task_rows) {
        size_t tasks = qf_min(ROUND_TASKS, qf_ceil_div(t->rows - round.first, round.task_rows));
        qr_pool_run(pool, tasks, scan_rows, &round);
        qq_audit_release_pages(audit);
        for (size_t i = 0; i < tasks; i++)
            if (round.flaws[i] != SOUND) return round.flaws[i];
    }
    return SOUND;
}

bool qq_check_values(qq_audit *audit) {
    qf_error err;
    qr_pool *pool = qr_pool_new(audit->threads, &err);
    if (!pool) return qq_audit_give_up(audit, &err);
    bool finite = true;
    for (size_t i = 0; i < audit->store.entry_count; i++) {
        const qf_entry *entry = &audit->store.entries[i];
        bool scaled = qf_is_quantized(entry->tensor.encoding);
        flaw found = find_flaw(audit, pool, &entry->tensor);
        if (found == BOTH_SIGNS)
            qq_audit_say(audit, QQ_PROBLEM, qf_part_file(QF_PART_NEG), entry->name,
                         "a weight is marked both +1 and -1");
        if (found == NOT_FINITE)
            finite = qq_audit_say(
                audit, QQ_PROBLEM, qf_part_file(scaled ? QF_PART_SCALES : QF_PART_VALUES), entry->name, "%s",
                scaled ? "a scale is not finite, or overflows its weights" : "a weight is not finite");
    }
    qr_pool_free(pool);
    return finite;
}
