/* The generation loop, its config, stop strings and scoring, through the library. */
#include "runner/model/session.h"
#include "tests/support/support.h"

#include "formats/base/text.h"
#include "runner/generate/generation.h"
#include "runner/generate/scoring.h"
#include "runner/generate/stop_filter.h"
#include "tests/support/recordings.h"
#include "tests/support/word_model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char suite_name[] = "generate";

/* Each test is a process, so each has its own. */
static qf_error err;
static qr_model *model;
static qr_tokenizer *tokenizer;
static qr_session *session;
static qr_generation_config config;
static qr_tokens sequence;
static char text[8192];
static size_t calls_left = SIZE_MAX;

static void start_session(const char *directory) {
    qr_options options = exact_options(NULL);
    assert_ok(model = qr_model_open(directory, &err), err);
    assert_ok(session = qr_session_new(model, &options, &err), err);
}

static bool load_config(const char *directory) {
    if (!tokenizer) assert_ok(tokenizer = qr_tokenizer_open(directory, &err), err);
    qf_store store = {0};
    assert_ok(qf_path_format(&store.directory, &err, "%s", directory), err);
    return qr_generation_config_load(&config, &store, tokenizer, &err);
}

static void write_in(const char *directory, const char *name, const char *json) {
    write_text(format_text("%s/%s", directory, name), json);
}

static void restart(void) {
    static const int32_t prompt[] = {5, 77, 301, 12, 150};
    qr_session_rewind(session, 0);
    sequence.count = 0;
    for (size_t i = 0; i < QF_COUNT(prompt); i++) assert_ok(qr_tokens_push(&sequence, prompt[i], &err), err);
    text[0] = '\0';
}

static void open_model(const char *directory, size_t max_new_tokens) {
    start_session(directory);
    assert_ok(load_config(directory), err);
    config.max_new_tokens = max_new_tokens;
    restart();
}

static bool collect(void *context, const char *piece, size_t size) {
    (void)context;
    if (!memchr(piece, 0, size)) assert_ok(qf_check_utf8(piece, size, &err), err);
    ck_assert_uint_lt(strlen(text) + size, sizeof text);
    strncat(text, piece, size);
    return --calls_left > 0;
}

static qr_outcome generate(void) {
    qr_outcome outcome;
    assert_ok(qr_generate(qr_session_engine(session), qr_session_sequence(session), tokenizer, &config,
                          &sequence, (qr_text_sink){.write = collect}, &outcome, &err),
              err);
    return outcome;
}

START_TEST(tokens_match_transformers) {
    json_t *recorded = json_object_get(parse_json(read_file("testdata/sampling.json", NULL)), "generation");
    json_t *prompt = json_object_get(recorded, "prompt"), *cases = json_object_get(recorded, "cases");
    const char *directory = word_model("model", WORD_MODEL_VOCAB, false);
    start_session(directory);
    ck_assert_uint_gt(json_array_size(cases), 0);
    for (size_t c = 0; c < json_array_size(cases); c++) {
        json_t *settings = json_object_get(json_array_get(cases, c), "settings");
        json_t *expected = json_object_get(json_array_get(cases, c), "token_ids");
        json_object_set(settings, "max_new_tokens", json_object_get(recorded, "max_new_tokens"));
        ck_assert_int_eq(json_dump_file(settings, format_text("%s/generation_config.json", directory), 0), 0);
        assert_ok(load_config(directory), err);
        restart();
        qr_outcome outcome = generate();
        ck_assert_uint_eq(outcome.new_tokens, json_array_size(expected));
        ck_assert_int_eq(outcome.reason,
                         outcome.new_tokens < config.max_new_tokens ? QR_STOP_TOKEN : QR_STOP_MAX_NEW_TOKENS);
        json_t *all = json_copy(prompt);
        json_array_extend(all, expected);
        for (size_t i = 0; i < sequence.count; i++)
            ck_assert_msg(sequence.ids[i] == json_integer_value(json_array_get(all, i)),
                          "case %zu, token %zu", c, i);
        json_decref(all);
    }
}
END_TEST

START_TEST(text_keeps_its_leading_space_and_omits_the_stop_token) {
    open_model(word_model("model", WORD_MODEL_VOCAB, false), 3);
    generate();
    const int32_t *new_ids = sequence.ids + sequence.count - 3;
    ck_assert_str_eq(text, format_text(" w%d w%d w%d", new_ids[0], new_ids[1], new_ids[2]));
    char *expected = format_text(" w%d", new_ids[0]);
    config.stop_tokens[config.stop_token_count++] = new_ids[1];
    restart();
    ck_assert_int_eq(generate().reason, QR_STOP_TOKEN);
    ck_assert_str_eq(text, expected);
}
END_TEST

