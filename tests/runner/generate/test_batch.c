/* Batches of requests, and `generate --jsonl`, which runs one. */
#include "runner/generate/batch.h"
#include "tests/support/chats.h"
#include "tests/support/word_model.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

const char suite_name[] = "batch of requests";

enum { REQUESTS = 7, SHARED = 100, OWN = 9, NEW_TOKENS = 30 };

static qf_error err;
static qr_model *model;
static qr_tokenizer *tokenizer;
static qr_engine *engine;
static qr_generation_config config;
static qr_request requests[REQUESTS];

static bool ignore(void *context, const char *text, size_t size) {
    (void)context, (void)text, (void)size;
    return true;
}

/* Few tokens are allowed, so that guesses from the context are often right. */
static void start(const char *name) {
    assert_ok(model = qr_model_open(format_text("testdata/models/%s", name), &err), err);
    assert_ok(tokenizer = qr_tokenizer_open(word_model("words", 8, false), &err), err);
    assert_ok(engine = qr_engine_new(model, &(qr_options){.threads = 1}, &err), err);
    config = (qr_generation_config){
        .sampling = {.repetition_penalty = 1, .temperature = 1, .top_k = 2, .top_p = 1},
        .do_sample = true,
        .max_new_tokens = NEW_TOKENS};
}

/* The requests have the first SHARED tokens in common, and no more. */
static qr_request make_request(size_t index) {
    qr_request r = {&config, index, .sink = {.write = ignore}};
    uint64_t seed = 1;
    for (size_t i = 0; i < SHARED + OWN + index; i++)
        assert_ok(qr_tokens_push(&r.tokens, (int32_t)(i == SHARED ? index : random_bits(&seed) % 8), &err),
                  err);
    return r;
}

static void run_batch(qr_batch_options options) {
    qr_batch *batch = qr_batch_new(engine, tokenizer, options, &err);
    assert_ok(batch, err);
    for (size_t i = 0; i < REQUESTS; i++) {
        requests[i] = make_request(i);
        qr_batch_add(batch, &requests[i]);
    }
    while (qr_batch_count(batch)) qr_batch_step(batch);
    qr_batch_free(batch);
}

static void compare_with_lone_runs(void) {
    config.speculate = false;
    for (size_t i = 0; i < REQUESTS; i++) {
        qr_request lone = make_request(i);
        qr_sequence *sequence = qr_engine_new_sequence(engine, &err);
        config.sampling.seed = i;
        assert_ok(sequence && qr_generate(engine, sequence, tokenizer, &config, &lone.tokens, lone.sink,
                                          &lone.outcome, &err),
                  err);
        assert_ok(requests[i].has_ended && !requests[i].failed, requests[i].error);
        ck_assert_uint_eq(requests[i].outcome.new_tokens, NEW_TOKENS);
        ck_assert_mem_eq(requests[i].tokens.ids, lone.tokens.ids, lone.tokens.count * sizeof(int32_t));
        qr_sequence_free(sequence);
        free(lone.tokens.ids);
        free(requests[i].tokens.ids);
    }
    qr_engine_free(engine);
    qr_tokenizer_close(tokenizer);
    qr_model_close(model);
}

/* One at a time, a model that can't go back learns only from the second prompt where to save its state. */
static const struct {
    const char *model;
    size_t parallel, prefix_runs;
} runs[] = {{"llama", 1, 1},        {"llama", 3, 1},         {"llama", 16, 1},
            {"mistral", 1, 2},      {"mistral", 3, 1},       {"qwen3.5-text", 1, 2},
            {"qwen3.5-text", 3, 1}, {"qwen3.5-text", 16, 1}, {"hrm-text", 3, REQUESTS}};

START_TEST(a_prefix_is_computed_once_and_changes_no_token) {
    start(runs[_i / 2].model);
    config.speculate = _i % 2;
    run_batch((qr_batch_options){.parallel = runs[_i / 2].parallel});
    size_t prefix_tokens = 0, right_guesses = 0;
    for (size_t i = 0; i < REQUESTS; i++) {
        prefix_tokens += requests[i].outcome.prefill_tokens - OWN - i;
        right_guesses += requests[i].outcome.guessed_right;
    }
    ck_assert_uint_eq(prefix_tokens, runs[_i / 2].prefix_runs * SHARED);
    ck_assert((right_guesses > 0) == config.speculate);
    compare_with_lone_runs();
}
END_TEST

static size_t most_writing;

static bool count_writers(void *context, const char *text, size_t size) {
    size_t writing = 0;
    for (size_t i = 0; i < REQUESTS; i++) writing += requests[i].outcome.new_tokens && !requests[i].has_ended;
    most_writing = qf_max(most_writing, writing);
    return ignore(context, text, size);
}

static const char *const crowded[] = {"llama", "qwen3.5-text", "hrm-text"};

/* Three prompts fit, but not once their answers have grown by a page, so the third gives way in mid-answer.
 */
