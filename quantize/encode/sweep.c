#include "quantize/encode/sweep.h"

#include "runner/system/pool.h"
#include "runner/system/resources.h"

#include <stdlib.h>
#include <string.h>

/* Resident memory is at most about twice ROUND_BYTES plus SCRATCH_BYTES. */
enum {
    ROUND_BYTES = 32 << 20,   /* of the source */
    SCRATCH_BYTES = 64 << 20, /* for all threads together */
    ROUND_BANDS = 256,
    GATHER_ABOVE = ROUND_BYTES / 2,
};

typedef struct {
    qq_band band;
    bool ok;
    qf_error err;
} band_task;

struct qq_sweeper {
    qq_items list;
    qq_progress progress;
    qr_pool *pool;
    uint8_t *scratch;
    size_t scratch_bytes; /* for each worker */
    uint8_t *gathered;    /* ROUND_BYTES, once a tensor needs it */

    const qq_pass *pass;
    size_t next_item, next_row;
    band_task tasks[ROUND_BANDS];
    size_t task_count;
    uint8_t *results;
};

static size_t row_bytes(const qq_item *item) {
    return item->entry->bytes / item->source.rows;
}

static bool find_scratch_bytes(qq_items list, size_t *bytes, qf_error *err) {
    for (size_t i = 0; i < list.count; i++) {
        const qq_item *item = &list.items[i];
        size_t needed = qq_band_scratch_bytes(item);
        if (needed > SCRATCH_BYTES || qq_band_rows(item) * row_bytes(item) > ROUND_BYTES)
            return qf_fail(err, "tensor %s has rows of %zu weights, too wide to convert in %d MiB",
                           item->entry->name, item->source.cols, SCRATCH_BYTES >> 20);
        *bytes = qf_max(*bytes, needed);
    }
    return true;
}

static bool start_workers(qq_sweeper *sweeper, size_t threads, qf_error *err) {
    sweeper->scratch_bytes = 1;
    if (!find_scratch_bytes(sweeper->list, &sweeper->scratch_bytes, err)) return false;
    size_t most = qf_min(ROUND_BANDS, SCRATCH_BYTES / sweeper->scratch_bytes);
    sweeper->pool = qr_pool_new(qf_min(threads ? threads : qr_default_threads(), most), err);
    if (!sweeper->pool) return false;
    sweeper->scratch = qf_alloc(qr_pool_size(sweeper->pool), sweeper->scratch_bytes, err);
    return sweeper->scratch != NULL;
}

qq_sweeper *qq_sweeper_new(qq_items list, size_t threads, qq_progress progress, qf_error *err) {
    qq_sweeper *sweeper = qf_alloc(1, sizeof *sweeper, err);
    if (!sweeper) return NULL;
    sweeper->list = list;
    sweeper->progress = progress;
    if (start_workers(sweeper, threads, err)) return sweeper;
    qq_sweeper_free(sweeper);
    return NULL;
}

void qq_sweeper_free(qq_sweeper *sweeper) {
    if (!sweeper) return;
    if (sweeper->pool) qr_pool_free(sweeper->pool);
    free(sweeper->scratch);
    free(sweeper->gathered);
    free(sweeper);
}

size_t qq_sweep_bytes(qq_items list, bool (*wants)(const qq_item *item)) {
    size_t bytes = 0;
    for (size_t i = 0; i < list.count; i++)
        if (!wants || wants(&list.items[i])) bytes += list.items[i].entry->bytes;
    return bytes;
}

/* Any band of a transposed tensor touches all of its pages. A large one gets rounds to itself, and
 * each round's rows are copied out first, unless they are a view's, which goes by their place. */
static bool needs_gathering(const qq_item *item) {
    return item->source.transposed && !item->source.planes && item->source.encoding->id != QF_FOREIGN &&
           item->entry->bytes > GATHER_ABOVE;
}

