/* Errors as text. Libraries fill one in and return false or NULL; only the commands print it. */
#ifndef FORMATS_BASE_ERROR_H
#define FORMATS_BASE_ERROR_H

#include <stdbool.h>
#include <stddef.h>

/* Names the file, the tensor or key, what was expected and, where there is one, the remedy.
 * It may quote users' text, so it must be escaped wherever it is shown. */
typedef struct {
    char text[1024];
} qf_error;

#define QF_PRINTF(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))
#define QF_COUNT(array) (sizeof(array) / sizeof(array)[0])

void qf_set_error(qf_error *err, const char *format, ...) QF_PRINTF(2, 3);

/* Puts "CONTEXT: " before the message that err already holds. */
void qf_add_context(qf_error *err, const char *format, ...) QF_PRINTF(2, 3);

/* The same two as expressions that are false, for `return qf_fail(err, ...)`. */
#define qf_fail(...) (qf_set_error(__VA_ARGS__), false)
#define qf_fail_in(...) (qf_add_context(__VA_ARGS__), false)

/* Returns count * size zeroed bytes aligned to 64, to be released with free, or NULL with err set. */
void *qf_alloc(size_t count, size_t size, qf_error *err);

#endif
