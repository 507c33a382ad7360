/* A converted directory's files against the sizes and checksums in its manifest.
 *
 * The files are read, not mapped, so memory stays small and a bad disk gives an error, not a signal. A run
 * lends its mappings, which is faster, and checks the very bytes that it will use.
 * The work comes in pieces, for the caller to spread over its threads. */
#ifndef FORMATS_STORE_CHECKSUMS_H
#define FORMATS_STORE_CHECKSUMS_H

#include "formats/store/store.h"

typedef enum {
    QF_FILE_INTACT,
    QF_FILE_CHANGED,    /* the right size, but other bytes */
    QF_FILE_UNUSABLE,   /* missing or of the wrong size, so the model doesn't open */
    QF_FILE_UNREADABLE, /* it may be intact */
} qf_file_state;

typedef struct {
    const char *name;
    size_t size, crc32; /* as listed */
    size_t actual_size, first_piece, pieces;
    int error;             /* an errno, from looking for it */
    const uint8_t *mapped; /* NULL if it is to be read */
} qf_listed_file;

typedef uint32_t qf_crc32_fn(const void *data, size_t size);

typedef struct {
    const char *directory;
    qf_listed_file *files;
    size_t file_count;
    struct qf_piece *pieces;
    size_t piece_count;
    qf_crc32_fn *crc32_of_mapped;
} qf_checksums;

/* Checks the manifest's list and looks up the sizes. Borrows the directory's name and the manifest.
 * Release the result even if this fails. */
bool qf_checksums_begin(qf_checksums *sums, const char *directory, const json_t *manifest, qf_error *err);

/* Takes the files that a store of the same manifest has mapped from those mappings, through `crc32`. */
void qf_checksums_use_mappings(qf_checksums *sums, const qf_store *store, qf_crc32_fn *crc32);

/* Call this for every piece below piece_count, in any order and on any threads. `worker` is not used. */
void qf_checksum_piece(void *sums, size_t piece, size_t worker);

/* Once all pieces are done. Sets err, naming the file, unless it is intact. */
qf_file_state qf_checksums_judge(const qf_checksums *sums, size_t file, qf_error *err);

/* Accepts zeros. */
void qf_checksums_release(qf_checksums *sums);

/* The CRC-32 of two runs of bytes, one after the other. */
uint32_t qf_crc32_join(uint32_t first, uint32_t second, size_t second_bytes);

#endif