START_TEST(a_cancelled_generation_can_be_continued) {
    open_model(word_model("model", WORD_MODEL_VOCAB, false), 20);
    generate();
    char *whole = format_text("%s", text);
    restart();
    calls_left = 8;
    qr_outcome first = generate();
    ck_assert_int_eq(first.reason, QR_STOP_CANCELLED);
    ck_assert_uint_eq(first.new_tokens, 8);
    ck_assert_uint_eq(first.decode_steps, 7);
    calls_left = SIZE_MAX;
    config.max_new_tokens = 6;
    ck_assert_uint_eq(generate().prefill_tokens, 1);
    /* This time the session already holds the whole sequence. */
    assert_ok(qr_session_feed(session, &sequence.ids[sequence.count - 1], 1, NULL, 0, &err), err);
    generate();
    ck_assert_str_eq(text, whole);
}
END_TEST

START_TEST(padding_rows_are_never_chosen) {
    open_model(word_model("model", 20, false), 100);
    sequence.count = 1;
    config.sampling.no_repeat_ngram = 1;
    config.do_sample = _i;
    qr_outcome outcome = generate();
    ck_assert_int_eq(outcome.reason, QR_STOP_NO_TOKEN_LEFT);
    ck_assert_uint_eq(sequence.count, 20);
    for (size_t i = 0; i < sequence.count; i++) ck_assert_int_lt(sequence.ids[i], 20);
}
END_TEST

START_TEST(byte_tokens_come_out_as_whole_characters) {
    char *directory = copy_directory("testdata/models/llama", "model");
    write_in(directory, "tokenizer.json", read_file("testdata/tokenizers/gpt2-style/tokenizer.json", NULL));
    open_model(directory, 1000);
    config.do_sample = true;
    config.sampling.top_k = 0;
    config.sampling.temperature = 100;
    ck_assert_int_eq(generate().reason, QR_STOP_CONTEXT_FULL);
    ck_assert_uint_eq(sequence.count, WORD_MODEL_CONTEXT);
    assert_contains(text, "\xEF\xBF\xBD"); /* so the bytes did include broken sequences */
}
END_TEST

/* Pieces are separated by "|", in the input and in what is let through. */
static const struct {
    const char *stops[2], *input, *output;
    bool stopped;
} stop_cases[] = {
    {{"END", "!"}, "ab|cE|N|Dx", "ab|c||", true},
    {{"END", "!"}, "aE|N|x|EN", "a||ENx|EN", false},
    {{"aab", "!"}, "a|a|a|b", "||a|", true},
    {{"cd", "bcde"}, "abcdef", "a", true},
    {{"é!", "!!"}, "cafè|é|?|é|!", "cafè||é?||", true},
    {{"x", "y"}, "|x", "|", true},
};

START_TEST(stop_strings_are_held_back) {
    qr_stop_filter filter = {.stops = stop_cases[_i].stops, .stop_count = 2};
    const char *output = "";
    for (const char *piece = stop_cases[_i].input; piece;) {
        size_t size = strcspn(piece, "|");
        bool is_last = piece[size] == '\0';
        assert_ok(qr_stop_filter_push(&filter, piece, size, is_last, &err), err);
        output = format_text("%s%.*s%s", output, (int)filter.ready, filter.text, is_last ? "" : "|");
        piece = is_last ? NULL : piece + size + 1;
    }
    ck_assert_str_eq(output, stop_cases[_i].output);
    ck_assert_int_eq(filter.stopped, stop_cases[_i].stopped);
    qr_stop_filter_release(&filter);
}
END_TEST

START_TEST(stop_tokens_come_from_all_three_files) {
    const char *directory = word_model("model", WORD_MODEL_VOCAB, false);
    write_in(directory, "config.json", "{\"eos_token_id\": 10, \"bos_token_id\": -1}");
    write_in(
        directory, "generation_config.json",
        "\xEF\xBB\xBF{\"eos_token_id\": [11, 10, 12],\r\n\"num_beams\": 4, \"typical_p\": 1.0, \"top_k\": -1,"
        "\"suppress_tokens\": [9], \"bad_words_ids\": [], \"temperature\": null}");
    write_in(directory, "tokenizer_config.json",
             "{\"eos_token\": {\"content\": \"</s>\"}, \"bos_token\": \"<s>\","
             "\"model_max_length\": 1000000000000000019884624838656}");
    assert_ok(load_config(directory), err);
    for (int32_t id = 0; id < 20; id++)
        ck_assert_int_eq(qr_is_stop_token(&config, id), id == 2 || (id >= 10 && id <= 12));
    ck_assert_int_eq(config.bos, 1);
    ck_assert_uint_eq(config.sampling.top_k, 0);
    ck_assert(!qr_check_implemented(&config, &err));
    assert_contains(err.text, "num_beams");
    assert_ok(qr_generation_config_set(&config, "num_beams", 0, &err) && qr_check_implemented(&config, &err),
              err);
}
END_TEST

