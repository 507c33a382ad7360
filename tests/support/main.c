/* Runs one suite, and gives each test its scratch directory and memory. */
#include "tests/support/support.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char *suite_directory, *test_directory;
static void **allocations;
static size_t allocation_count;

void *test_alloc(size_t count, size_t size) {
    qf_error err;
    void *memory = qf_alloc(count, size, &err);
    allocations = realloc(allocations, (allocation_count + 1) * sizeof *allocations);
    if (!memory || !allocations) abort();
    return allocations[allocation_count++] = memory;
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = test_alloc(size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *guarded_alloc(size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), usable = (size + page - 1) / page * page;
    char *memory = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + usable, page, PROT_NONE)) abort();
    return memory + usable - size;
}

char *scratch_path(const char *name) {
    return format_text("%s/%s", test_directory, name);
}

void report_skip(const char *reason) {
    dprintf(STDOUT_FILENO, "skipped: %s: %s\n", suite_name, reason);
}

void assert_contains_at(const char *text, const char *part, const char *file, int line) {
    ck_assert_msg(text && strstr(text, part), "%s:%d: \"%s\" is not in \"%.1500s\"", file, line, part,
                  text ? text : "(null)");
}

uint32_t random_bits(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

float random_uniform(uint64_t *state) {
    return (float)(random_bits(state) >> 8) * 0x1p-23F - 1;
}

static void start_test(void) {
    test_directory = format_text("%s/XXXXXX", suite_directory);
    ck_assert_ptr_nonnull(mkdtemp(test_directory));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)status, (void)type, (void)position;
    return remove(path);
}

int main(void) {
    const char *temporary = getenv("TMPDIR");
    suite_directory = format_text("%s/qquant-test-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(suite_directory)) {
        perror(suite_directory);
        return 1;
    }
    Suite *suite = suite_create(suite_name);
    TCase *tests = tcase_create(suite_name);
    tcase_set_timeout(tests, 300); /* only to end a hang */
    tcase_add_checked_fixture(tests, start_test, NULL);
    add_tests(tests);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    nftw(suite_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return !passed;
}
