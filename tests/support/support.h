/* Shared by every suite. Suites run from the top of the project. Helpers fail the test on any error. */
#ifndef TESTS_SUPPORT_SUPPORT_H
#define TESTS_SUPPORT_SUPPORT_H

#include "formats/base/error.h"

#include <check.h>
#include <jansson.h>
#include <stdint.h>

/* Each suite defines this, and adds its tests to the case. Every test runs in a process of its own,
 * with an empty scratch directory. */
void add_tests(TCase *tests);
extern const char suite_name[];

/* Adds a test once for each row of a table, whose index is _i. */
#define add_each(tests, test, table) tcase_add_loop_test(tests, test, 0, QF_COUNT(table))

/* Adds a test twice: _i is false, then true. */
#define add_both_ways(tests, test) tcase_add_loop_test(tests, test, false, true + 1)

/* Both at once: _i / 2 is the row and _i % 2 the way. */
#define add_each_both_ways(tests, test, table) tcase_add_loop_test(tests, test, 0, 2 * QF_COUNT(table))

/* Ends a test that cannot run here, saying why. tests/run_suites.sh counts it as skipped. */
#define SKIP(reason)                                                                                         \
    do {                                                                                                     \
        report_skip(reason);                                                                                 \
        return;                                                                                              \
    } while (0)
void report_skip(const char *reason);

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED 1
#elif defined(__has_feature)
#define IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define IS_SANITIZED 0
#endif

/* Memory from the helpers below lasts until the test ends. */
void *test_alloc(size_t count, size_t size);
char *format_text(const char *format, ...) QF_PRINTF(1, 2);

/* Zeroed memory that ends at an inaccessible page, so that any overrun crashes. */
void *guarded_alloc(size_t size);

/* The path of `name` in the test's scratch directory. */
char *scratch_path(const char *name);

/* The contents with a NUL after them. `size` may be NULL. */
char *read_file(const char *path, size_t *size);
void write_file(const char *path, const void *data, size_t size);
void write_text(const char *path, const char *text);
json_t *parse_json(const char *text);

/* Copies a directory's files to scratch_path(name), and returns that. */
char *copy_directory(const char *source, const char *name);

/* Merges the members of `changes`, JSON text, into the object in a file. */
void update_json_file(const char *path, const char *changes);

typedef struct {
    int status; /* the exit status, or 128 plus the signal */
    char *out, *err;
    long peak_kilobytes;
} run_result;

/* Runs "qquant" or "qrun" from $QQ_BIN with `input`, which may be NULL, on its standard input. */
run_result run_arguments(const char *input, const char *const *arguments);
#define RUN(...) run_arguments(NULL, (const char *const[]){__VA_ARGS__, NULL})
#define RUN_WITH_INPUT(input, ...) run_arguments(input, (const char *const[]){__VA_ARGS__, NULL})

/* Returns standard output, after checking that the run succeeded. */
char *output_of(run_result result);

/* Checks the exit status, and that standard error has the message. */
void assert_failed(run_result result, int status, const char *message);

/* A seeded generator. random_uniform is in [-1, 1). */
uint32_t random_bits(uint64_t *state);
float random_uniform(uint64_t *state);

void assert_contains_at(const char *text, const char *part, const char *file, int line);
#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)

/* For a call that returns false or NULL with `err` set. */
#define assert_ok(call, err) ck_assert_msg(call, "%s", (err).text)

#endif
