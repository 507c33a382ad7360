#include "formats/base/write.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WRITEBACK_WINDOW = 8 << 20 };

static bool fail_to_write(const qf_writer *writer, qf_error *err) {
    return qf_fail(err, "cannot write %s: %s", writer->path.text, strerror(errno));
}

/* A file that is moved or copied out of a closed directory stays closed. */
static mode_t mode_in(const char *directory) {
    struct stat status;
    return S_IRUSR | S_IWUSR | (stat(directory, &status) ? 0 : status.st_mode & DEFFILEMODE);
}

bool qf_writer_open(qf_writer *writer, const char *directory, const char *name, size_t size, qf_error *err) {
    writer->is_open = false;
    writer->size = size;
    if (!qf_path_join(&writer->path, directory, name, err)) return false;
    writer->descriptor = open(writer->path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_in(directory));
    writer->is_open = writer->descriptor >= 0;
    if (!writer->is_open || ftruncate(writer->descriptor, (off_t)size)) return fail_to_write(writer, err);
    return true;
}

/* A write that enters a new window sends an earlier one to the disk, so that the final sync is short.
 * The window between them is left alone, since other threads may still be filling it. This is only a
 * hint: an error comes back from the sync. */
static void start_writeback(const qf_writer *writer, size_t start, size_t end) {
    for (size_t window = start / WRITEBACK_WINDOW; window < end / WRITEBACK_WINDOW; window++) {
        if (window == 0) continue;
        off_t offset = (off_t)((window - 1) * WRITEBACK_WINDOW);
        sync_file_range(writer->descriptor, offset, WRITEBACK_WINDOW, SYNC_FILE_RANGE_WRITE);
    }
}

bool qf_writer_put(const qf_writer *writer, size_t offset, const void *data, size_t size, qf_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(writer->descriptor, (const uint8_t *)data + done, size - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR) return fail_to_write(writer, err);
        if (written > 0) done += (size_t)written;
    }
    start_writeback(writer, offset, offset + size);
    return true;
}

bool qf_writer_finish(qf_writer *writer, qf_error *err) {
    if (fsync(writer->descriptor)) return fail_to_write(writer, err);
    /* These writes left small pages in the cache. Without them, a reader can ask for huge ones. */
    if (writer->size > WRITEBACK_WINDOW) posix_fadvise(writer->descriptor, 0, 0, POSIX_FADV_DONTNEED);
    writer->is_open = false;
    return close(writer->descriptor) == 0 || fail_to_write(writer, err);
}

void qf_writer_close(qf_writer *writer) {
    if (writer->is_open) close(writer->descriptor);
    writer->is_open = false;
}

bool qf_write_file(const char *directory, const char *name, const void *data, size_t size, qf_error *err) {
    qf_writer writer;
    bool ok = qf_writer_open(&writer, directory, name, size, err) &&
              qf_writer_put(&writer, 0, data, size, err) && qf_writer_finish(&writer, err);
    qf_writer_close(&writer);
    return ok;
}