static const char *const bad_settings[][2] = {
    {"temperature", "-1"},
    {"top_p", "1.5"},
    {"top_k", "2.5"},
    {"bad_words_ids", "[1]"},
    {"stop_strings", "[1]"},
    {"do_sample", "\"yes\""},
    {"repetition_penalty", "0"},
    {"eos_token_id", "[1, \"2\"]"},
};

START_TEST(a_bad_setting_is_named) {
    const char *directory = word_model("model", 8, false), *key = bad_settings[_i][0];
    write_in(directory, "generation_config.json", format_text("{\"%s\": %s}", key, bad_settings[_i][1]));
    ck_assert(!load_config(directory));
    assert_contains(err.text, format_text("generation_config.json: %s must be", key));
}
END_TEST

START_TEST(loss_matches_the_recorded_logits) {
    recording r = load_recording("testdata/models/mistral");
    start_session(r.directory);
    qr_windows windows = {.length = r.tokens, .count = 2};
    for (size_t i = 0; i < 2 * r.tokens; i++)
        assert_ok(qr_tokens_push(&windows.tokens, r.ids[i % r.tokens], &err), err);
    ck_assert_uint_eq(qr_windows_chunk_count(&windows), 4);
    float *logits = guarded_alloc(r.vocab * QR_CHUNK_ROWS * sizeof *logits);
    qr_loss loss = {0};
    for (size_t i = 0; i < 4; i++) {
        qr_chunk step;
        assert_ok(qr_windows_run_chunk(&windows, i, session, logits, &step, &err), err);
        qr_loss_add(&loss, session, logits, &step);
    }
    qr_windows_release(&windows);

    double sum = 0, squares = 0, count = 0;
    for (size_t at = r.tokens / 2; at + 1 < r.tokens; at++) {
        const float *row = r.logits + at * r.vocab;
        double total = 0;
        for (size_t id = 0; id < r.vocab; id++) total += exp((double)row[id]);
        double surprise = log(total) - row[r.ids[at + 1]];
        sum += surprise, squares += surprise * surprise, count++;
    }
    double mean = sum / count, error = exp(mean) * sqrt((squares / count - mean * mean) / (2 * count - 1));
    ck_assert_uint_eq(loss.count, 2 * (size_t)count);
    ck_assert_double_eq_tol(qr_perplexity(&loss) / exp(mean), 1, EXACT_TOLERANCE);
    ck_assert_double_eq_tol(qr_perplexity_error(&loss) / error, 1, EXACT_TOLERANCE);
}
END_TEST

START_TEST(windows_start_with_bos_if_the_tokenizer_adds_it) {
    static const int32_t expected[2][8] = {{4, 5, 3, 7, 5, 5, 4, 4}, {1, 4, 5, 3, 1, 5, 5, 4}};
    assert_ok(load_config(word_model("model", 8, _i)), err);
    write_text(scratch_path("text"), "ab ébbaab");
    qr_windows windows;
    assert_ok(qr_windows_load(&windows, scratch_path("text"), tokenizer, 4, 0, &err), err);
    ck_assert_uint_eq(windows.count, 2);
    ck_assert_mem_eq(windows.tokens.ids, expected[_i], sizeof expected[_i]);
    qr_windows_release(&windows);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, tokens_match_transformers);
    tcase_add_test(tests, text_keeps_its_leading_space_and_omits_the_stop_token);
    tcase_add_test(tests, a_cancelled_generation_can_be_continued);
    add_both_ways(tests, padding_rows_are_never_chosen);
    tcase_add_test(tests, byte_tokens_come_out_as_whole_characters);
    add_each(tests, stop_strings_are_held_back, stop_cases);
    tcase_add_test(tests, stop_tokens_come_from_all_three_files);
    add_each(tests, a_bad_setting_is_named, bad_settings);
    tcase_add_test(tests, loss_matches_the_recorded_logits);
    add_both_ways(tests, windows_start_with_bos_if_the_tokenizer_adds_it);
}
