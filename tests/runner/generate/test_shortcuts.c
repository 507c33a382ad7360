/* The ways past the bandwidth limit: the two-stage head, and speculation. */
#include "pack/sketch.h"
#include "runner/generate/draft.h"
#include "tests/support/conversion.h"
#include "tests/support/recordings.h"
#include "tests/support/word_model.h"

#include <math.h>
#include <string.h>

const char suite_name[] = "shortcuts";

enum { WIDE_VOCAB = 8 * QR_SHORTLIST_TILES * QF_TILE_ROWS + 5, POSITIONS = 40 };

/* The tiny Llama with a vocabulary far wider than the shortlist, in rows that have much in common. */
static char *wide_model(void) {
    char *directory = copy_directory("testdata/models/llama", "wide");
    json_t *config = parse_json(read_file(scratch_path("wide/config.json"), NULL));
    size_t cols = (size_t)number_at(config, "hidden_size");
    float *rows = random_weights(WIDE_VOCAB * cols);
    for (size_t i = 0; i < WIDE_VOCAB * cols; i++) rows[i] = rows[i] / 4 + (float)(i % cols % 5) - 2;
    const char *const names[] = {"model.embed_tokens.weight", "lm_head.weight"};
    for (size_t i = 0; i < QF_COUNT(names); i++)
        change_safetensors(scratch_path("wide/model.safetensors"),
                           (test_tensor){names[i], "F32", format_text("[%d, %zu]", WIDE_VOCAB, cols), rows,
                                         WIDE_VOCAB * cols * sizeof *rows});
    update_json_file(scratch_path("wide/config.json"), format_text("{\"vocab_size\": %d}", WIDE_VOCAB));
    return directory;
}

static size_t top_token(const float *logits) {
    size_t top = 0;
    for (size_t id = 1; id < WIDE_VOCAB; id++) top = logits[id] > logits[top] ? id : top;
    return top;
}

static void assert_shortlist_is_exact(const float *staged, const float *whole) {
    size_t exact = 0, top = top_token(whole);
    double mean = 0, spread = 0, error = 0;
    for (size_t id = 0; id < WIDE_VOCAB; id++) mean += whole[id] / (double)WIDE_VOCAB;
    for (size_t id = 0; id < WIDE_VOCAB; id++) {
        exact += staged[id] == whole[id];
        spread += pow(whole[id] - mean, 2);
        error += pow(staged[id] - whole[id], 2);
    }
    ck_assert_uint_eq(top_token(staged), top);
    ck_assert_float_eq(staged[top], whole[top]);
    ck_assert_uint_gt(exact, (size_t)(QR_SHORTLIST_TILES - 1) * QF_TILE_ROWS);
    ck_assert_uint_lt(exact, WIDE_VOCAB / 4);
    ck_assert_double_lt(sqrt(error / spread), 0.15); /* int4's own error is under a tenth */
}

static const char *const sketched_heads[] = {"int8", "f16", "int8:row"};

START_TEST(two_stages_score_the_best_exactly_and_estimate_the_rest) {
    recording r = load_recording("testdata/models/llama");
    r.vocab = WIDE_VOCAB;
    r.tokens = POSITIONS;
    CONVERT(wide_model(), "--head", sketched_heads[_i], "--head-sketch");
    const float *whole = replay(&r, scratch_path("out"), (qr_options){.threads = 1}, 3);
    const float *staged =
        replay(&r, scratch_path("out"), (qr_options){.threads = 2, .two_stage_head = true}, 3);
    for (size_t row = 0; row < POSITIONS; row++)
        assert_shortlist_is_exact(staged + row * WIDE_VOCAB, whole + row * WIDE_VOCAB);
}
END_TEST

static double bytes_per_token(const char *option) {
    return number_at(parse_json(output_of(RUN("qrun", "bench", scratch_path("out"), "--json",
                                              "--prompt-tokens=0", "--new-tokens=1", option))),
                     "bytes_per_token");
}

