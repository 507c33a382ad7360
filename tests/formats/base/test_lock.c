/* One writer at a time on a filesystem without flock. tests/quantize/convert/test_faults.c kills and races
 * real runs.
 */
#include "formats/base/output.h"
#include "tests/support/conversion.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

const char suite_name[] = "lock";

static qf_error err;
static int flock_error;

/* Stands in for the C library's. */
int flock(int fd, int operation) {
    if (!flock_error) return (int)syscall(SYS_flock, fd, operation);
    errno = flock_error;
    return -1;
}

static bool begin(qf_output *output, int error) {
    flock_error = error;
    return qf_output_begin(output, scratch_path("out"), 0, NULL, &err);
}

static void age(const char *claim, time_t seconds) {
    struct timespec then = {.tv_sec = time(NULL) - seconds};
    ck_assert_int_eq(utimensat(AT_FDCWD, claim, (struct timespec[]){then, then}, 0), 0);
}

static const int lock_errors[][2] = {{ENOSYS, ENOSYS}, {ENOLCK, ENOLCK}, {0, ENOLCK}, {ENOLCK, 0}};

START_TEST(a_second_writer_is_refused) {
    qf_output first, second;
    assert_ok(begin(&first, lock_errors[_i][0]), err);
    ck_assert(!begin(&second, lock_errors[_i][1]));
    assert_contains(err.text, "another run is writing");
    qf_output_end(&second);
    assert_ok(qf_output_commit(&first, &err), err);
    qf_output_end(&first);
    ck_assert_str_eq(list_directory(scratch_path("")), "out ");
}
END_TEST

/* No process has this id here, which says nothing of the machine that the claim names. */
START_TEST(another_machines_claim_lasts_for_its_lease) {
    const char *lock = ".out.qquant-lock";
    char *claim =
        scratch_path(format_text(".qquant-claim-%08x-1-7fffffff-0-abcdef", qf_crc32(lock, strlen(lock))));
    write_text(claim, "");
    qf_output output;
    age(claim, QF_LEASE_SECONDS / 2);
    ck_assert(!begin(&output, ENOSYS));
    age(claim, 2 * (time_t)QF_LEASE_SECONDS);
    assert_ok(begin(&output, ENOSYS), err);
    qf_output_end(&output);
    ck_assert_str_eq(list_directory(scratch_path("")), "");
}
END_TEST

START_TEST(a_run_taken_for_dead_leaves_its_successor_alone) {
    qf_output first, second;
    assert_ok(begin(&first, ENOSYS), err);
    age(first.lock.claim.text, 2 * (time_t)QF_LEASE_SECONDS);
    assert_ok(begin(&second, ENOSYS), err);
    ck_assert(!qf_output_commit(&first, &err));
    assert_contains(err.text, "took over");
    qf_output_end(&first);
    assert_ok(qf_output_commit(&second, &err), err);
    qf_output_end(&second);
    ck_assert_str_eq(list_directory(scratch_path("")), "out ");
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, a_second_writer_is_refused, lock_errors);
    tcase_add_test(tests, another_machines_claim_lasts_for_its_lease);
    tcase_add_test(tests, a_run_taken_for_dead_leaves_its_successor_alone);
}
