#include "pack/vectorize.h"

qf_vector_level qf_vectors;

#if defined(__x86_64__)
__attribute__((constructor)) static void ask_cpu(void) {
    __builtin_cpu_init();
#if !defined(__clang__) && __GNUC__ >= 12
    qf_vectors = __builtin_cpu_supports("x86-64-v4")   ? QF_AVX512
                 : __builtin_cpu_supports("x86-64-v3") ? QF_AVX2
                                                       : QF_BASELINE;
#else
    qf_vectors = __builtin_cpu_supports("avx2") ? QF_AVX2 : QF_BASELINE;
#endif
}
#endif

void qf_limit_vectors(qf_vector_level most) {
    if (most < qf_vectors) qf_vectors = most;
}
