/* qrun's commands, through the program. */
#include "tests/support/support.h"

#include "tests/support/recordings.h"
#include "tests/support/word_model.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const char suite_name[] = "commands";

#define BARE_MODEL "testdata/models/llama"
#define EXACT "--activations", "f32", "--kv", "f32"
#define GENERATE(model, ...) RUN("qrun", "generate", model, "-p", "ab a", "--threads=1", __VA_ARGS__)

static char *full_model(void) {
    return word_model("a modèl", WORD_MODEL_VOCAB, false);
}

static double number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    ck_assert_msg(json_is_number(value), "%s is not a number", key);
    return json_number_value(value);
}

static void assert_fails(run_result result, const char *message) {
    assert_failed(result, 1, message);
    ck_assert_str_eq(result.out, "");
}

static char *repeat(char letter, size_t count) {
    return memset(test_alloc(count + 1, 1), letter, count);
}

START_TEST(generate_reports_what_it_printed) {
    const char *model = full_model();
    run_result result = GENERATE(model, "-n3", "--json-stats", "--isa", "scalar", "--seed", "5");
    int ids[3];
    json_t *stats = parse_json(result.err);
    ck_assert_int_eq(json_unpack(stats, "{s[iii!]}", "token_ids", &ids[0], &ids[1], &ids[2]), 0);
    ck_assert_str_eq(output_of(result), format_text(" w%d w%d w%d\n", ids[0], ids[1], ids[2]));
    ck_assert(number(stats, "prompt_tokens") == 4 && number(stats, "new_tokens") == 3);
    ck_assert(number(stats, "seed") == 5 && number(stats, "threads") == 1);
    ck_assert(number(stats, "prefill_tokens_per_s") > 0 && number(stats, "decode_tokens_per_s") > 0);
    ck_assert_str_eq(json_string_value(json_object_get(stats, "stop_reason")), "max_new_tokens");
    ck_assert_str_eq(json_string_value(json_object_get(stats, "isa")), "scalar");

    assert_contains(GENERATE(model, "-n3").err, "4 prompt tokens");
    ck_assert_str_eq(GENERATE(model, "-n3", "--quiet").err, "");
    ck_assert_str_eq(output_of(GENERATE(model, "-n0", "--json-stats")), "\n");
}
END_TEST

START_TEST(sampling_is_on_by_flag_or_by_config) {
    const char *model = full_model(), *greedy = output_of(GENERATE(model, "-n30"));
    ck_assert_str_eq(output_of(GENERATE(model, "-n30", "--seed=1")), greedy);
    static const char *const flags[] = {
        "--temperature=1",         "--top-k=40", "--top-p=0.99", "--min-p=0.001", "--repetition-penalty=0.1",
        "--no-repeat-ngram-size=1"};
    for (size_t i = 0; i < QF_COUNT(flags); i++)
        ck_assert_str_ne(output_of(GENERATE(model, "-n100", "--seed=1", flags[i])),
                         output_of(GENERATE(model, "-n100")));
    static const char *const narrowest[] = {"--temperature=0", "--top-k=1", "--top-p=0", "--min-p=1"};
    const char *config = format_text("%s/generation_config.json", model);
    write_text(config, "{\"temperature\": 3, \"max_new_tokens\": 30}");
    ck_assert_str_eq(output_of(GENERATE(model, "--seed=1")), greedy);
    update_json_file(config, "{\"do_sample\": true}");
    ck_assert_str_ne(output_of(GENERATE(model, "--seed=1")), greedy);
    for (size_t i = 0; i < QF_COUNT(narrowest); i++)
        ck_assert_str_eq(output_of(GENERATE(model, narrowest[i])), greedy);
}
END_TEST

START_TEST(the_reported_seed_repeats_a_run) {
    const char *model = full_model();
    run_result first = GENERATE(model, "-n30", "--temperature=3", "--json-stats");
    char *seed = format_text("--seed=%.0f", number(parse_json(first.err), "seed"));
    ck_assert_str_eq(output_of(GENERATE(model, "-n30", "--temperature=3", seed)), first.out);
    ck_assert_str_ne(output_of(GENERATE(model, "-n30", "--temperature=3")), first.out);
}
END_TEST

START_TEST(a_stop_string_may_span_tokens) {
    const char *model = full_model(), *whole = output_of(GENERATE(model, "-n10"));
    char *stop = format_text("%.11s", whole + 7);
    run_result result = GENERATE(model, "-n10", "--stop", "never", "--stop", stop, "--json-stats");
    ck_assert_str_eq(output_of(result), format_text("%.7s\n", whole));
    assert_contains(result.err, "stop_string");
    char *only_begun = format_text("%.*s!", (int)strlen(whole) - 1, whole);
    ck_assert_str_eq(output_of(GENERATE(model, "-n10", "--stop", only_begun)), whole);
}
END_TEST

