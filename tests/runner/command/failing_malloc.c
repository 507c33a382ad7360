/* Preloaded into a program, this makes allocation number QQ_FAIL_AT fail, counting from when the libraries
 * have loaded. At exit it writes how many there were to the file QQ_ALLOCATIONS. */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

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

void *calloc(size_t nmemb, size_t size) {
    return fails() ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    return fails() ? NULL : __libc_realloc(ptr, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
    *memptr = fails() ? NULL : __libc_memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}
