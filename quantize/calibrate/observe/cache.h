/* Where calibration keeps its work, so that an interrupted run can go on: a hidden directory beside the
 * output, used under the output's lock. A record that is damaged, or is of other work, counts as absent. */
#ifndef QUANTIZE_CALIBRATE_OBSERVE_CACHE_H
#define QUANTIZE_CALIBRATE_OBSERVE_CACHE_H

#include "formats/base/output.h"

typedef struct {
    const char *name;
    uint32_t key; /* a checksum of all that the data depends on */
    void *data;
    size_t size;
} qq_record;

/* Copies of the records that conversions of one model to several sizes have in common. Start from zeros. */
typedef struct {
    qq_record records[2];
} qq_memo;

void qq_memo_release(qq_memo *memo);

typedef struct {
    qf_path directory;
    qq_memo *memo;   /* may be NULL */
    double next_due; /* by qr_now */
    qf_mapping *mappings;
    size_t mapping_count, mapping_capacity;
} qq_cache;

/* Writes nothing yet. */
bool qq_cache_open(qq_cache *cache, const qf_output *output, qq_memo *memo, qf_error *err);

/* Accepts zeros. The records stay on disk. */
void qq_cache_close(qq_cache *cache);

/* Deletes the records beside this output, if there are any. */
void qq_cache_discard(const qf_output *output);

/* Replaces the record, whole or not at all. */
bool qq_cache_save(qq_cache *cache, qq_record record, qf_error *err);

/* The same, but skipped so often that saving takes a small share of the time. */
bool qq_cache_save_if_due(qq_cache *cache, qq_record record, qf_error *err);

/* Saves it, and into the memo as well. */
bool qq_cache_share(qq_cache *cache, qq_record record, qf_error *err);

/* Fills record.data from its start with what was saved, which may be less than record.size. */
bool qq_cache_load(const qq_cache *cache, qq_record record);

/* The data of a record of exactly that size, aligned to 64 and valid until the cache is closed; or NULL. */
const uint8_t *qq_cache_map(qq_cache *cache, qq_record record);

/* Drops what qq_cache_map gave from resident memory. It stays readable. */
void qq_cache_release_pages(const qq_cache *cache);

#endif
