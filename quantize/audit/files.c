/* The directory against its manifest. */
#include "quantize/audit/files.h"

#include "formats/base/tree.h"
#include "formats/open/open.h"
#include "formats/store/checksums.h"
#include "formats/store/companion.h"
#include "formats/store/manifest.h"
#include "quantize/source/converted.h"
#include "runner/system/pool.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* Returns whether the files are fit to be mapped. */
static bool judge_files(qq_audit *audit, qf_checksums *sums) {
    qf_error err;
    qr_pool *pool = qr_pool_new(audit->threads, &err);
    if (!pool) return qq_audit_give_up(audit, &err);
    qr_pool_run(pool, sums->piece_count, qf_checksum_piece, sums);
    qr_pool_free(pool);
    bool usable = true;
    for (size_t i = 0; i < sums->file_count; i++) {
        if (qf_is_editable(sums->files[i].name)) continue;
        qf_file_state state = qf_checksums_judge(sums, i, &err);
        if (state != QF_FILE_INTACT)
            qq_audit_add(audit, state == QF_FILE_UNREADABLE ? QQ_UNCHECKED : QQ_PROBLEM, sums->files[i].name,
                         NULL, &err);
        usable &= state == QF_FILE_INTACT || state == QF_FILE_CHANGED;
    }
    return usable;
}

typedef struct {
    const uint8_t *start, *end;
    const qf_entry *entry;
    qf_part part;
} extent;

static int by_start(const void *a, const void *b) {
    const extent *left = a, *right = b;
    if (left->start != right->start) return (uintptr_t)left->start < (uintptr_t)right->start ? -1 : 1;
    return (left->entry > right->entry) - (left->entry < right->entry);
}

/* Each file is mapped once, so parts overlap in a file only if they do in memory. */
static void check_overlaps(qq_audit *audit) {
    const qf_store *store = &audit->store;
    qf_error err;
    extent *extents = qf_alloc(store->entry_count * QF_PART_COUNT, sizeof *extents, &err);
    if (!extents) {
        qq_audit_give_up(audit, &err);
        return;
    }
    size_t count = 0;
    for (const qf_entry *entry = store->entries; entry < store->entries + store->entry_count; entry++) {
        for (qf_part part = 0; part < QF_PART_COUNT; part++) {
            const uint8_t *start = entry->tensor.part[part];
            if (start)
                extents[count++] = (extent){start, start + qf_part_bytes(&entry->tensor, part), entry, part};
        }
    }
    qsort(extents, count, sizeof *extents, by_start);
    const extent *furthest = extents;
    for (const extent *next = extents + 1; next < extents + count; next++) {
        if ((uintptr_t)next->start < (uintptr_t)furthest->end)
            qq_audit_say(audit, QQ_PROBLEM, QF_MANIFEST_NAME, next->entry->name,
                         "part %s overlaps part %s of %s", qf_part_names[next->part],
                         qf_part_names[furthest->part], furthest->entry->name);
        if ((uintptr_t)next->end > (uintptr_t)furthest->end) furthest = next;
    }
    free(extents);
}

static void open_store(qq_audit *audit) {
    qf_error err;
    if (!qf_store_open(&audit->store, audit->directory, &err)) {
        qq_audit_add(audit, qf_is_from_newer_version(audit->directory) ? QQ_UNCHECKED : QQ_PROBLEM,
                     QF_MANIFEST_NAME, NULL, &err);
    } else if (audit->store.kind != QF_STORE_CONVERTED) {
        qq_audit_say(
            audit, QQ_PROBLEM, NULL, NULL,
            "%s also holds a safetensors checkpoint, which qrun would run in place of the conversion",
            audit->directory);
        qf_store_close(&audit->store);
    } else {
        check_overlaps(audit);
    }
}

static void count_files(qq_audit *audit) {
    const char *name;
    const json_t *record;
    json_object_foreach (qf_json_get(audit->manifest, "files"), name, record) {
        audit->files++;
        audit->bytes += (size_t)json_integer_value(json_object_get(record, "size"));
    }
}

void qq_check_files(qq_audit *audit) {
    count_files(audit);
    qf_checksums sums;
    qf_error err;
    if (!qf_checksums_begin(&sums, audit->directory, audit->manifest, &err))
        qq_audit_add(audit, QQ_PROBLEM, QF_MANIFEST_NAME, NULL, &err);
    else if (judge_files(audit, &sums))
        open_store(audit);
    qf_checksums_release(&sums);
    if (!qf_json_get(qf_json_get(audit->manifest, "files"), QQ_REPORT_NAME))
        qq_audit_say(audit, QQ_PROBLEM, QF_MANIFEST_NAME, NULL, "it doesn't list " QQ_REPORT_NAME);
}

/* An edit is the user's affair, unless it leaves a file that qrun can't read. */
static void check_edit(qq_audit *audit, const char *name, const char *how) {
    qf_error err;
    json_t *settings = NULL;
    if (fnmatch("*.json", name, 0) == 0 &&
        !(settings = qf_json_load(audit->directory, name, QF_MAX_COMPANION_BYTES, QF_JSON_FOREIGN, &err)))
        qq_audit_add(audit, QQ_PROBLEM, name, NULL, &err);
    else
        qq_audit_say(audit, QQ_REMARK, name, NULL, "%s since the conversion, and used as it is", how);
    json_decref(settings);
}

static void check_entry(qq_audit *audit, const char *name) {
    if (strcmp(name, QF_MANIFEST_NAME) == 0 || strcmp(name, QQ_EVAL_NAME) == 0) return;
    bool is_listed = qf_json_get(qf_json_get(audit->manifest, "files"), name);
    if (qq_is_edited(audit->directory, audit->manifest, name))
        check_edit(audit, name, is_listed ? "edited" : "added");
    else if (!is_listed)
        qq_audit_say(audit, QQ_REMARK, name, NULL, "added since the conversion, and not checked");
}

static void note_removals(qq_audit *audit) {
    json_t *listed = qf_json_get(audit->manifest, "files");
    for (void *at = json_object_iter(listed); at; at = json_object_iter_next(listed, at)) {
        const char *name = json_object_iter_key(at);
        if (qf_is_editable(name) && !qf_has_file(audit->directory, name))
            qq_audit_say(audit, QQ_REMARK, name, NULL, "removed since the conversion");
    }
}

void qq_check_users_files(qq_audit *audit) {
    note_removals(audit);
    struct dirent **entries;
    int count = scandir(audit->directory, &entries, qf_is_real_entry, versionsort);
    if (count < 0) {
        qq_audit_say(audit, QQ_UNCHECKED, NULL, NULL, "cannot list %s: %s", audit->directory,
                     strerror(errno));
        return;
    }
    for (int i = 0; i < count; i++) {
        check_entry(audit, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

bool qq_verify_files(const char *directory, size_t threads, qf_error *err) {
    qq_audit audit;
    if (qq_audit_begin(&audit, directory, threads)) qq_check_files(&audit);
    return qq_audit_end(&audit, err);
}

bool qq_verify_edits(const char *directory, qf_error *err) {
    qq_audit audit;
    if (qq_audit_begin(&audit, directory, 1)) qq_check_users_files(&audit);
    return qq_audit_end(&audit, err);
}
