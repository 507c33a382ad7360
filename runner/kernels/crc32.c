/* Debian's libdeflate multiplies 128 bits at a time, which on Zen 3 is half the speed of memory. */
#include "runner/kernels/crc32.h"

#include "formats/store/checksums.h"
#include "pack/vectorize.h"

#if defined(__x86_64__)
#include <immintrin.h>

enum { STREAMS = 2, VECTORS = 4, BLOCK_BYTES = VECTORS * sizeof(__m256i), PREFETCH_BYTES = 2048 };

/* x^(1024 + 32) and x^(1024 - 32) modulo the polynomial, with their 33 bits reversed. Multiplying the halves
 * of 16 bytes by them gives what those bytes amount to one block later. */
#define LOW_FACTOR 0x1e88ef372
#define HIGH_FACTOR 0x14a7fe880

/* Folds each of two streams of `length` bytes, in whole blocks, into one block with the same CRC. */
__attribute__((target("avx2,vpclmulqdq"))) static uint32_t crc32_of_streams(const uint8_t *data,
                                                                            size_t length) {
    const __m256i factors = _mm256_set_epi64x(HIGH_FACTOR, LOW_FACTOR, HIGH_FACTOR, LOW_FACTOR);
    __m256i sums[STREAMS][VECTORS];
    for (size_t s = 0; s < STREAMS; s++) {
        for (size_t v = 0; v < VECTORS; v++)
            sums[s][v] = _mm256_loadu_si256((const __m256i_u *)(data + s * length) + v);
        sums[s][0] ^= _mm256_set_epi64x(0, 0, 0, UINT32_MAX); /* a CRC starts from all ones */
    }
    for (size_t at = BLOCK_BYTES; at < length; at += BLOCK_BYTES) {
        size_t ahead = qf_min(PREFETCH_BYTES, length - at - BLOCK_BYTES);
        QF_UNROLL for (size_t i = 0; i < (size_t)STREAMS * VECTORS; i++) {
            const uint8_t *next = data + i / VECTORS * length + at + i % VECTORS * sizeof(__m256i);
            __m256i *sum = &sums[i / VECTORS][i % VECTORS];
            if (i % 2 == 0) __builtin_prefetch(next + ahead);
            *sum = _mm256_clmulepi64_epi128(*sum, factors, 0x00) ^
                   _mm256_clmulepi64_epi128(*sum, factors, 0x11) ^
                   _mm256_loadu_si256((const __m256i_u *)next);
        }
    }
    uint32_t crc32 = 0;
    for (size_t s = 0; s < STREAMS; s++)
        crc32 = qf_crc32_join(crc32, qf_crc32_extend(UINT32_MAX, sums[s], BLOCK_BYTES), length);
    return crc32;
}
#endif

uint32_t qr_crc32(const void *data, size_t size) {
#if defined(__x86_64__)
    size_t length = size / STREAMS / BLOCK_BYTES * BLOCK_BYTES, done = STREAMS * length;
    if (length && qf_vectors >= QF_AVX2 && __builtin_cpu_supports("vpclmulqdq"))
        return qf_crc32_extend(crc32_of_streams(data, length), (const uint8_t *)data + done, size - done);
#endif
    return qf_crc32(data, size);
}
