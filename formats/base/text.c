#include "formats/base/text.h"

#include "formats/base/array.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>
#include <zlib.h>

size_t qf_bom_length(const void *bytes, size_t size) {
    return size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
}

bool qf_ends_with(const char *text, const char *ending) {
    size_t length = strlen(text), own = strlen(ending);
    return own <= length && strcmp(text + length - own, ending) == 0;
}

bool qf_matches_any(const char *name, const char *globs) {
    for (size_t length; (length = strcspn(globs, " ")); globs += length + strspn(globs + length, " ")) {
        char glob[64];
        snprintf(glob, sizeof glob, "%.*s", (int)length, globs);
        if (fnmatch(glob, name, 0) == 0) return true;
    }
    return false;
}

bool qf_check_utf8(const char *bytes, size_t size, qf_error *err) {
    size_t line = 1;
    for (size_t at = 0; at < size;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)bytes + at, (utf8proc_ssize_t)(size - at), &character);
        if (length <= 0 || character == 0)
            return qf_fail(err, "line %zu is not UTF-8 text (byte 0x%02X); save it as UTF-8", line,
                           (unsigned char)bytes[at]);
        line += character == '\n';
        at += (size_t)length;
    }
    return true;
}

static bool read_to_end(qf_text *text, gzFile file, size_t max_bytes, qf_error *err) {
    enum { LEAST_READ = 1 << 16 };
    for (size_t capacity = 0; !gzeof(file);) {
        if (!QF_RESERVE(text->data, capacity, text->size + LEAST_READ, err)) return false;
        size_t end = capacity - 1; /* the last byte is for the NUL */
        if (end > max_bytes) end = max_bytes + 1;
        text->size += gzfread(text->data + text->size, 1, end - text->size, file);
        int status;
        gzerror(file, &status);
        if (status != Z_OK)
            return qf_fail(err, "%s", status == Z_ERRNO ? strerror(errno) : "damaged or cut-off gzip data");
        if (text->size > max_bytes) return qf_fail(err, "longer than the limit of %zu bytes", max_bytes);
    }
    return true;
}

static void unify_line_ends(qf_text *text) {
    size_t kept = 0;
    int line_end = memchr(text->data, '\n', text->size) ? '\n' : '\r';
    for (size_t at = qf_bom_length(text->data, text->size); at < text->size; at++) {
        bool ends_line = text->data[at] == '\r' && at + 1 < text->size && text->data[at + 1] == '\n';
        if (!ends_line) text->data[kept++] = (char)(text->data[at] == line_end ? '\n' : text->data[at]);
    }
    text->size = kept;
    text->data[kept] = '\0';
}

bool qf_read_text(qf_text *text, const char *path, size_t max_bytes, qf_error *err) {
    const char *name = path ? path : "standard input";
    *text = (qf_text){0};
    gzFile file = path ? gzopen(path, "rbe") : gzdopen(dup(STDIN_FILENO), "rb");
    if (!file) return qf_fail(err, "%s: %s", name, strerror(errno));
    bool ok =
        read_to_end(text, file, max_bytes, err) && text->data && qf_check_utf8(text->data, text->size, err);
    gzclose(file);
    if (ok) {
        unify_line_ends(text);
        return true;
    }
    free(text->data);
    *text = (qf_text){0};
    return qf_fail_in(err, "%s", name);
}