START_TEST(a_sketch_costs_bytes_on_disk_and_changes_nothing_unasked) {
    char *source = wide_model();
    double plain_size = number_at(CONVERT(source), "total_bytes"), plain_read = bytes_per_token(NULL);
    char *plain = output_of(RUN("qrun", "logits", scratch_path("out"), "--ids", "1,2"));
    assert_contains(RUN("qrun", "bench", scratch_path("out"), "--two-stage-head").err, "--head-sketch");

    ck_assert_double_gt(number_at(CONVERT(source, "--head-sketch"), "total_bytes"), plain_size);
    ck_assert(strcmp(output_of(RUN("qrun", "logits", scratch_path("out"), "--ids", "1,2")), plain) == 0);
    ck_assert_double_eq(bytes_per_token(NULL), plain_read);
    ck_assert_double_lt(bytes_per_token("--two-stage-head"), plain_read);
    output_of(RUN("qquant", "verify", scratch_path("out"), "--source", source));
    assert_contains(json_string_value(json_array_get(
                        json_object_get(CONVERT(source, "--head", "int4", "--head-sketch"), "warnings"), 0)),
                    "no effect");
}
END_TEST

START_TEST(drafts_continue_the_longest_match) {
    static const int32_t ids[] = {1, 2, 3, 4, 5, 6, 7, 9, 2, 3, 4, 8, 1, 2, 3, 4},
                         loop[] = {5, 6, 5, 6, 5, 6, 5, 6};
    int32_t draft[8];
    ck_assert_uint_eq(qr_draft(ids, QF_COUNT(ids), draft, 8), 2);
    ck_assert_mem_eq(draft, ((int32_t[]){5, 6}), 2 * sizeof *draft);
    ck_assert_uint_eq(qr_draft(ids, QF_COUNT(ids), draft, 1), 1);
    for (size_t count = 1; count <= 10; count++) ck_assert_uint_eq(qr_draft(ids, count, draft, 8), 0);
    ck_assert_uint_eq(qr_draft(loop, QF_COUNT(loop), draft, 8), 4);
    ck_assert_mem_eq(draft, loop, 4 * sizeof *draft);
}
END_TEST

START_TEST(speculation_changes_no_token) {
    static const char *const settings[][2] = {
        {"--temperature=0", "-n300"}, {"--temperature=0", "-n97"}, {"--top-k=2", "-n300"}};
    CONVERT(word_model("source", 8, true));
    size_t right = 0, guessed = 0;
    for (size_t i = 0; i < 3 * QF_COUNT(settings); i++) {
        run_result runs[2];
        for (size_t guess = 0; guess < 2; guess++)
            runs[guess] =
                RUN("qrun", "generate", scratch_path("out"), "-p", &"ab ab ab ab ab ab ab"[3 * (i / 3)],
                    "--seed=3", "--min-new-tokens=90", "--json-stats", settings[i % 3][0], settings[i % 3][1],
                    guess ? "--speculate" : NULL);
        ck_assert_str_eq(output_of(runs[1]), output_of(runs[0]));
        json_t *plain = parse_json(runs[0].err), *stats = parse_json(runs[1].err);
        ck_assert(json_equal(json_object_get(stats, "token_ids"), json_object_get(plain, "token_ids")));
        ck_assert_double_eq(number_at(plain, "guessed_tokens"), 0);
        right += (size_t)number_at(stats, "right_guesses");
        guessed += (size_t)number_at(stats, "guessed_tokens");
    }
    ck_assert_uint_gt(right, 20);
    ck_assert_uint_gt(guessed, right);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, two_stages_score_the_best_exactly_and_estimate_the_rest, sketched_heads);
    tcase_add_test(tests, a_sketch_costs_bytes_on_disk_and_changes_nothing_unasked);
    tcase_add_test(tests, drafts_continue_the_longest_match);
    tcase_add_test(tests, speculation_changes_no_token);
}
