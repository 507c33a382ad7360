#include "formats/store/gguf_signs.h"

#include <string.h>

bool qf_starts_like_gguf(const uint8_t *bytes, size_t size) {
    return size >= strlen(QF_GGUF_MAGIC) && memcmp(bytes, QF_GGUF_MAGIC, strlen(QF_GGUF_MAGIC)) == 0;
}

bool qf_is_gguf(const char *path) {
    qf_mapping file = {0};
    qf_error unreadable;
    bool is_gguf = qf_map_file(&file, path, &unreadable) && qf_starts_like_gguf(file.data, file.size);
    qf_unmap_file(&file);
    return is_gguf;
}

typedef struct {
    char text[sizeof(qf_error)];
} shell_word;

/* The first `length` bytes of a path, as one word that is not taken for an option. */
static shell_word quote(const char *path, size_t length) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+/";
    const char *mark = strspn(path, plain) < length ? "'" : "";
    shell_word word = {""};
    char *end = stpcpy(stpcpy(word.text, path[0] == '-' ? "./" : ""), mark);
    for (size_t i = 0; i < length && end < word.text + sizeof word.text - 8; i++)
        end = path[i] == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, path + i, 1);
    stpcpy(end, mark);
    return word;
}

bool qf_refuse_gguf(const char *path, qf_error *err) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    size_t stem = dot && dot > name ? (size_t)(dot - name) : strlen(name);
    return qf_fail(err, "a GGUF file must be converted first: qquant convert %s -o %s-qq",
                   quote(path, strlen(path)).text, quote(name, stem).text);
}
