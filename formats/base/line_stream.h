/* Lines of a file or a pipe, as they arrive. It may be gzipped and start with a BOM. A line ends in LF, CRLF
 * or CR. */
#ifndef FORMATS_BASE_LINE_STREAM_H
#define FORMATS_BASE_LINE_STREAM_H

#include "formats/base/error.h"

typedef struct qf_line_stream qf_line_stream;

/* A NULL path is standard input. Of a line that is longer than `max_bytes`, one byte more than that is given.
 */
qf_line_stream *qf_line_stream_open(const char *path, size_t max_bytes, qf_error *err);
void qf_line_stream_close(qf_line_stream *stream);

typedef struct {
    const char *data; /* until the next call; a NUL follows it */
    size_t size, number;
} qf_line;

typedef enum { QF_LINE_READ, QF_LINE_NOT_YET, QF_LINES_ENDED, QF_LINES_FAILED } qf_line_status;

/* Unless it `waits`, this never blocks. */
qf_line_status qf_next_line(qf_line_stream *stream, bool waits, qf_line *line, qf_error *err);

#endif
