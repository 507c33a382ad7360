#include "runner/kernels/levels.h"

#include "runner/kernels/kernels.h"

#include <stdio.h>
#include <strings.h>

static bool always(void) {
    return true;
}

#if defined(__x86_64__)
#include <cpuid.h>

/* __builtin_cpu_supports also checks that the operating system saves the registers. */
static bool has_avx2(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

static bool has_avx512(void) {
#ifdef QR_EMULATE_AVX512
    return true;
#else
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq");
#endif
}

static bool has_vnni(void) {
#ifdef QR_EMULATE_VNNI
    return has_avx512();
#else
    return has_avx512() && __builtin_cpu_supports("avx512vnni");
#endif
}
#elif defined(__aarch64__)
#include <sys/auxv.h>

static bool has_dot_product(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}
#endif

const qr_level qr_levels[] = {
    {"scalar", always, &qr_kernels_scalar, QF_BASELINE, qr_read_memory_scalar},
#if defined(__x86_64__)
    {"avx2", has_avx2, &qr_kernels_avx2, QF_AVX2, qr_read_memory_avx2},
    {"avx512", has_avx512, &qr_kernels_avx512, QF_AVX512, qr_read_memory_avx512},
    {"avx512-vnni", has_vnni, &qr_kernels_vnni, QF_AVX512, qr_read_memory_vnni},
#elif defined(__aarch64__)
    {"neon", has_dot_product, &qr_kernels_neon, QF_BASELINE, qr_read_memory_neon},
#endif
};
const size_t qr_level_count = QF_COUNT(qr_levels);

const qr_level *qr_find_level(const char *name, qf_error *err) {
    bool wants_best = !name || strcasecmp(name, "auto") == 0;
    const qr_level *found = NULL;
    char usable[128] = "";
    size_t used = 0;
    for (const qr_level *level = qr_levels; level < qr_levels + qr_level_count; level++) {
        if (!level->is_usable()) continue;
        if (wants_best || strcasecmp(name, level->name) == 0) found = level;
        used += (size_t)snprintf(usable + used, sizeof usable - used, ", %s", level->name);
    }
    if (!found)
        qf_set_error(err, "\"%s\" is not an instruction set that this CPU can run; choose from auto%s",
                     name ? name : "", usable);
    return found;
}
