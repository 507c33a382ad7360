#include "formats/store/checksums.h"

#include "formats/store/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { PIECE_BYTES = 8 << 20, READ_BYTES = 64 << 10 };

#define REMEDY "copy or convert the model again"

struct qf_piece {
    const qf_listed_file *file;
    size_t offset, size;
    uint32_t crc32;
    int error;
};

uint32_t qf_crc32_join(uint32_t first, uint32_t second, size_t second_bytes) {
    return (uint32_t)crc32_combine(first, second, (z_off_t)second_bytes);
}

static bool list_file(qf_checksums *sums, const char *name, const json_t *record, qf_error *err) {
    qf_listed_file *file = &sums->files[sums->file_count++];
    qf_path path;
    struct stat status;
    file->name = name;
    if (!qf_manifest_read_file(sums->directory, name, record, &file->size, &file->crc32, err) ||
        !qf_path_join(&path, sums->directory, name, err))
        return false;
    if (stat(path.text, &status))
        file->error = errno;
    else if (!S_ISREG(status.st_mode))
        file->error = ENOENT;
    else
        file->actual_size = (size_t)status.st_size;
    file->first_piece = sums->piece_count;
    if (file->actual_size == file->size) file->pieces = qf_ceil_div(file->size, PIECE_BYTES);
    sums->piece_count += file->pieces;
    return true;
}

bool qf_checksums_begin(qf_checksums *sums, const char *directory, const json_t *manifest, qf_error *err) {
    json_t *listed = json_object_get(manifest, "files"), *record;
    const char *name;
    *sums = (qf_checksums){.directory = directory};
    sums->files = qf_alloc(json_object_size(listed), sizeof *sums->files, err);
    if (!sums->files) return false;
    json_object_foreach (listed, name, record) {
        if (!list_file(sums, name, record, err)) return false;
    }
    sums->pieces = qf_alloc(sums->piece_count, sizeof *sums->pieces, err);
    if (!sums->pieces) return false;
    for (const qf_listed_file *file = sums->files; file < sums->files + sums->file_count; file++)
        for (size_t i = 0, offset = 0; i < file->pieces; i++, offset += PIECE_BYTES)
            sums->pieces[file->first_piece + i] = (struct qf_piece){
                .file = file, .offset = offset, .size = qf_min(PIECE_BYTES, file->size - offset)};
    return true;
}

void qf_checksums_use_mappings(qf_checksums *sums, const qf_store *store, qf_crc32_fn *crc32) {
    sums->crc32_of_mapped = crc32;
    for (qf_listed_file *file = sums->files; file < sums->files + sums->file_count; file++)
        for (const qf_store_file *own = store->files; own < store->files + store->file_count; own++)
            if (own->mapping.size == file->size && strcmp(own->name, file->name) == 0)
                file->mapped = own->mapping.data;
}

/* Returns 0 or an errno. */
static int read_piece(struct qf_piece *piece, int descriptor) {
    uint8_t buffer[READ_BYTES];
    for (size_t done = 0; done < piece->size;) {
        ssize_t got = pread(descriptor, buffer, qf_min(sizeof buffer, piece->size - done),
                            (off_t)(piece->offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) return got ? errno : ENODATA;
        piece->crc32 = qf_crc32_extend(piece->crc32, buffer, (size_t)got);
        done += (size_t)got;
    }
    return 0;
}

void qf_checksum_piece(void *sums, size_t piece, size_t worker) {
    (void)worker;
    const qf_checksums *all = sums;
    struct qf_piece *mine = &all->pieces[piece];
    if (mine->file->mapped) {
        mine->crc32 = all->crc32_of_mapped(mine->file->mapped + mine->offset, mine->size);
        return;
    }
    qf_path path;
    qf_error already_checked;
    qf_path_join(&path, all->directory, mine->file->name, &already_checked);
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    mine->error = descriptor < 0 ? errno : read_piece(mine, descriptor);
    if (descriptor >= 0) close(descriptor);
}

static qf_file_state judge(const qf_checksums *sums, const qf_listed_file *file, qf_error *err) {
    uint32_t crc32 = 0;
    int error = file->error;
    for (size_t i = 0; i < file->pieces && !error; i++) {
        const struct qf_piece *piece = &sums->pieces[file->first_piece + i];
        crc32 = qf_crc32_join(crc32, piece->crc32, piece->size);
        error = piece->error;
    }
    if (error == ENOENT) {
        qf_set_error(err, "the file is missing; " REMEDY);
        return QF_FILE_UNUSABLE;
    }
    if (error) {
        qf_set_error(err, "cannot read it: %s", strerror(error));
        return QF_FILE_UNREADABLE;
    }
    if (file->actual_size != file->size) {
        qf_set_error(err, "expected %zu bytes, but it has %zu: it was cut off or edited; " REMEDY, file->size,
                     file->actual_size);
        return QF_FILE_UNUSABLE;
    }
    if (crc32 == file->crc32) return QF_FILE_INTACT;
    qf_set_error(err, "its checksum is %08x, not the manifest's %08zx: it was damaged or edited; " REMEDY,
                 crc32, file->crc32);
    return QF_FILE_CHANGED;
}

qf_file_state qf_checksums_judge(const qf_checksums *sums, size_t file, qf_error *err) {
    qf_file_state state = judge(sums, &sums->files[file], err);
    qf_path path;
    if (state != QF_FILE_INTACT && qf_path_join(&path, sums->directory, sums->files[file].name, err))
        qf_add_context(err, "%s", path.text);
    return state;
}

void qf_checksums_release(qf_checksums *sums) {
    free(sums->files);
    free(sums->pieces);
    *sums = (qf_checksums){0};
}
