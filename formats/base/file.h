/* Paths and read-only file mappings. */
#ifndef FORMATS_BASE_FILE_H
#define FORMATS_BASE_FILE_H

#include "formats/base/error.h"

#include <limits.h>
#include <stdint.h>

typedef struct {
    char text[PATH_MAX];
} qf_path;

/* Fails only when the result is too long. */
bool qf_path_format(qf_path *path, qf_error *err, const char *format, ...) QF_PRINTF(3, 4);
bool qf_path_join(qf_path *path, const char *directory, const char *name, qf_error *err);

/* The directory that a file's path is in. */
bool qf_path_directory(qf_path *directory, const char *path, qf_error *err);

/* These follow symbolic links. */
bool qf_is_directory(const char *path);
bool qf_has_file(const char *directory, const char *name);

/* Whether a name taken from a file stays inside the directory it is joined to. */
bool qf_is_inner_name(const char *name);

typedef struct {
    const uint8_t *data; /* not NULL once mapped, even for an empty file */
    size_t size;
} qf_mapping;

/* Maps a regular file. A Git LFS pointer is refused with a message that says what it is. */
bool qf_map_file(qf_mapping *mapping, const char *path, qf_error *err);
bool qf_map_in(qf_mapping *mapping, const char *directory, const char *name, qf_error *err);

/* A mapping that holds a copy of the bytes, and behaves as a file's does. */
bool qf_map_copy(qf_mapping *mapping, const void *data, size_t size, qf_error *err);

/* Accepts a zeroed mapping. */
void qf_unmap_file(qf_mapping *mapping);

/* Drops a span from resident memory; it stays readable. The span must lie in a qf_mapping. */
void qf_release_pages(const void *data, size_t size);

/* Asks for the file to be read into huge pages, which stream some 7% faster. Only a hint. */
void qf_prefer_huge_pages(const qf_mapping *mapping);

/* zlib's CRC-32. The second goes on from the CRC of the bytes before. */
uint32_t qf_crc32(const void *data, size_t size);
uint32_t qf_crc32_extend(uint32_t crc, const void *data, size_t size);

/* Goes on over a whole file, and keeps little of it resident. */
uint32_t qf_crc32_of_mapping(uint32_t crc, const qf_mapping *file);

#endif
