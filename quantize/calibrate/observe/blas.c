#include "quantize/calibrate/observe/blas.h"

#include "pack/vectorize.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* OpenBLAS's buffer with room for its padding, and the most buffers that Debian's build holds. */
#if defined(__aarch64__)
enum { BUFFER_BYTES = 33 << 20 };
#else
enum { BUFFER_BYTES = 129 << 20 };
#endif
enum { MOST_BUFFERS = 128 };

qq_blas_functions qq_blas;

static void (*set_threads)(int count);
static void *(*take_buffer)(int position);
static void (*return_buffer)(void *buffer);

/* OpenBLAS comes first, so that LAPACKE calls its routines. Neither is ever unloaded. */
static bool open_libraries(qf_error *err) {
    if (setenv("OPENBLAS_NUM_THREADS", "1", true) || setenv("OMP_NUM_THREADS", "1", true))
        return qf_fail(err, "out of memory");
    return (dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_GLOBAL) &&
            dlopen("liblapacke.so.3", RTLD_LAZY | RTLD_GLOBAL)) ||
           qf_fail(err, "calibration needs OpenBLAS and LAPACKE, and the memory to load them: %s", dlerror());
}

static bool find_functions(qf_error *err) {
    static const struct {
        const char *name;
        void *pointer;
    } functions[] = {
        {"cblas_saxpy", &qq_blas.saxpy},
        {"cblas_sgemm", &qq_blas.sgemm},
        {"cblas_simatcopy", &qq_blas.simatcopy},
        {"cblas_snrm2", &qq_blas.snrm2},
        {"cblas_somatcopy", &qq_blas.somatcopy},
        {"cblas_sscal", &qq_blas.sscal},
        {"cblas_strmm", &qq_blas.strmm},
        {"cblas_strsm", &qq_blas.strsm},
        {"LAPACKE_sgeqrf", &qq_blas.sgeqrf},
        {"LAPACKE_slarnv", &qq_blas.slarnv},
        {"LAPACKE_sorgqr", &qq_blas.sorgqr},
        {"LAPACKE_spotrf_work", &qq_blas.spotrf_work},
        {"openblas_set_num_threads", &set_threads},
        {"blas_memory_alloc", &take_buffer},
        {"blas_memory_free", &return_buffer},
    };
    for (size_t i = 0; i < QF_COUNT(functions); i++) {
        void *found = dlsym(RTLD_DEFAULT, functions[i].name);
        if (!found) return qf_fail(err, "calibration needs %s, which this OpenBLAS lacks", functions[i].name);
        memcpy(functions[i].pointer, &found, sizeof found);
    }
    return true;
}

static bool has_room_for_buffer(void) {
    void *trial = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, BUFFER_BYTES) == 0;
}

/* A buffer that is returned stays mapped for the next caller. */
static bool map_buffers(size_t wanted, qf_error *err) {
    static size_t mapped;
    void *buffers[MOST_BUFFERS];
    size_t count = 0;
    while (count < wanted && (count < mapped || has_room_for_buffer())) buffers[count++] = take_buffer(0);
    for (size_t i = 0; i < count; i++) return_buffer(buffers[i]);
    mapped = qf_max(mapped, count);
    return count == wanted ||
           qf_fail(
               err,
               "out of memory: calibration reserves %d MiB of address space for each thread, and there is "
               "room for %zu of %zu; raise the limit (ulimit -v), or use fewer --threads",
               BUFFER_BYTES >> 20, count, wanted);
}

bool qq_blas_load(size_t threads, qf_error *err) {
    if (!open_libraries(err) || !find_functions(err)) return false;
    set_threads(1); /* in case the program had it loaded already */
    return map_buffers(qf_min(threads, MOST_BUFFERS), err);
}
