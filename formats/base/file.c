#include "formats/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool qf_path_format(qf_path *path, qf_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    if (length >= 0 && (size_t)length < sizeof path->text) return true;
    return qf_fail(err, "%.200s...: the path is longer than %d bytes", path->text, PATH_MAX - 1);
}

bool qf_path_join(qf_path *path, const char *directory, const char *name, qf_error *err) {
    size_t length = strlen(directory);
    const char *separator = length && directory[length - 1] == '/' ? "" : "/";
    return qf_path_format(path, err, "%s%s%s", directory, separator, name);
}

bool qf_path_directory(qf_path *directory, const char *path, qf_error *err) {
    int length = (int)(basename(path) - path);
    return qf_path_format(directory, err, "%.*s", length > 1 ? length - 1 : 1, length ? path : ".");
}

bool qf_is_directory(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool qf_has_file(const char *directory, const char *name) {
    qf_path path;
    qf_error ignored;
    struct stat status;
    return qf_path_join(&path, directory, name, &ignored) && stat(path.text, &status) == 0 &&
           S_ISREG(status.st_mode);
}

bool qf_is_inner_name(const char *name) {
    if (name[0] == '/' || name[0] == '\0') return false;
    for (const char *part = name; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0) return false;
        part += length;
    }
    return true;
}

static bool map_descriptor(qf_mapping *mapping, int fd, const char *path, qf_error *err) {
    struct stat status;
    if (fstat(fd, &status)) return qf_fail(err, "%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode)) return qf_fail(err, "%s: not a regular file", path);
    size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) : "";
    if (data == MAP_FAILED) return qf_fail(err, "%s: cannot map %zu bytes: %s", path, size, strerror(errno));
    *mapping = (qf_mapping){data, size};
    return true;
}

static bool is_lfs_pointer(const qf_mapping *mapping) {
    static const char start[] = "version https://git-lfs";
    return mapping->size >= sizeof start && memcmp(mapping->data, start, sizeof start - 1) == 0;
}

bool qf_map_file(qf_mapping *mapping, const char *path, qf_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not block the open */
    if (fd < 0) return qf_fail(err, "%s: %s", path, strerror(errno));
    bool mapped = map_descriptor(mapping, fd, path, err);
    close(fd);
    if (!mapped || !is_lfs_pointer(mapping)) return mapped;
    qf_unmap_file(mapping);
    return qf_fail(err, "%s is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository",
                   path);
}

bool qf_map_in(qf_mapping *mapping, const char *directory, const char *name, qf_error *err) {
    qf_path path;
    return qf_path_join(&path, directory, name, err) && qf_map_file(mapping, path.text, err);
}

/* Shared memory, unlike private, keeps its contents when its pages are released. */
bool qf_map_copy(qf_mapping *mapping, const void *data, size_t size, qf_error *err) {
    *mapping = (qf_mapping){(const uint8_t *)"", 0};
    if (!size) return true;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return qf_fail(err, "out of memory");
    *mapping = (qf_mapping){memcpy(copy, data, size), size};
    return true;
}

void qf_unmap_file(qf_mapping *mapping) {
    if (mapping->size) munmap((void *)mapping->data, mapping->size);
    *mapping = (qf_mapping){0};
}

void qf_release_pages(const void *data, size_t size) {
    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    if (size) madvise((uint8_t *)data - into_page, size + into_page, MADV_DONTNEED);
}

void qf_prefer_huge_pages(const qf_mapping *mapping) {
    if (mapping->size) madvise((void *)mapping->data, mapping->size, MADV_HUGEPAGE);
}

uint32_t qf_crc32_extend(uint32_t crc, const void *data, size_t size) {
    return size ? libdeflate_crc32(crc, data, size) : crc;
}

uint32_t qf_crc32(const void *data, size_t size) {
    return qf_crc32_extend(0, data, size);
}

uint32_t qf_crc32_of_mapping(uint32_t crc, const qf_mapping *file) {
    enum { PIECE = 8 << 20 };
    for (size_t at = 0; at < file->size; at += PIECE) {
        size_t size = file->size - at < PIECE ? file->size - at : PIECE;
        crc = qf_crc32_extend(crc, file->data + at, size);
        qf_release_pages(file->data + at, size);
    }
    return crc;
}