START_TEST(requests_wait_for_memory) {
    start(crowded[_i]);
    qr_sequence *sequence = qr_engine_new_sequence(engine, &err);
    qr_batch *batch = qr_batch_new(
        engine, tokenizer,
        (qr_batch_options){.cache_bytes = 3 * qr_sequence_bytes(sequence, SHARED + OWN + REQUESTS)}, &err);
    for (size_t i = 0; i < REQUESTS; i++) {
        requests[i] = make_request(i);
        requests[i].sink.write = count_writers;
        qr_batch_add(batch, &requests[i]);
    }
    while (!requests[0].has_ended) qr_batch_step(batch);
    ck_assert_uint_gt(requests[2].outcome.new_tokens, 0);
    ck_assert_uint_lt(requests[2].outcome.new_tokens, NEW_TOKENS - 5);
    while (qr_batch_count(batch)) qr_batch_step(batch);
    ck_assert_uint_eq(most_writing, 3);
    qr_batch_free(batch);
    qr_sequence_free(sequence);
    compare_with_lone_runs();
}
END_TEST

#define JSONL(...) RUN("qrun", "generate", SOURCE, "--top-k=9", "--seed=2", "--jsonl", __VA_ARGS__)

/* Without the rates, and the tokens that were cached. */
static char *answers_of(const char *output) {
    char *all = "";
    for (const char *line = output; *line; line = strchr(line, '\n') + 1) {
        json_t *record = parse_json(format_text("%.*s", (int)strcspn(line, "\n"), line));
        const json_t *text = json_object_get(record, json_object_get(record, "text") ? "text" : "error");
        all = format_text("%s%g: %s\n", all, number_at(record, "line"), json_string_value(text));
    }
    return all;
}

/* Later lines are longer, and so stop earlier at the end of the context. */
START_TEST(answers_come_in_order_whatever_runs_together) {
    chat_model();
    char *lines = "";
    for (int i = 0; i < 20; i++)
        lines = format_text("%s%s%.*s\"\n", lines, i == 4 ? "" : "\"", 1 + i * 2,
                            "a b c d e f g h i j k l m n o p q r s t u v w");
    write_text(TEXT, lines);
    char *expected = answers_of(JSONL(TEXT, "--max-seq-len=48", "--parallel=1").out);
    assert_contains(expected, "\n5: it is not JSON");
    assert_contains(expected, "\n20: ");
    ck_assert_str_eq(answers_of(JSONL(TEXT, "--max-seq-len=48", "--parallel=5").out), expected);
    ck_assert_str_eq(answers_of(JSONL(TEXT, "--max-seq-len=48").out), expected);
    assert_failed(JSONL(TEXT, "--parallel=65"), 2, "64");
    assert_failed(RUN("qrun", "generate", SOURCE, "-pa", "--parallel=2"), 2, "--jsonl");
}
END_TEST

START_TEST(a_line_is_answered_before_the_next_arrives) {
    live_program *program =
        start_on_terminal((const char *const[]){"qrun", "generate", chat_model(), "--jsonl=-", "-n3", NULL});
    type_text(program, "\"One\"\n");
    await_text(program, "{\"line\": 1, \"text\"");
    type_text(program, "\"Two\"\n");
    await_text(program, "{\"line\": 2, \"text\"");
    type_text(program, "\004");
    ck_assert_int_eq(await_exit(program), 0);
}
END_TEST

START_TEST(a_bad_line_fails_alone) {
    enum { TOO_LONG = 8000010 };
    chat_model();
    char *long_line = memset(test_alloc(TOO_LONG + 1, 1), 'a', TOO_LONG);
    write_text(TEXT, format_text("\"caf\xE9\"\n\"%s\"\n\"Hi\"", long_line));
    run_result result = JSONL(TEXT, "-n1");
    assert_failed(result, 1, "line 1: it is not UTF-8");
    assert_contains(result.err, "line 2: ");
    assert_contains(result.err, "limit");
    assert_contains(result.out, "{\"line\": 3, \"text\"");
}
END_TEST

/* Two members, as `cat` joins them, with more than a buffer of blank lines in the first. */
START_TEST(lines_may_be_gzipped) {
    enum { BLANKS = 200000 };
    chat_model();
    for (int member = 0; member < 2; member++) {
        gzFile file = gzopen(TEXT, "ab");
        if (!member) gzputs(file, memset(test_alloc(BLANKS + 1, 1), '\n', BLANKS));
        gzputs(file, "\"Hi\"\r\n");
        ck_assert_int_eq(gzclose(file), Z_OK);
    }
    assert_contains(output_of(JSONL(TEXT, "-n1")), "{\"line\": 200002, \"text\"");
    size_t size;
    char *bytes = read_file(TEXT, &size);
    write_file(TEXT, bytes, size - 3);
    assert_failed(JSONL(TEXT, "-n1"), 1, "cut-off gzip");
}
END_TEST

START_TEST(bench_adds_up_its_sequences) {
    const json_t *result =
        parse_json(output_of(RUN("qrun", "bench", "testdata/models/qwen3.5-text", "--sequences=3",
                                 "--depth=5", "--prompt-tokens=9", "--new-tokens=4", "--json")));
    ck_assert_double_eq(number_at(result, "sequences"), 3);
    ck_assert_double_gt(number_at(result, "decode_tokens_per_s"), 0);
}
END_TEST

void add_tests(TCase *tests) {
    add_each_both_ways(tests, a_prefix_is_computed_once_and_changes_no_token, runs);
    add_each(tests, requests_wait_for_memory, crowded);
    tcase_add_test(tests, answers_come_in_order_whatever_runs_together);
    tcase_add_test(tests, a_line_is_answered_before_the_next_arrives);
    tcase_add_test(tests, a_bad_line_fails_alone);
    tcase_add_test(tests, lines_may_be_gzipped);
    tcase_add_test(tests, bench_adds_up_its_sequences);
}
