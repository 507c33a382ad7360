/* Knowing an export or a page for ours, and unchanged, by a checksum inside it. A mere marker would outlive
 * the work of any program that copies settings along. */
#ifndef QUANTIZE_BASE_STAMP_H
#define QUANTIZE_BASE_STAMP_H

#include "formats/base/file.h"

/* Writers put this text near the start. Its digits become the CRC-32 of the file as it was with zeros. */
#define QQ_STAMP_MARK "qquant-crc32:"
#define QQ_BLANK_STAMP QQ_STAMP_MARK "00000000"

void qq_stamp_text(char *text, size_t size);

/* Stamps a finished file, and syncs it. Its checksum goes on from `seed`, which may stand for other files. */
bool qq_stamp_file(const char *path, uint32_t seed, qf_error *err);

bool qq_is_stamped(const char *path, uint32_t seed);

#endif
