#include "quantize/base/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DIGITS = 8, SEARCHED_BYTES = 16 << 20 };

typedef struct {
    char text[DIGITS + 1];
} digits;

static digits spell(uint32_t crc) {
    digits spelled;
    snprintf(spelled.text, sizeof spelled.text, "%08x", crc);
    return spelled;
}

/* The offset of the digits of the first stamp that starts with `start`, or 0. */
static size_t find_digits(const void *data, size_t size, const char *start) {
    const char *mark = memmem(data, size < SEARCHED_BYTES ? size : SEARCHED_BYTES, start, strlen(start));
    size_t offset = mark ? (size_t)(mark - (const char *)data) + strlen(QQ_STAMP_MARK) : 0;
    return offset + DIGITS <= size ? offset : 0;
}

void qq_stamp_text(char *text, size_t size) {
    size_t offset = find_digits(text, size, QQ_BLANK_STAMP);
    if (offset) memcpy(text + offset, spell(qf_crc32(text, size)).text, DIGITS);
}

bool qq_stamp_file(const char *path, uint32_t seed, qf_error *err) {
    qf_mapping file;
    if (!qf_map_file(&file, path, err)) return false;
    size_t offset = find_digits(file.data, file.size, QQ_BLANK_STAMP);
    digits crc = spell(qf_crc32_of_mapping(seed, &file));
    qf_unmap_file(&file);
    if (!offset) return qf_fail(err, "%s has no place for its checksum", path);
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    bool ok = descriptor >= 0 && pwrite(descriptor, crc.text, DIGITS, (off_t)offset) == DIGITS &&
              fsync(descriptor) == 0;
    if (descriptor >= 0 && close(descriptor)) ok = false;
    return ok || qf_fail(err, "cannot write %s: %s", path, strerror(errno));
}

bool qq_is_stamped(const char *path, uint32_t seed) {
    qf_mapping file;
    qf_error unreadable;
    if (!qf_map_file(&file, path, &unreadable)) return false;
    size_t offset = find_digits(file.data, file.size, QQ_STAMP_MARK);
    bool matches = false;
    if (offset) {
        const qf_mapping rest = {file.data + offset + DIGITS, file.size - offset - DIGITS};
        uint32_t crc = qf_crc32_extend(qf_crc32_extend(seed, file.data, offset), spell(0).text, DIGITS);
        matches = memcmp(file.data + offset, spell(qf_crc32_of_mapping(crc, &rest)).text, DIGITS) == 0;
    }
    qf_unmap_file(&file);
    return matches;
}
