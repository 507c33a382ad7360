/* New files, with every write, sync and close checked. */
#ifndef FORMATS_BASE_WRITE_H
#define FORMATS_BASE_WRITE_H

#include "formats/base/file.h"

typedef struct {
    bool is_open;
    size_t size;
    int descriptor;
    qf_path path;
} qf_writer;

/* Creates directory/name, which must not exist, as `size` zero bytes that are no more readable than the
 * directory. Close it even if this fails. */
bool qf_writer_open(qf_writer *writer, const char *directory, const char *name, size_t size, qf_error *err);

/* Several threads may write at once. Writing in roughly rising order lets the disk keep up. */
bool qf_writer_put(const qf_writer *writer, size_t offset, const void *data, size_t size, qf_error *err);

/* Waits until the bytes are on disk, and closes the file. */
bool qf_writer_finish(qf_writer *writer, qf_error *err);

/* Closes without syncing. Accepts a zeroed or finished writer. */
void qf_writer_close(qf_writer *writer);

/* Creates, writes and syncs a whole file. */
bool qf_write_file(const char *directory, const char *name, const void *data, size_t size, qf_error *err);

#endif
