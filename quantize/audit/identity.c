/* A checkpoint against the checksums that a manifest records of its source. */
#include "quantize/audit/identity.h"

#include "formats/store/checksums.h"
#include "formats/store/manifest.h"
#include "quantize/plan/roles.h"
#include "quantize/source/provenance.h"
#include "runner/system/pool.h"

#include <stdlib.h>

enum { PIECE_BYTES = 256 << 10, ROUND_PIECES = 128, ROUND_BYTES = PIECE_BYTES * ROUND_PIECES };

typedef struct {
    qf_mapping bytes;
    uint32_t crcs[ROUND_PIECES];
} crc_round;

static size_t piece_size(const crc_round *round, size_t piece) {
    return qf_min(PIECE_BYTES, round->bytes.size - piece * PIECE_BYTES);
}

static void sum_piece(void *context, size_t piece, size_t worker) {
    (void)worker;
    crc_round *round = context;
    round->crcs[piece] = qf_crc32(round->bytes.data + piece * PIECE_BYTES, piece_size(round, piece));
}

static uint32_t tensor_crc(qr_pool *pool, const qq_source *source, const qf_entry *entry) {
    uint32_t crc = 0;
    for (size_t at = 0; at < entry->bytes; at += ROUND_BYTES) {
        crc_round round = {
            .bytes = {entry->tensor.part[QF_PART_VALUES] + at, qf_min(ROUND_BYTES, entry->bytes - at)}};
        size_t pieces = qf_ceil_div(round.bytes.size, PIECE_BYTES);
        qr_pool_run(pool, pieces, sum_piece, &round);
        for (size_t i = 0; i < pieces; i++) crc = qf_crc32_join(crc, round.crcs[i], piece_size(&round, i));
        qq_source_release_entry(source, entry);
    }
    return crc;
}

static void differs(qq_audit *audit, const qq_source *source, const char *tensor, const char *file,
                    const char *how) {
    qf_error what;
    qf_set_error(&what, "%s is not the source of %s: %s%s %s", source->store.directory.text, audit->directory,
                 tensor ? "tensor " : "", tensor ? tensor : file, how);
    qq_audit_add(audit, QQ_PROBLEM, file, tensor, &what);
}

/* The tensors that a conversion stores, and the scales that it folds into them, are recorded. */
static void compare_tensors(qq_audit *audit, const qq_source *source, const qq_item *items, qr_pool *pool) {
    json_t *recorded = qf_json_get(qf_json_get(audit->manifest, "source"), "tensor_crc32"), *crc;
    for (size_t i = 0; i < source->store.entry_count; i++) {
        const qf_entry *entry = &source->store.entries[i];
        crc = json_object_get(recorded, entry->name);
        if (!crc && items[i].entry)
            differs(audit, source, entry->name, NULL, "was not converted");
        else if (crc && json_integer_value(crc) != tensor_crc(pool, source, entry))
            differs(audit, source, entry->name, NULL, "has other values");
    }
    const char *name;
    json_object_foreach (recorded, name, crc) {
        if (!qf_store_find(&source->store, name)) differs(audit, source, name, NULL, "is missing from it");
    }
}

/* What --tokenizer brought says nothing of the source. */
static bool was_adopted(const qq_audit *audit, const char *name) {
    return audit->skips_given_tokenizer && qf_is_adoptable(name) &&
           qf_json_get(qf_json_get(audit->manifest, "source"), "other_tokenizer");
}

/* A conversion may hold files that this version leaves behind, and the source has not lost those. */
static bool was_lost(const qq_source *source, const char *name) {
    return qq_is_companion_name(name) && !qq_find_companion(&source->companions, name) &&
           (source->store.kind == QF_STORE_GGUF || !qf_has_file(source->store.directory.text, name));
}

static void compare_companions(qq_audit *audit, const qq_source *source) {
    json_t *listed = qf_json_get(audit->manifest, "files"), *record;
    for (size_t i = 0; i < source->companions.count; i++) {
        const qq_companion *file = &source->companions.files[i];
        if (was_adopted(audit, file->name)) continue;
        record = json_object_get(listed, file->name);
        if (!record)
            differs(audit, source, NULL, file->name, "was not carried over");
        else if (!qq_companion_is_recorded(file, record))
            differs(audit, source, NULL, file->name, "has other contents");
    }
    const char *name;
    json_object_foreach (listed, name, record) {
        if (was_lost(source, name) && !was_adopted(audit, name))
            differs(audit, source, NULL, name, "is missing from it");
    }
}

bool qq_check_identity(qq_audit *audit, const qq_source *source) {
    size_t before = qq_audit_count(audit, QQ_PROBLEM);
    qf_error err;
    qq_item *items = qf_alloc(source->store.entry_count, sizeof *items, &err);
    qr_pool *pool = items ? qr_pool_new(audit->threads, &err) : NULL;
    if (!pool) {
        free(items);
        return qq_audit_give_up(audit, &err);
    }
    qq_assign_roles(items, source);
    compare_tensors(audit, source, items, pool);
    qr_pool_free(pool);
    free(items);
    bool same_tensors = qq_audit_count(audit, QQ_PROBLEM) == before;
    compare_companions(audit, source);
    return same_tensors;
}

bool qq_check_adapter(qq_audit *audit, const qq_source *source) {
    qf_error difference;
    if (qq_check_same_adapter(&source->store, audit->manifest, &difference)) return true;
    qq_audit_say(audit, QQ_PROBLEM, NULL, NULL, "%s: %s", audit->directory, difference.text);
    return false;
}

bool qq_is_same_source(const qq_source *source, const char *directory, size_t threads, qf_error *err) {
    qq_audit audit;
    if (qq_audit_begin(&audit, directory, threads) && qq_check_adapter(&audit, source))
        qq_check_identity(&audit, source);
    return qq_audit_end(&audit, err);
}

bool qq_has_source_tensors(const qq_source *source, const char *directory, size_t threads) {
    qq_audit audit;
    qf_error difference;
    bool same = qq_audit_begin(&audit, directory, threads) && qq_check_identity(&audit, source);
    qq_audit_end(&audit, &difference);
    return same;
}
