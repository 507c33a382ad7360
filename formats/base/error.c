#include "formats/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void qf_set_error(qf_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
}

void qf_add_context(qf_error *err, const char *format, ...) {
    qf_error context, cause = *err;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context.text, sizeof context.text, format, arguments);
    va_end(arguments);
    qf_set_error(err, "%s: %s", context.text, cause.text);
}

void *qf_alloc(size_t count, size_t size, qf_error *err) {
    size_t bytes;
    void *memory;
    if (__builtin_mul_overflow(count, size, &bytes) || posix_memalign(&memory, 64, bytes ? bytes : 1)) {
        qf_set_error(err, "out of memory (%.1f MB wanted)", 1e-6 * (double)count * (double)size);
        return NULL;
    }
    return memset(memory, 0, bytes);
}
