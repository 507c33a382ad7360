/* zlib's CRC-32 of a long run of bytes, at about the speed of memory. */
#ifndef RUNNER_KERNELS_CRC32_H
#define RUNNER_KERNELS_CRC32_H

#include <stddef.h>
#include <stdint.h>

uint32_t qr_crc32(const void *data, size_t size);

#endif
