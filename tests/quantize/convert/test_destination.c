/* A conversion never harms its input, the user's files or an older output. */
#include "quantize/convert/convert.h"
#include "tests/support/conversion.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

const char suite_name[] = "destination";

#define LLAMA "testdata/models/llama"

static qf_error err;

/* An int8 conversion, alone in its parent directory, and a copy to compare it with. */
static char *make_old_output(void) {
    char *output = scratch_path("parent/out");
    output_of(RUN("qquant", "convert", LLAMA, "-o", output, "-t", "int8"));
    copy_directory(output, "old");
    return output;
}

static void assert_old_output_is_alone(void) {
    assert_same_directories(scratch_path("parent/out"), scratch_path("old"));
    ck_assert_str_eq(list_directory(scratch_path("parent")), "out ");
}

static void assert_refused(const char *source, const char *output, const char *reason) {
    run_result result = RUN("qquant", "convert", source, "-o", output, "--force");
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err, reason);
}

static bool convert_with(const char *output, bool (*on_progress)(void *, double)) {
    qq_recipe recipe = qq_default_recipe();
    qq_conversion conversion = {LLAMA, output, &recipe, .force = true, .progress = {on_progress, NULL}};
    json_t *report = qq_convert(&conversion, &err);
    json_decref(report);
    return report != NULL;
}

START_TEST(replacing_needs_force) {
    const char *output = make_old_output();
    run_result result = RUN("qquant", "convert", LLAMA, "-o", output);
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err, "--force");
    assert_old_output_is_alone();

    write_text(scratch_path("parent/out/eval.json"), "{\"manifest_crc32\": 1}");
    ck_assert_int_eq(truncate(scratch_path("parent/out/weights.codes"), 1), 0);
    assert_ok(convert_with(output, NULL), err);
    ck_assert_int_eq(mkdir(scratch_path("empty"), 0777), 0);
    output_of(RUN("qquant", "convert", LLAMA, "-o", scratch_path("empty")));
    assert_same_directories(output, scratch_path("empty"));
    ck_assert_str_eq(list_directory(scratch_path("parent")), "out ");
}
END_TEST

START_TEST(force_spares_the_input) {
    const char *source = copy_directory(LLAMA, "model");
    ck_assert_int_eq(symlink("model", scratch_path("link")), 0);
    assert_refused(source, source, "is the input");
    assert_refused(source, scratch_path("link"), "is the input");
    assert_refused(scratch_path("model/model.safetensors"), source, "is the input");
    assert_refused(source, scratch_path("model/config.json"), "is the input");
    assert_refused(source, scratch_path("model/.."), "holds the input");
    assert_same_directories(source, LLAMA);
    output_of(RUN("qquant", "convert", source, "-o", scratch_path("model/int4")));
}
END_TEST

START_TEST(force_spares_other_files) {
    const char *output = make_old_output();
    write_text(scratch_path("parent/out/model.safetensors"), "mine");
    assert_refused(LLAMA, output, "other files");
    assert_refused(LLAMA, scratch_path("parent"), "other files");
    write_text(scratch_path("parent/manifest.json"), "{\"files\": {\"out\": 1}}");
    assert_refused(LLAMA, scratch_path("parent"), "other files");
    ck_assert(!unlink(scratch_path("parent/out/model.safetensors")) &&
              !unlink(scratch_path("parent/manifest.json")));
    assert_old_output_is_alone();
}
END_TEST

START_TEST(a_failed_write_keeps_the_old_output) {
    const char *output = make_old_output();
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){20000, before.rlim_max}), 0);
    run_result result = RUN("qquant", "convert", LLAMA, "-o", output, "--force");
    setrlimit(RLIMIT_FSIZE, &before);
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err, "cannot write");
    assert_old_output_is_alone();
}
END_TEST

static bool cancel(void *context, double fraction) {
    (void)context;
    return fraction < 1;
}

START_TEST(cancelling_keeps_the_old_output) {
    ck_assert(!convert_with(make_old_output(), cancel));
    assert_contains(err.text, "cancelled");
    assert_old_output_is_alone();
}
END_TEST

static bool die(void *context, double fraction) {
    (void)context, (void)fraction;
    return raise(SIGKILL);
}

START_TEST(a_rerun_clears_up_after_a_kill) {
    const char *output = make_old_output();
    pid_t child = fork();
    if (child == 0) _exit(convert_with(output, die));
    int status;
    ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    assert_same_directories(output, scratch_path("old"));
    assert_contains(list_directory(scratch_path("parent")), ".out.qquant-new");

    output_of(RUN("qquant", "convert", LLAMA, "-o", output, "-t", "int8", "--force"));
    assert_old_output_is_alone();
}
END_TEST

static bool start_a_rival(void *context, double fraction) {
    (void)context, (void)fraction;
    assert_refused("testdata/models/gpt2", scratch_path("parent/out"), "another run");
    return true;
}

START_TEST(two_runs_do_not_mix) {
    assert_ok(convert_with(make_old_output(), start_a_rival), err);
    CONVERT(LLAMA);
    assert_same_directories(scratch_path("parent/out"), scratch_path("out"));
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, replacing_needs_force);
    tcase_add_test(tests, force_spares_the_input);
    tcase_add_test(tests, force_spares_other_files);
    tcase_add_test(tests, a_failed_write_keeps_the_old_output);
    tcase_add_test(tests, cancelling_keeps_the_old_output);
    tcase_add_test(tests, a_rerun_clears_up_after_a_kill);
    tcase_add_test(tests, two_runs_do_not_mix);
}