START_TEST(min_new_tokens_delays_a_stop_token) {
    const char *model = word_model("model", 8, false);
    update_json_file(format_text("%s/config.json", model), "{\"eos_token_id\": [0, 1, 2, 3, 5, 6, 7, 9999]}");
    const char *text = output_of(GENERATE(model, "--min-new-tokens=12", "--no-repeat-ngram-size=13"));
    ck_assert_str_eq(text, format_text("%s\n", repeat('a', 12)));
}
END_TEST

START_TEST(the_context_is_a_limit) {
    const char *model = full_model();
    assert_fails(RUN("qrun", "generate", model, "-p", repeat('a', 257)),
                 "257 tokens, but the context holds only 256");
    assert_fails(GENERATE(model, "--max-seq-len=3"), "4 tokens, but the context holds only 3");
    assert_fails(GENERATE(model, "--max-seq-len=257"), "256");
    run_result result = GENERATE(model, "--max-seq-len=10");
    ck_assert_str_eq(output_of(result), output_of(GENERATE(model, "-n6")));
    assert_contains(result.err, "context of 10 tokens is full");
}
END_TEST

START_TEST(an_empty_prompt_needs_bos) {
    const char *model = full_model();
    assert_fails(RUN("qrun", "generate", model), "the prompt is empty");
    update_json_file(format_text("%s/config.json", model), "{\"bos_token_id\": 1}");
    ck_assert_str_eq(output_of(RUN("qrun", "tokenize", model, "-p", "")), "[1]\n");
    ck_assert_str_eq(output_of(RUN("qrun", "generate", model, "-n5")),
                     output_of(RUN("qrun", "generate", model, "-n5", "-p<s>")));
    ck_assert_str_eq(output_of(RUN("qrun", "tokenize", word_model("adds", 8, true))), "[1]\n");
}
END_TEST

START_TEST(prompts_come_from_three_places) {
    const char *model = word_model("model", 8, true), *file = scratch_path("prompt.txt");
    const char *expected = "[1, 4, 0, 7, 2]\n";
    ck_assert_str_eq(output_of(RUN("qrun", "tokenize", model, "-p", "a\né</s>")), expected);
    ck_assert_str_eq(output_of(RUN_WITH_INPUT("a\né</s>", "qrun", "tokenize", model)), expected);
    write_text(file, "\357\273\277a\r\né</s>");
    ck_assert_str_eq(output_of(RUN("qrun", "tokenize", model, "--prompt-file", file)), expected);

    assert_fails(RUN("qrun", "tokenize", model, "-p", "caf\xE9"), "UTF-8");
    assert_fails(RUN("qrun", "tokenize", model, "--prompt-file", scratch_path("gone")), "gone: No such file");
    assert_fails(RUN_WITH_INPUT(repeat('a', 8000001), "qrun", "generate", model), "limit of 8000000 bytes");
    assert_fails(RUN("qrun", "generate", BARE_MODEL, "-pa"), "tokenizer.json");
}
END_TEST

/* Generates ESC three times onto a descriptor. `out` stays empty. */
static run_result generate_escapes_to(int output) {
    const char *model = word_model("model", 8, false), *bin = getenv("QQ_BIN"),
               *errors = scratch_path("errors");
    write_text(format_text("%s/generation_config.json", model), "{\"eos_token_id\": [0, 1, 2, 3, 4, 5, 7]}");
    char *program = format_text("%s/qrun", bin ? bin : "build/bin");
    write_text(errors, "");
    pid_t child = fork();
    if (child == 0) {
        dup2(output, STDOUT_FILENO);
        dup2(open(errors, O_WRONLY), STDERR_FILENO);
        execl(program, program, "generate", model, "-pa", "-n3", "--min-new-tokens=3", "--json-stats", NULL);
        _exit(127);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFEXITED(status));
    return (run_result){WEXITSTATUS(status), "", .err = read_file(errors, NULL)};
}

static char *read_line(int input) {
    char *line = test_alloc(64, 1);
    for (size_t size = 0; !strchr(line, '\n'); size++)
        ck_assert(size < 63 && read(input, line + size, 1) == 1);
    return line;
}

START_TEST(a_terminal_gets_escapes) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    ck_assert(terminal >= 0 && unlockpt(terminal) == 0);
    output_of(generate_escapes_to(open(ptsname(terminal), O_WRONLY | O_NOCTTY)));
    ck_assert_str_eq(read_line(terminal), "\\x1b\\x1b\\x1b\r\n");
}
END_TEST

START_TEST(a_pipe_gets_the_text_itself) {
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    output_of(generate_escapes_to(ends[1]));
    ck_assert_str_eq(read_line(ends[0]), "\033\033\033\n");
}
END_TEST

START_TEST(a_closed_pipe_ends_cleanly) {
    int ends[2];
    ck_assert(pipe(ends) == 0 && close(ends[0]) == 0);
    run_result result = generate_escapes_to(ends[1]);
    ck_assert_int_eq(result.status, 0);
    ck_assert(number(parse_json(result.err), "new_tokens") == 1);
}
END_TEST

START_TEST(a_full_disk_is_an_error) {
    assert_fails(generate_escapes_to(open("/dev/full", O_WRONLY)), "cannot write to standard output");
}
END_TEST

