/* The checksums that every run checks, and files that change under a run. */
#include "formats/store/manifest.h"
#include "runner/library/qrun.h"
#include "tests/support/chats.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char suite_name[] = "integrity";

#define CODES scratch_path("out/weights.codes")

static void write_zeros(const char *path, size_t count) {
    int file = open(path, O_WRONLY);
    ck_assert(pwrite(file, test_alloc(count, 1), count, 4096) == (ssize_t)count && close(file) == 0);
}

enum { BENCH = 4, COMMANDS = 7 };

static run_result run_command(int index, const char *flag) {
    const char *const commands[][11] = {
        {"qrun", "generate", OUT, "-pHi", "-n2", flag},
        {"qrun", "chat", OUT, "-n2", flag},
        {"qrun", "logits", OUT, "--ids=1", flag},
        {"qrun", "perplexity", OUT, "--text", TEXT, "--context=8", flag},
        {"qrun", "bench", OUT, "--prompt-tokens=0", "--new-tokens=1", flag},
        {"qquant", "eval", OUT, "--reference", SOURCE, "--text", TEXT, "--context=8", flag},
        {"qquant", "eval", SOURCE, "--reference", OUT, "--text", TEXT, "--context=8", flag},
    };
    _Static_assert(QF_COUNT(commands) == COMMANDS, "every command is tested");
    return run_arguments("Hi\n", commands[index]);
}

START_TEST(damaged_weights_are_refused_unless_the_check_is_skipped) {
    CONVERT(chat_model());
    write_text(TEXT, letter_text(40, 1));
    write_zeros(CODES, 4096);
    run_result refused = run_command(_i, NULL);
    assert_failed(refused, 1, "weights.codes: its checksum");
    ck_assert_str_eq(refused.out, "");
    ck_assert(!qf_has_file(OUT, "eval.json"));
    if (_i != BENCH) output_of(run_command(_i, "--no-verify"));
}
END_TEST

START_TEST(the_library_checks_too) {
    CONVERT(chat_model());
    write_zeros(CODES, 1 << 12);
    ck_assert_ptr_null(qrun_model_open(OUT));
    assert_contains(qrun_error(), "weights.codes: its checksum");
    qrun_model *model = qrun_model_open_unverified(OUT);
    ck_assert_ptr_nonnull(model);
    qrun_model_close(model);
}
END_TEST

START_TEST(other_files_are_checked_but_for_the_editable) {
    CONVERT(chat_model());
    write_text(scratch_path("out/chat_template.jinja"), "{{ messages[0].content }}");
    output_of(RUN("qrun", "generate", OUT, "-pHi", "--chat", "-n1"));
    output_of(RUN("qrun", "generate", OUT, "-pHi", "--chat", "-n1", "--verify"));
    char *config = read_file(scratch_path("out/config.json"), NULL);
    *strstr(config, "500.0") = '6';
    write_text(scratch_path("out/config.json"), config);
    assert_failed(RUN("qrun", "logits", OUT, "--ids=1"), 1, "config.json: its checksum");
    assert_failed(RUN("qrun", "logits", OUT, "--ids=1", "--verify"), 3, "config.json: its checksum");
}
END_TEST

START_TEST(bench_reports_the_cost) {
    CONVERT(chat_model());
    const json_t *result = parse_json(output_of(run_command(BENCH, "--json")));
    double seconds = number_at(result, "check_seconds");
    ck_assert_double_gt(seconds, 0);
    ck_assert_double_eq_tol(number_at(result, "check_tokens") / number_at(result, "decode_tokens_per_s"),
                            seconds, 1e-4 * seconds);
}
END_TEST

START_TEST(a_newer_model_is_not_called_damaged) {
    CONVERT(chat_model());
    json_t *manifest = parse_json(read_file(scratch_path("out/manifest.json"), NULL));
    if (_i)
        json_object_set_new(manifest, "format_version", json_integer(QF_FORMAT_VERSION + 1));
    else
        json_object_set_new(json_array_get(json_object_get(manifest, "tensors"), 0), "encoding",
                            json_string("int1"));
    qf_error err;
    char *text = qf_manifest_seal(manifest, &err);
    assert_ok(text, err);
    write_text(scratch_path("out/manifest.json"), text);
    free(text);
    assert_failed(RUN("qrun", "logits", OUT, "--ids=1", "--verify"), 1, "newer");
}
END_TEST

START_TEST(verify_says_why_it_cannot) {
    chat_model();
    char *bin = realpath(getenv("QQ_BIN") ? getenv("QQ_BIN") : "build/bin", test_alloc(PATH_MAX, 1));
    ck_assert(bin && setenv("QQ_BIN", bin, true) == 0 && chdir(scratch_path("")) == 0);
    assert_failed(RUN("qrun", "logits", "source/model.safetensors", "--ids=1", "--verify"), 1,
                  "no checksums");
    assert_failed(RUN("qrun", "logits", "./a/b/c", "--ids=1", "--verify"), 1, "No such file");
    assert_failed(RUN("qrun", "logits", "source", "--ids=1", "--verify", "--no-verify"), 1, "not both");
}
END_TEST

START_TEST(a_file_rewritten_in_place_is_noticed) {
    CONVERT(chat_model());
    const char *path = _i ? CODES : scratch_path("source/model.safetensors");
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){{1, 0}, {1, 0}}, 0),
                     0); /* the clock is coarse */
    qrun_model *model = qrun_model_open(_i ? OUT : SOURCE);
    qrun_session *session = qrun_session_new(model, 0, 1);
    float *logits = test_alloc(qrun_model_vocabulary(model), sizeof *logits);
    ck_assert(qrun_predict(session, &(int32_t){1}, 1, logits));
    write_zeros(path, 64);
    ck_assert(!qrun_predict(session, &(int32_t){1}, 1, logits));
    assert_contains(qrun_error(), format_text("%s was overwritten", basename(path)));
    qrun_session_free(session);
    qrun_model_close(model);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, damaged_weights_are_refused_unless_the_check_is_skipped, 0, COMMANDS);
    tcase_add_test(tests, the_library_checks_too);
    tcase_add_test(tests, other_files_are_checked_but_for_the_editable);
    tcase_add_test(tests, bench_reports_the_cost);
    add_both_ways(tests, a_newer_model_is_not_called_damaged);
    tcase_add_test(tests, verify_says_why_it_cannot);
    add_both_ways(tests, a_file_rewritten_in_place_is_noticed);
}
