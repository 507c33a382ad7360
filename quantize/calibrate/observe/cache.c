#include "quantize/calibrate/observe/cache.h"

#include "formats/base/array.h"
#include "formats/base/write.h"
#include "runner/system/clock.h"
#include "runner/system/pool.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAFT_NAME "draft.record"

/* A file is the data's CRC-32, padding and the data. The checksum stands in for a sync. */
enum { HEADER_BYTES = 64, WORK_PER_SAVE = 30 };

void qq_memo_release(qq_memo *memo) {
    for (size_t i = 0; i < QF_COUNT(memo->records); i++) free(memo->records[i].data);
    *memo = (qq_memo){0};
}

/* The record of that name, or else a free place. */
static qq_record *place_in_memo(qq_memo *memo, const char *name) {
    for (size_t i = 0; memo && i < QF_COUNT(memo->records); i++)
        if (!memo->records[i].name || strcmp(memo->records[i].name, name) == 0) return &memo->records[i];
    return NULL;
}

static bool name_directory(qf_path *directory, const qf_output *output, qf_error *err) {
    return qf_path_format(directory, err, "%s.%s.qquant-calibration", output->parent.text,
                          basename(output->target.text));
}

bool qq_cache_open(qq_cache *cache, const qf_output *output, qq_memo *memo, qf_error *err) {
    *cache = (qq_cache){.memo = memo};
    return name_directory(&cache->directory, output, err);
}

void qq_cache_close(qq_cache *cache) {
    for (size_t i = 0; i < cache->mapping_count; i++) qf_unmap_file(&cache->mappings[i]);
    free(cache->mappings);
    *cache = (qq_cache){0};
}

void qq_cache_discard(const qf_output *output) {
    qf_path directory;
    qf_error unnamed;
    DIR *listing = name_directory(&directory, output, &unnamed) ? opendir(directory.text) : NULL;
    if (!listing) return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (fnmatch("*.record", entry->d_name, 0) == 0) unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    rmdir(directory.text);
}

static bool path_of(qf_path *path, const qq_cache *cache, qq_record record, qf_error *err) {
    return qf_path_format(path, err, "%s/%s-%08x.record", cache->directory.text, record.name, record.key);
}

bool qq_cache_save(qq_cache *cache, qq_record record, qf_error *err) {
    const char *directory = cache->directory.text;
    qf_path path, draft;
    if (!path_of(&path, cache, record, err) || !qf_path_join(&draft, directory, DRAFT_NAME, err))
        return false;
    if (mkdir(directory, 0777) && errno != EEXIST)
        return qf_fail(err, "cannot create %s: %s", directory, strerror(errno));
    unlink(draft.text);
    uint32_t crc = qf_crc32(record.data, record.size);
    qf_writer writer;
    bool ok = qf_writer_open(&writer, directory, DRAFT_NAME, HEADER_BYTES + record.size, err) &&
              qf_writer_put(&writer, 0, &crc, sizeof crc, err) &&
              qf_writer_put(&writer, HEADER_BYTES, record.data, record.size, err);
    qf_writer_close(&writer);
    return ok && (rename(draft.text, path.text) == 0 ||
                  qf_fail(err, "cannot write %s: %s", path.text, strerror(errno)));
}

bool qq_cache_save_if_due(qq_cache *cache, qq_record record, qf_error *err) {
    double started = qr_now();
    if (started < cache->next_due) return true;
    bool ok = qq_cache_save(cache, record, err);
    cache->next_due = started + WORK_PER_SAVE * (qr_now() - started);
    return ok;
}

bool qq_cache_share(qq_cache *cache, qq_record record, qf_error *err) {
    qq_record *kept = place_in_memo(cache->memo, record.name);
    if (kept) {
        void *copy = qf_alloc(record.size, 1, err);
        if (!copy) return false;
        free(kept->data);
        *kept = (qq_record){record.name, record.key, memcpy(copy, record.data, record.size), record.size};
    }
    return qq_cache_save(cache, record, err);
}

/* Unmap the file whatever the result. */
static bool map_if_sound(qf_mapping *file, const qq_cache *cache, qq_record record) {
    qf_path path;
    qf_error absent;
    return path_of(&path, cache, record, &absent) && qf_map_file(file, path.text, &absent) &&
           file->size >= HEADER_BYTES && file->size - HEADER_BYTES <= record.size &&
           *(const uint32_t *)file->data == qf_crc32(file->data + HEADER_BYTES, file->size - HEADER_BYTES);
}

bool qq_cache_load(const qq_cache *cache, qq_record record) {
    const qq_record *kept = place_in_memo(cache->memo, record.name);
    if (kept && kept->data && kept->key == record.key && kept->size <= record.size) {
        memcpy(record.data, kept->data, kept->size);
        return true;
    }
    qf_mapping file = {0};
    bool found = map_if_sound(&file, cache, record);
    if (found) memcpy(record.data, file.data + HEADER_BYTES, file.size - HEADER_BYTES);
    qf_unmap_file(&file);
    return found;
}

const uint8_t *qq_cache_map(qq_cache *cache, qq_record record) {
    qf_mapping file = {0};
    qf_error no_memory;
    if (!QF_RESERVE(cache->mappings, cache->mapping_capacity, cache->mapping_count + 1, &no_memory))
        return NULL;
    if (map_if_sound(&file, cache, record) && file.size == HEADER_BYTES + record.size) {
        qf_release_pages(file.data, file.size);
        cache->mappings[cache->mapping_count++] = file;
        return file.data + HEADER_BYTES;
    }
    qf_unmap_file(&file);
    return NULL;
}

void qq_cache_release_pages(const qq_cache *cache) {
    for (size_t i = 0; i < cache->mapping_count; i++)
        qf_release_pages(cache->mappings[i].data, cache->mappings[i].size);
}
