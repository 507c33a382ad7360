/* Staged directories and checked writes. */
#include "formats/base/output.h"
#include "formats/base/write.h"
#include "tests/support/support.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

const char suite_name[] = "output";

static qf_error err;
static bool can_exchange = true;

/* Stands in for the C library's, to imitate a filesystem such as NFS. */
int renameat2(int oldfd, const char *old, int newfd, const char *new, unsigned flags) {
    if (can_exchange) return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, flags);
    errno = EINVAL;
    return -1;
}

static bool allow(const char *directory, qf_error *error) {
    (void)directory, (void)error;
    return true;
}

static bool refuse(const char *directory, qf_error *error) {
    return qf_fail(error, "%s is precious", directory);
}

static void make_directory_with(const char *name, const char *text) {
    ck_assert_int_eq(mkdir(scratch_path(name), 0777), 0);
    write_text(scratch_path(format_text("%s/file", name)), text);
}

static void stage(qf_output *output, const char *name, const char *text, qf_replace_check *check) {
    assert_ok(qf_output_begin(output, scratch_path(name), 0, check, &err), err);
    assert_ok(qf_write_file(output->staging.text, "file", text, strlen(text), &err), err);
}

static void write_output(const char *name, const char *text) {
    qf_output output;
    stage(&output, name, text, allow);
    assert_ok(qf_output_commit(&output, &err), err);
    qf_output_end(&output);
}

static void assert_refused(const char *path, size_t bytes, qf_replace_check *check, const char *reason) {
    qf_output output;
    ck_assert(!qf_output_begin(&output, path, bytes, check, &err));
    qf_output_end(&output);
    assert_contains(err.text, reason);
}

/* Checks that "out" holds the text, and that nothing lies beside it. */
static void assert_only_output(const char *text) {
    ck_assert_str_eq(read_file(scratch_path("out/file"), NULL), text);
    DIR *directory = opendir(scratch_path(""));
    ck_assert_ptr_nonnull(directory);
    size_t entries = 0;
    while (readdir(directory)) entries++;
    closedir(directory);
    ck_assert_uint_eq(entries, 3); /* with . and .. */
}

START_TEST(replaces_only_on_commit) {
    can_exchange = _i;
    write_output("out", "old");
    assert_only_output("old");
    qf_output output;
    stage(&output, "out", "abandoned", allow);
    qf_output_end(&output);
    assert_only_output("old");
    write_output("out/", "new");
    assert_only_output("new");
}
END_TEST

START_TEST(makes_parents_and_follows_a_link) {
    write_output("a b/\u00e9/out//", "old");
    ck_assert_int_eq(symlink(scratch_path("a b/\u00e9/out"), scratch_path("link")), 0);
    write_output("link", "new");
    ck_assert_str_eq(read_file(scratch_path("a b/\u00e9/out/file"), NULL), "new");
}
END_TEST

/* What a run leaves when it is killed: while writing, between the two renames, and after them. */
static const struct {
    const char *target, *staging, *aside, *recovered;
} killed_runs[] = {
    {"old", "half", NULL, "old"},
    {NULL, "new", "old", "old"},
    {"new", NULL, "old", "new"},
};

START_TEST(recovers_from_a_killed_run) {
    if (killed_runs[_i].target) make_directory_with("out", killed_runs[_i].target);
    if (killed_runs[_i].staging) make_directory_with(".out.qquant-new", killed_runs[_i].staging);
    if (killed_runs[_i].aside) make_directory_with(".out.qquant-old", killed_runs[_i].aside);
    write_text(scratch_path(".out.qquant-lock"), "");
    assert_refused(scratch_path("out"), 0, refuse, "precious");
    assert_only_output(killed_runs[_i].recovered);
}
END_TEST

START_TEST(a_second_run_leaves_the_first_alone) {
    qf_output first;
    stage(&first, "out", "first", allow);
    assert_refused(scratch_path("./out/"), 0, allow, "another run");
    assert_ok(qf_output_commit(&first, &err), err);
    qf_output_end(&first);
    assert_only_output("first");
}
END_TEST

START_TEST(keeps_files_that_arrive_during_the_run) {
    ck_assert_int_eq(mkdir(scratch_path("out"), 0777), 0);
    qf_output output;
    stage(&output, "out", "new", refuse);
    write_text(scratch_path("out/file"), "the user's");
    ck_assert(!qf_output_commit(&output, &err));
    qf_output_end(&output);
    assert_only_output("the user's");
}
END_TEST

START_TEST(refuses_bad_targets) {
    make_directory_with("out", "old");
    assert_refused(scratch_path("out"), SIZE_MAX / 2, allow, "MB free");
    assert_refused(scratch_path("out/file"), 0, allow, "not a directory");
    assert_refused(scratch_path("out/file/inner"), 0, allow, "Not a directory");
    assert_refused("", 0, allow, "empty");
    ck_assert_int_eq(chdir(scratch_path("out")), 0);
    assert_refused(".", 0, allow, "current directory");
    assert_only_output("old");
}
END_TEST

START_TEST(knows_the_input_by_any_name) {
    make_directory_with("in", "weights");
    make_directory_with("in2", "other");
    ck_assert_int_eq(symlink("in", scratch_path("link")), 0);
    ck_assert_int_eq(symlink("../in/file", scratch_path("in2/link")), 0);
    ck_assert(!qf_output_spares(scratch_path("link/"), scratch_path("in"), &err));
    assert_contains(err.text, "is the input");
    ck_assert(!qf_output_spares(scratch_path(""), scratch_path("in"), &err));
    ck_assert(!qf_output_spares(scratch_path("in"), scratch_path("in2/link"), &err));
    assert_contains(err.text, "holds the input");
    assert_ok(qf_output_spares(scratch_path("in"), scratch_path("in2"), &err), err);
    assert_ok(qf_output_spares(scratch_path("in/new"), scratch_path("in"), &err), err);
}
END_TEST

START_TEST(writer_fills_gaps_and_reports_failure) {
    qf_writer writer;
    assert_ok(qf_writer_open(&writer, scratch_path(""), "file", 6, &err), err);
    assert_ok(qf_writer_put(&writer, 3, "bc", 2, &err) && qf_writer_put(&writer, 0, "a", 1, &err), err);

    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}), 0);
    ck_assert(!qf_writer_put(&writer, 1 << 20, "x", 1, &err));
    assert_contains(err.text, "file: File too large");

    assert_ok(qf_writer_finish(&writer, &err), err);
    size_t size;
    ck_assert_mem_eq(read_file(scratch_path("file"), &size), "a\0\0bc\0", 6);
    ck_assert_uint_eq(size, 6);
    ck_assert(!qf_write_file(scratch_path(""), "file", "again", 5, &err));
}
END_TEST

void add_tests(TCase *tests) {
    add_both_ways(tests, replaces_only_on_commit);
    tcase_add_test(tests, makes_parents_and_follows_a_link);
    add_each(tests, recovers_from_a_killed_run, killed_runs);
    tcase_add_test(tests, a_second_run_leaves_the_first_alone);
    tcase_add_test(tests, keeps_files_that_arrive_during_the_run);
    tcase_add_test(tests, refuses_bad_targets);
    tcase_add_test(tests, knows_the_input_by_any_name);
    tcase_add_test(tests, writer_fills_gaps_and_reports_failure);
}
