/* Preloaded into a program, this makes allocation number QQ_FAIL_AT fail, counting from when the libraries
 * have loaded. At exit it writes how many there were to the file QQ_ALLOCATIONS. */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's names
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static atomic_long calls;
static long failing_call;

__attribute__((constructor)) static void read_order(void) {
    const char *order = getenv("QQ_FAIL_AT");
    failing_call = order ? strtol(order, NULL, 10) : 0;
    calls = 0;
}

__attribute__((destructor)) static void write_count(void) {
    long count = calls;
    const char *path = getenv("QQ_ALLOCATIONS");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (!file) return;
    fprintf(file, "%ld", count);
    fclose(file);
}

static bool fails(void) {
    if (++calls != failing_call) return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size) {
    return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size) {
    return fails() ? NULL : __libc_realloc(memory, size);
}

int posix_memalign(void **memory, size_t alignment, size_t size) {
    *memory = fails() ? NULL : __libc_memalign(alignment, size);
    return *memory ? 0 : ENOMEM;
}
