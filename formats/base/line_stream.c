/* zlib's gzread waits for a full buffer, so a pipe that stays open needs inflate. */
#include "formats/base/line_stream.h"

#include "formats/base/array.h"
#include "formats/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { BUFFER_BYTES = 1 << 16, GZIP_FIRST_BYTE = 0x1F, GZIP_WINDOW = 16 + MAX_WBITS };

struct qf_line_stream {
    const char *name;
    int file;
    bool has_begun, is_gzip, is_in_member, follows_cr;
    z_stream input; /* what has been read and not yet used, even if it isn't gzip */
    const unsigned char *text, *text_end;
    char *line;
    size_t size, capacity, max_bytes, number;
    unsigned char raw[BUFFER_BYTES], inflated[BUFFER_BYTES];
};

qf_line_stream *qf_line_stream_open(const char *path, size_t max_bytes, qf_error *err) {
    qf_line_stream *s = qf_alloc(1, sizeof *s, err);
    if (!s) return NULL;
    s->name = path ? path : "standard input";
    s->max_bytes = max_bytes;
    s->file = path ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    bool ok = (s->file >= 0 || qf_fail(err, "%s: %s", s->name, strerror(errno))) &&
              (inflateInit2(&s->input, GZIP_WINDOW) == Z_OK || qf_fail(err, "out of memory"));
    if (ok) return s;
    qf_line_stream_close(s);
    return NULL;
}

void qf_line_stream_close(qf_line_stream *stream) {
    if (!stream) return;
    if (stream->file >= 0) close(stream->file);
    inflateEnd(&stream->input);
    free(stream->line);
    free(stream);
}

static qf_line_status fail(const qf_line_stream *s, const char *why, qf_error *err) {
    qf_set_error(err, "%s: %s", s->name, why);
    return QF_LINES_FAILED;
}

#define DAMAGED "damaged or cut-off gzip data"

static qf_line_status read_raw(qf_line_stream *s, bool waits, qf_error *err) {
    if (poll(&(struct pollfd){s->file, .events = POLLIN}, 1, waits ? -1 : 0) == 0) return QF_LINE_NOT_YET;
    ssize_t size = read(s->file, s->raw, sizeof s->raw);
    if (size < 0) return fail(s, strerror(errno), err);
    if (size == 0) return s->is_in_member ? fail(s, DAMAGED, err) : QF_LINES_ENDED;
    s->is_gzip |= !s->has_begun && s->raw[0] == GZIP_FIRST_BYTE;
    s->has_begun = true;
    s->input.next_in = s->raw;
    s->input.avail_in = (unsigned)size;
    return QF_LINE_READ;
}

static qf_line_status inflate_some(qf_line_stream *s, qf_error *err) {
    s->input.next_out = s->inflated;
    s->input.avail_out = sizeof s->inflated;
    int status = inflate(&s->input, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) return fail(s, "out of memory", err);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) return fail(s, DAMAGED, err);
    s->is_in_member = status != Z_STREAM_END;
    if (!s->is_in_member) inflateReset(&s->input);
    s->text = s->inflated;
    s->text_end = s->input.next_out;
    return QF_LINE_READ;
}

static qf_line_status read_text(qf_line_stream *s, bool waits, qf_error *err) {
    bool has_more = s->input.avail_in || (s->is_in_member && !s->input.avail_out);
    qf_line_status status = has_more ? QF_LINE_READ : read_raw(s, waits, err);
    if (status != QF_LINE_READ) return status;
    if (s->is_gzip) return inflate_some(s, err);
    s->text = s->raw;
    s->text_end = s->raw + s->input.avail_in;
    s->input.avail_in = 0;
    return QF_LINE_READ;
}

static qf_line_status give_line(qf_line_stream *s, qf_line *line) {
    size_t bom = s->number == 0 ? qf_bom_length(s->line, s->size) : 0;
    s->line[s->size] = '\0';
    *line = (qf_line){s->line + bom, s->size - bom, ++s->number};
    s->size = 0;
    return QF_LINE_READ;
}

qf_line_status qf_next_line(qf_line_stream *s, bool waits, qf_line *line, qf_error *err) {
    for (;;) {
        qf_line_status status = s->text != s->text_end ? QF_LINE_READ : read_text(s, waits, err);
        if (status != QF_LINE_READ) return status == QF_LINES_ENDED && s->size ? give_line(s, line) : status;
        if (!QF_RESERVE(s->line, s->capacity, s->size + (size_t)(s->text_end - s->text) + 1, err))
            return QF_LINES_FAILED;
        while (s->text != s->text_end) {
            char c = (char)*s->text++;
            bool ends_crlf = c == '\n' && s->follows_cr;
            s->follows_cr = c == '\r';
            if (ends_crlf) continue;
            if (c == '\n' || c == '\r') return give_line(s, line);
            if (s->size <= s->max_bytes + qf_bom_length(s->line, s->size)) s->line[s->size++] = c;
        }
    }
}
