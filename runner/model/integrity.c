#include "runner/model/integrity.h"

#include "formats/store/checksums.h"
#include "formats/store/manifest.h"
#include "runner/kernels/crc32.h"
#include "runner/system/pool.h"

static qr_integrity judge_files(qf_checksums *sums, size_t threads, qf_error *err) {
    qr_pool *pool = qr_pool_new(threads, err);
    if (!pool) return QR_UNCHECKED;
    qr_pool_run(pool, sums->piece_count, qf_checksum_piece, sums);
    qr_pool_free(pool);
    for (size_t i = 0; i < sums->file_count; i++) {
        qf_file_state state =
            qf_is_editable(sums->files[i].name) ? QF_FILE_INTACT : qf_checksums_judge(sums, i, err);
        if (state != QF_FILE_INTACT) return state == QF_FILE_UNREADABLE ? QR_UNCHECKED : QR_DAMAGED;
    }
    return QR_INTACT;
}

qr_integrity qr_check_files(const char *directory, const json_t *manifest, const qf_store *store,
                            size_t threads, qf_error *err) {
    qf_checksums sums;
    qr_integrity found = QR_DAMAGED;
    if (qf_checksums_begin(&sums, directory, manifest, err)) {
        if (store) qf_checksums_use_mappings(&sums, store, qr_crc32);
        found = judge_files(&sums, threads, err);
    }
    qf_checksums_release(&sums);
    return found;
}
