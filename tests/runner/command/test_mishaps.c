/* Memory that runs out, and models that change while they run. */
#include "tests/support/chats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

const char suite_name[] = "mishaps";

/* Of each command's allocations; QQ_FAILURES asks for more. */
enum { FAILURES = 60 };

enum { COMMANDS = 10 };

static const char *const *command_at(int index) {
    const char *const commands[][12] = {
        {"qrun", "generate", OUT, "-p", "Hi", "-n3", "--threads=1"},
        {"qrun", "chat", OUT, "-n3", "--threads=1"},
        {"qrun", "generate", OUT, "--jsonl=-", "-n3", "--threads=1"},
        {"qrun", "logits", "testdata/models/topogpt2", "--ids=1", "--threads=1"},
        {"qquant", "convert", SOURCE, "-o", scratch_path("new"), "--force", "--json", "--threads=1"},
        {"qquant", "convert", "testdata/gguf/sentencepiece.gguf", "-o", scratch_path("new"), "--force",
         "--json", "--threads=1"},
        {"qquant", "export", SOURCE, "-o", scratch_path("new"), "--to=gguf", "--force", "--json"},
        {"qquant", "verify", OUT, "--source", SOURCE, "--threads=1", "--json"},
        {"qquant", "report", OUT, "--html", scratch_path("new")},
        {"qquant", "eval", OUT, "--reference", SOURCE, "--text", TEXT, "--context=8", "--windows=1",
         "--threads=1"},
    };
    _Static_assert(QF_COUNT(commands) == COMMANDS, "every command is tested");
    return memcpy(test_alloc(1, sizeof *commands), commands[index], sizeof *commands);
}

static const char *without_rates(const char *output) {
    const char *rates = strstr(output, "_per_s");
    return rates ? format_text("%.*s", (int)(rates - output), output) : output;
}

static void assert_same_or_explained(const char *const *command, size_t call, const char *expected) {
    setenv("QQ_FAIL_AT", format_text("%zu", call), true);
    run_result result = run_arguments("\"Hi\"\n", command);
    if (result.status == 0)
        ck_assert_msg(strcmp(without_rates(result.out), without_rates(expected)) == 0,
                      "allocation %zu changed the output to %.900s, with: %.900s", call, result.out,
                      result.err);
    else
        ck_assert_msg(result.status < 4 && (*result.err || *result.out), "allocation %zu gave status %d: %s",
                      call, result.status, result.err);
}

START_TEST(a_failed_allocation_is_an_error_or_harmless) {
    if (IS_SANITIZED) SKIP("running out of memory, since the sanitizer has its own malloc");
    CONVERT(chat_model());
    write_text(TEXT, letter_text(40, 1));
    const char *bin = getenv("QQ_BIN"), *asked = getenv("QQ_FAILURES");
    setenv("LD_PRELOAD", format_text("%s/../lib/failing_malloc.so", bin ? bin : "build/bin"), true);
    setenv("QQ_ALLOCATIONS", scratch_path("count"), true);
    const char *const *command = command_at(_i), *expected = output_of(run_arguments("\"Hi\"\n", command));
    size_t count = strtoul(read_file(scratch_path("count"), NULL), NULL, 10),
           failures = asked ? strtoul(asked, NULL, 10) : FAILURES;
    ck_assert_uint_gt(count, FAILURES);
    for (size_t call = 1; call <= count; call += 1 + count / failures)
        assert_same_or_explained(command, call, expected);
}
END_TEST

static void limit_megabytes(rlim_t megabytes) {
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = megabytes << 20;
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
}

/* OpenBLAS tries for ever to map a buffer for each thread. */
START_TEST(a_low_limit_on_memory_ends_in_a_result_or_an_error) {
    if (IS_SANITIZED) SKIP("running out of memory, since the sanitizer has its own malloc");
    write_calibration_inputs();
    limit_megabytes(40);
    output_of(RUN("qquant", "--version"));
    for (rlim_t megabytes = 40;; megabytes += 50) {
        limit_megabytes(megabytes);
        run_result result = RUN("qquant", "convert", SOURCE, "-o", OUT, "--calibrate", TEXT,
                                "--calibration-tokens=64", "--threads=2");
        if (result.status == 0) break;
        assert_failed(result, 1, "memory");
        ck_assert_uint_lt(megabytes, 1000);
    }
}
END_TEST

START_TEST(a_model_that_changes_while_it_runs_does_not_crash_it) {
    CONVERT(chat_model());
    live_program *chat =
        start_on_terminal((const char *const[]){"qrun", "chat", OUT, "-n3", "--json-stats", NULL});
    await_text(chat, "\n> ");
    if (_i)
        write_text(scratch_path("out/weights.codes"), ""); /* as cp begins */
    else
        CONVERT("testdata/models/gpt2");
    type_text(chat, "Hi\n");
    await_text(chat, _i ? "a file was overwritten" : "\"new_tokens\": 3");
    if (!_i) await_text(chat, "\n> ");
    if (!_i) type_text(chat, "\004");
    ck_assert_int_eq(await_exit(chat), _i);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_failed_allocation_is_an_error_or_harmless, 0, COMMANDS);
    tcase_add_test(tests, a_low_limit_on_memory_ends_in_a_result_or_an_error);
    add_both_ways(tests, a_model_that_changes_while_it_runs_does_not_crash_it);
}