static bool gather_round(qq_sweeper *sweeper, qf_error *err) {
    if (!sweeper->gathered) sweeper->gathered = qf_alloc(ROUND_BYTES, 1, err);
    if (!sweeper->gathered) return false;
    const qq_band *last = &sweeper->tasks[sweeper->task_count - 1].band;
    const qq_item *item = last->item;
    size_t first = sweeper->tasks[0].band.first, weight_bytes = row_bytes(item) / item->source.cols;
    qf_tensor copy = item->source;
    copy.rows = last->first + last->rows - first;
    copy.part[QF_PART_VALUES] = sweeper->gathered;

    const uint8_t *from = item->source.part[QF_PART_VALUES] + first * weight_bytes;
    size_t stride = item->source.rows * weight_bytes, length = copy.rows * weight_bytes;
    size_t cols_between_releases = qf_ceil_div(GATHER_ABOVE, stride);
    for (size_t col = 0; col < copy.cols; col++) {
        memcpy(sweeper->gathered + col * length, from + col * stride, length);
        if ((col + 1) % cols_between_releases == 0)
            qq_source_release_entry(sweeper->list.source, item->entry);
    }
    qq_source_release_entry(sweeper->list.source, item->entry);
    for (size_t i = 0; i < sweeper->task_count; i++) {
        qq_band *band = &sweeper->tasks[i].band;
        band->source = copy;
        band->source_first = band->first - first;
    }
    return true;
}

/* Sets `band` to the next one that the pass wants, without taking it. False at the end. */
static bool peek_band(qq_sweeper *sweeper, qq_band *band) {
    for (; sweeper->next_item < sweeper->list.count; sweeper->next_item++, sweeper->next_row = 0) {
        const qq_item *item = &sweeper->list.items[sweeper->next_item];
        size_t first = sweeper->next_row;
        if (first == item->source.rows || (sweeper->pass->wants && !sweeper->pass->wants(item))) continue;
        *band = (qq_band){item, first, qf_min(qq_band_rows(item), item->source.rows - first), item->source,
                          first};
        return true;
    }
    return false;
}

/* Takes the bands of the next round. False when none are left. */
static bool fill_round(qq_sweeper *sweeper) {
    size_t resident = 0;
    const qq_item *previous = NULL;
    qq_band band;
    sweeper->task_count = 0;
    while (sweeper->task_count < ROUND_BANDS && peek_band(sweeper, &band)) {
        resident += qq_band_source_bytes(&band).size;
        if (previous && band.item != previous) {
            if (needs_gathering(previous) || needs_gathering(band.item)) break;
            resident += (size_t)2 * QQ_FAULT_REACH;
        }
        if (previous && resident > ROUND_BYTES) break;
        sweeper->tasks[sweeper->task_count++].band = band;
        sweeper->next_row += band.rows;
        previous = band.item;
    }
    return sweeper->task_count > 0;
}

static void *result_of(const qq_sweeper *sweeper, size_t index) {
    return sweeper->results + index * sweeper->pass->result_size;
}

static void run_task(void *context, size_t index, size_t worker) {
    qq_sweeper *sweeper = context;
    band_task *task = &sweeper->tasks[index];
    void *scratch = sweeper->scratch + worker * sweeper->scratch_bytes;
    void *result = memset(result_of(sweeper, index), 0, sweeper->pass->result_size);
    task->ok = sweeper->pass->work(sweeper->pass->context, &task->band, scratch, result, &task->err);
}

/* Adds the bytes that it read to `done`. */
static bool run_round(qq_sweeper *sweeper, size_t *done, qf_error *err) {
    if (needs_gathering(sweeper->tasks[0].band.item) && !gather_round(sweeper, err)) return false;
    qr_pool_run(sweeper->pool, sweeper->task_count, run_task, sweeper);
    for (size_t i = 0; i < sweeper->task_count; i++) {
        const band_task *task = &sweeper->tasks[i];
        if (!task->ok) return qf_fail(err, "%s", task->err.text);
        sweeper->pass->collect(sweeper->pass->context, &task->band, result_of(sweeper, i));
        *done += qq_band_source_bytes(&task->band).size;
        if (i == 0 || task->band.first == 0)
            qq_source_release_entry(sweeper->list.source, task->band.item->entry);
    }
    return true;
}

static bool report_progress(const qq_sweeper *sweeper, double share_of_pass, qf_error *err) {
    const qq_pass *pass = sweeper->pass;
    double fraction = pass->progress_start + share_of_pass * (pass->progress_end - pass->progress_start);
    return qq_report_progress(sweeper->progress, fraction, err);
}

bool qq_sweep(qq_sweeper *sweeper, const qq_pass *pass, qf_error *err) {
    size_t total = qq_sweep_bytes(sweeper->list, pass->wants), done = 0;
    sweeper->pass = pass;
    sweeper->next_item = sweeper->next_row = 0;
    sweeper->results = qf_alloc(ROUND_BANDS, pass->result_size, err);
    bool ok = sweeper->results != NULL;
    while (ok && fill_round(sweeper))
        ok = run_round(sweeper, &done, err) && report_progress(sweeper, (double)done / (double)total, err);
    free(sweeper->results);
    return ok;
}
