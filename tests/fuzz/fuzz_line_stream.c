/* Lines are numbered in order, hold no line end, and keep to the limit. */
#include "formats/base/line_stream.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_BYTES = 40, BOM_BYTES = 3 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int file = memfd_create("lines", 0);
    if (file < 0 || write(file, data, size) != (ssize_t)size) abort();
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    qf_error err;
    qf_line_stream *stream = qf_line_stream_open(path, MAX_BYTES, &err);
    if (!stream) abort();
    qf_line line;
    for (size_t number = 1; qf_next_line(stream, number % 2, &line, &err) == QF_LINE_READ; number++)
        if (line.number != number || line.size > MAX_BYTES + 1 + BOM_BYTES || line.data[line.size] ||
            memchr(line.data, '\n', line.size) || memchr(line.data, '\r', line.size))
            abort();
    qf_line_stream_close(stream);
    close(file);
    return 0;
}