static const char *const prefills[] = {"--quiet", "--prefill=0", "--prefill=4"};

START_TEST(logits_are_printed_exactly) {
    recording r = load_recording(BARE_MODEL);
    r.tokens = 6;
    const char *ids = format_text("%d", r.ids[0]);
    for (size_t i = 1; i < r.tokens; i++) ids = format_text("%s, %d", ids, r.ids[i]);
    json_t *rows =
        parse_json(output_of(RUN("qrun", "logits", BARE_MODEL, "--ids", ids, EXACT, prefills[_i])));
    ck_assert_uint_eq(json_array_size(rows), r.tokens);
    float *printed = test_alloc(r.tokens * r.vocab, sizeof *printed);
    for (size_t i = 0; i < r.tokens * r.vocab; i++)
        printed[i] = (float)json_number_value(json_array_get(json_array_get(rows, i / r.vocab), i % r.vocab));
    assert_logits_near(printed, r.logits, r.tokens, r.vocab, EXACT_TOLERANCE, "printed");
    if (_i < 2) {
        const float *computed = replay(&r, BARE_MODEL, exact_options(NULL), _i == 0 ? r.tokens : 1);
        assert_logits_near(printed, computed, r.tokens, r.vocab, 0, "round trip");
    }
}
END_TEST

START_TEST(logits_refuses_an_id_outside_the_vocabulary) {
    assert_fails(RUN("qrun", "logits", BARE_MODEL, "--ids", "1,400", "--prefill=1"), "400");
}
END_TEST

START_TEST(perplexity_agrees_with_the_logits) {
    const char *model = full_model(), *file = scratch_path("text");
    write_text(file, "ab éab ébb");
    json_t *row =
        json_array_get(parse_json(output_of(RUN("qrun", "logits", model, "--ids=4,5,3", EXACT))), 2);
    double total = 0;
    for (size_t id = 0; id < WORD_MODEL_VOCAB; id++) total += exp(json_number_value(json_array_get(row, id)));
    double expected = total / exp(json_number_value(json_array_get(row, 7)));
    json_t *result = parse_json(
        output_of(RUN("qrun", "perplexity", model, "--text", file, "--context=4", "--json", EXACT)));
    ck_assert_double_eq_tol(number(result, "perplexity") / expected, 1, EXACT_TOLERANCE);
    ck_assert(number(result, "windows") == 2 && number(result, "scored_tokens") == 2);

    assert_fails(RUN("qrun", "perplexity", model, "--text", file), "10 tokens don't fill a window of 256");
    write_text(file, repeat('a', 600));
    assert_contains(output_of(RUN("qrun", "perplexity", model, "--text", file, "--windows=1")),
                    "scored: 127, windows: 1");
}
END_TEST

START_TEST(bench_counts_the_bytes_read) {
    json_t *result =
        parse_json(output_of(RUN("qrun", "bench", BARE_MODEL, "--json", "--depth=250", "--kv=f32")));
    qf_error err;
    qr_model *model = qr_model_open(BARE_MODEL, &err);
    assert_ok(model, err);
    qr_options options = exact_options(NULL);
    qr_session *session = qr_session_new(model, &options, &err);
    assert_ok(session, err);
    double bytes = (double)(qr_engine_weight_bytes_per_token(qr_session_engine(session)) +
                            qr_engine_cache_bytes_read(qr_session_engine(session), 250));
    qr_session_free(session);
    qr_model_close(model);
    ck_assert_double_eq(number(result, "bytes_per_token"), bytes);
    ck_assert(number(result, "new_tokens") == 6 && number(result, "prefill_tokens_per_s") > 0);
    double share = number(result, "decode_tokens_per_s") * bytes / 1e9 / number(result, "read_gb_per_s");
    ck_assert_double_eq_tol(number(result, "bandwidth_share") / share, 1, 1e-9);
    assert_fails(RUN("qrun", "bench", BARE_MODEL, "--depth=250", "--new-tokens=7"), "needs 257 positions");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, generate_reports_what_it_printed);
    tcase_add_test(tests, sampling_is_on_by_flag_or_by_config);
    tcase_add_test(tests, the_reported_seed_repeats_a_run);
    tcase_add_test(tests, a_stop_string_may_span_tokens);
    tcase_add_test(tests, min_new_tokens_delays_a_stop_token);
    tcase_add_test(tests, the_context_is_a_limit);
    tcase_add_test(tests, an_empty_prompt_needs_bos);
    tcase_add_test(tests, prompts_come_from_three_places);
    tcase_add_test(tests, a_terminal_gets_escapes);
    tcase_add_test(tests, a_pipe_gets_the_text_itself);
    tcase_add_test(tests, a_closed_pipe_ends_cleanly);
    tcase_add_test(tests, a_full_disk_is_an_error);
    add_each(tests, logits_are_printed_exactly, prefills);
    tcase_add_test(tests, logits_refuses_an_id_outside_the_vocabulary);
    tcase_add_test(tests, perplexity_agrees_with_the_logits);
    tcase_add_test(tests, bench_counts_the_bytes_read);
}
