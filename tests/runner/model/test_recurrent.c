/* What is particular to HRM-Text and Qwen3.5. test_architectures.c compares their logits with transformers'.
 */
#include "runner/library/qrun.h"
#include "tests/support/calibration.h"
#include "tests/support/inputs.h"
#include "tests/support/recordings.h"

#include <math.h>
#include <string.h>

const char suite_name[] = "recurrent";

#define HRM "testdata/models/hrm-text"
#define QWEN "testdata/models/qwen3.5"
#define EXACT "--activations=f32", "--kv=f32"

static char *ids_text(const recording *r) {
    char *text = format_text("%d", r->ids[0]);
    for (size_t i = 1; i < r->tokens; i++) text = format_text("%s,%d", text, r->ids[i]);
    return text;
}

static float *printed_logits(run_result result, const recording *r) {
    const json_t *rows = parse_json(output_of(result));
    float *logits = test_alloc(r->tokens * r->vocab, sizeof *logits);
    for (size_t i = 0; i < r->tokens * r->vocab; i++)
        logits[i] =
            (float)json_number_value(json_array_get(json_array_get(rows, i / r->vocab), i % r->vocab));
    return logits;
}

static char *changed_hrm(const char *changes) {
    char *model = copy_directory(HRM, "source");
    update_json_file(scratch_path("source/config.json"), requote(changes));
    return model;
}

static const char *const respellings[] = {"{}", "{'num_hidden_layers': 4, 'num_layers_per_stack': null}",
                                          "{'embedding_scale': null, 'initializer_range': 0.333333333}",
                                          "{'H_cycles': 1, 'L_cycles': 5}"};

START_TEST(prefill_is_the_prompt_and_flags_set_the_cycles) {
    recording r = load_recording(HRM);
    run_result result = RUN("qrun", "logits", changed_hrm(respellings[_i]), "--ids", ids_text(&r),
                            "--prefill=13", "--h-cycles=2", "--l-cycles=3", EXACT);
    assert_logits_near(printed_logits(result, &r), r.logits, r.tokens, r.vocab, EXACT_TOLERANCE,
                       respellings[_i]);
}
END_TEST

START_TEST(more_cycles_than_the_configs_get_their_own_cache) {
    recording r = load_recording(HRM);
    qr_options options = exact_options(NULL);
    const float *expected = replay(&r, changed_hrm("{'H_cycles': 3, 'L_cycles': 4}"), options, 1);
    options.own[0] = 3;
    options.own[1] = 4;
    assert_logits_near(replay(&r, HRM, options, 1), expected, r.tokens, r.vocab, 0, "cycles");
    assert_failed(RUN("qrun", "logits", QWEN, "--ids=1", "--h-cycles=2"), 1, "no cycles");
}
END_TEST

/* With RoPE slowed to a halt, the order of a prompt's tokens doesn't matter if each sees all. */
START_TEST(a_prompt_longer_than_a_batch_is_seen_whole) {
    enum { LONG = 600 };
    recording r = load_recording(HRM), reversed;
    int32_t *ids = test_alloc(2 * (size_t)LONG, sizeof *ids);
    for (size_t i = 0; i < LONG; i++) ids[i] = ids[2 * LONG - 1 - i] = (int32_t)(i * r.vocab / LONG);
    r = reversed = (recording){.tokens = LONG, .vocab = r.vocab, .ids = ids, .prompt = LONG};
    reversed.ids = ids + LONG;
    const char *model = changed_hrm(
        "{'max_position_embeddings': 1024, 'rope_parameters': {'rope_type': 'linear', 'factor': 1e30}}");
    const float *forward = replay(&r, model, exact_options(NULL), LONG),
                *backward = replay(&reversed, model, exact_options(NULL), LONG);
    for (size_t i = 0; i < LONG; i += 37)
        assert_logits_near(forward + i * r.vocab, backward + (LONG - 1 - i) * r.vocab, 1, r.vocab,
                           EXACT_TOLERANCE, "reversed");
}
END_TEST

START_TEST(a_prompt_is_never_partly_kept) {
    qf_error err;
    recording r = load_recording(HRM);
    qr_model *model = qr_model_open(HRM, &err);
    qr_session *session = qr_session_new(model, &(qr_options){.threads = 1}, &err);
    assert_ok(qr_session_feed(session, r.ids, r.prompt, NULL, 0, &err), err);
    qr_session_rewind(session, r.prompt - 1);
    ck_assert_uint_eq(qr_session_length(session), 0);
    qr_session_free(session);
    qr_model_close(model);
}
END_TEST

/* The recording's prompt is half of this window. */
START_TEST(perplexity_takes_half_a_window_as_the_prompt) {
    recording r = load_recording(HRM);
    char *text = letter_text(2 * r.prompt, 5);
    int32_t *ids = test_alloc(2 * r.prompt, sizeof *ids);
    for (size_t i = 0; i < 2 * r.prompt; i++) ids[i] = text[i] == '\n' ? 0 : text[i] - '@';
    r.ids = ids;
    r.tokens = 2 * r.prompt;
    const float *logits = replay(&r, HRM, exact_options(NULL), 1);
    double loss = 0;
    for (size_t at = r.prompt; at + 1 < r.tokens; at++) {
        double total = 0;
        for (size_t id = 0; id < r.vocab; id++) total += expf(logits[at * r.vocab + id]);
        loss += (log(total) - logits[at * r.vocab + ids[at + 1]]) / (double)(r.prompt - 1);
    }
    write_text(TEXT, text);
    run_result result = RUN("qrun", "perplexity", letter_model("hrm-text", "source"), "--text", TEXT,
                            "--context=26", "--json", EXACT);
    ck_assert_double_eq_tol(log(number_at(parse_json(output_of(result)), "perplexity")), loss, 1e-4);
}
END_TEST

/* Ids 60 to 66. */
static char *conditioned_model(void) {
    static const char *const specials[] = {"im_start",   "im_end",   "object_ref_start", "object_ref_end",
                                           "quad_start", "quad_end", "box_end"};
    char *model = letter_model("hrm-text", "source"), *list = "";
    for (size_t i = 0; i < QF_COUNT(specials); i++)
        list = format_text("%s%s{'id': %zu, 'content': '<|%s|>', 'special': true, 'normalized': false, "
                           "'single_word': false, 'lstrip': false, 'rstrip': false}",
                           list, i ? "," : "", LETTERS + i, specials[i]);
    update_json_file(scratch_path("source/tokenizer.json"),
                     requote(format_text("{'added_tokens': [%s]}", list)));
    return model;
}

START_TEST(the_prompt_goes_in_its_frame) {
    const char *model = conditioned_model();
    ck_assert_str_eq(output_of(RUN("qrun", "tokenize", model, "-p", "AB")), "[60, 62, 1, 2, 61]\n");
    ck_assert_str_eq(output_of(RUN("qrun", "tokenize", model, "-p", "A", "--condition", "Synth, cot")),
                     "[60, 65, 63, 1, 61]\n");
    ck_assert_str_eq(output_of(RUN("qrun", "tokenize", model, "-p", "A<|im_end|>", "--condition=none")),
                     "[1, 61]\n");
    ck_assert_ptr_null(strstr(output_of(RUN("qrun", "tokenize", model, "-p", "<|box_end|>")), "66"));
    assert_failed(RUN("qrun", "tokenize", model, "-p", "A", "--condition=cot,"), 1,
                  "direct, cot, noisy and synth");
    assert_failed(RUN("qrun", "tokenize", letter_model("llama", "llama"), "-p", "A", "--condition=cot"), 1,
                  "HRM-Text");
}
END_TEST

START_TEST(an_answer_ends_with_its_own_tokens) {
    run_result result = RUN("qrun", "generate", conditioned_model(), "-p", "AB", "--temperature=100",
                            "--top-k=0", "--seed=1", "--json-stats");
    const json_t *stats = parse_json(result.err), *ids = json_object_get(stats, "token_ids");
    json_int_t last = json_integer_value(json_array_get(ids, json_array_size(ids) - 1));
    ck_assert_str_eq(text_at(stats, "stop_reason"), "stop_token");
    ck_assert(last == 61 || last == 66);
}
END_TEST

static const struct {
    const char *model, *changes, *message;
} refusals[] = {
    {HRM, "{'num_key_value_heads': 1}", "num_key_value_heads"},
    {HRM, "{'H_cycles': 0}", "H_cycles"},
    {HRM, "{'head_dim': null}", "gqkv_proj"},
    {QWEN "-text", "{'layer_types': ['linear_attention', 'sliding_attention', 'full_attention']}",
     "layer_types[1]"},
    {QWEN "-text", "{'attn_output_gate': false}", "attn_output_gate"},
    {QWEN "-text", "{'linear_num_key_heads': 2}", "multiple"},
    {QWEN "-text", "{'linear_conv_kernel_dim': 4}", "conv1d"},
    {QWEN, "{'text_config': {}}", "text_config: vocab_size"},
};

START_TEST(a_config_that_does_not_fit_is_refused) {
    const char *model = copy_directory(refusals[_i].model, "source");
    update_json_file(scratch_path("source/config.json"), requote(refusals[_i].changes));
    assert_failed(RUN("qrun", "logits", model, "--ids=1"), 1, refusals[_i].message);
}
END_TEST

START_TEST(stacks_of_different_depths_are_refused) {
    const char *model = copy_directory(HRM, "source");
    change_safetensors(scratch_path("source/model.safetensors"),
                       (test_tensor){.name = "model.H_module.layers.1.mlp.down_proj.weight"});
    assert_failed(RUN("qrun", "logits", model, "--ids=1"), 1, "L_module has 2 layers and H_module 1");
}
END_TEST

static const char *const families[] = {"hrm-text", "qwen3.5", "topogpt2"};

START_TEST(wrong_guesses_leave_no_trace) {
    CONVERT(letter_model(families[_i], "source"));
    const char *prompt = "ABCDAABCDEABCDFABCD";
    size_t wrong = 0;
    for (int seed = 0; seed < 3; seed++) {
        run_result runs[2];
        for (size_t guess = 0; guess < 2; guess++)
            runs[guess] = RUN("qrun", "generate", OUT, "-p", prompt, "--top-k=2", "--temperature=9",
                              format_text("--seed=%d", seed), "-n200", "--json-stats", "--threads=1",
                              guess ? "--speculate" : NULL);
        ck_assert_str_eq(output_of(runs[1]), output_of(runs[0]));
        wrong += (size_t)(number_at(parse_json(runs[1].err), "guessed_tokens") -
                          number_at(parse_json(runs[1].err), "right_guesses"));
    }
    ck_assert_uint_gt(wrong, 0);
}
END_TEST

/* Only the last layer is rounded. In HRM-Text the others run after it too. */
START_TEST(eval_finds_the_layer_at_fault) {
    static const char *const globs[] = {"*H_module.layers.1.*", "*.layers.3.*", "layers.1.*"};
    CONVERT(letter_model(families[_i], "source"), "-t", "f32", "--set", format_text("%s=int3", globs[_i]));
    write_text(TEXT, letter_text(64, 1));
    const json_t *result = parse_json(output_of(RUN("qquant", "eval", OUT, "--reference", SOURCE, "--text",
                                                    TEXT, "--context=64", "--by-layer", "--json", EXACT)));
    const json_t *layers = json_object_get(result, "layers");
    for (size_t i = 0, count = json_array_size(layers); i < count; i++)
        ck_assert_int_eq(number_at(json_array_get(layers, i), "own_error") > 1e-4, i + 1 == count);
    ck_assert_int_eq(number_at(json_array_get(layers, 0), "accumulated_error") > 1e-4, _i == 0);
    ck_assert_double_gt(number_at(parse_json(output_of(RUN("qrun", "bench", OUT, "--json", "--depth=9",
                                                           "--prompt-tokens=5", "--new-tokens=3"))),
                                  "decode_tokens_per_s"),
                        0);
}
END_TEST

START_TEST(calibration_to_a_size_beats_plain_rounding) {
    const char *model = letter_model(families[_i], "source"), *unseen = letter_text(512, 2);
    write_text(TEXT, letter_text(1024, 1));
    double size = number_at(CONVERT(model, "-t", "int4"), "total_bytes"),
           plain = number_at(evaluate_output(unseen), "kl_mean");
    CONVERT(model, "--calibrate", TEXT, "--calibration-tokens=256", "--steps=search,feedback",
            format_text("--target-size=%.0f", size));
    ck_assert_double_lt(number_at(evaluate_output(unseen), "kl_mean"), 0.8 * plain);
}
END_TEST

static bool append_text(void *all, const char *text, size_t size) {
    return strncat(all, text, size);
}

START_TEST(the_library_answers_one_message_in_the_frame) {
    const char *path = conditioned_model();
    qrun_model *model = qrun_model_open(path);
    qrun_session *session = qrun_session_new(model, 0, 1);
    const qrun_message messages[] = {{"user", "AB"}, {"user", "C"}};
    char text[64] = "";
    ck_assert(qrun_set(session, "max_new_tokens", 8) && qrun_chat(session, messages, 1, append_text, text));
    ck_assert_str_eq(format_text("%s\n", text), output_of(RUN("qrun", "generate", path, "-pAB", "-n8")));
    ck_assert(!qrun_chat(session, messages, 2, append_text, text));
    assert_contains(qrun_error(), "one message");
    qrun_session_free(session);
    qrun_model_close(model);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, prefill_is_the_prompt_and_flags_set_the_cycles, respellings);
    tcase_add_test(tests, more_cycles_than_the_configs_get_their_own_cache);
    tcase_add_test(tests, a_prompt_longer_than_a_batch_is_seen_whole);
    tcase_add_test(tests, a_prompt_is_never_partly_kept);
    tcase_add_test(tests, perplexity_takes_half_a_window_as_the_prompt);
    tcase_add_test(tests, the_prompt_goes_in_its_frame);
    tcase_add_test(tests, an_answer_ends_with_its_own_tokens);
    add_each(tests, a_config_that_does_not_fit_is_refused, refusals);
    tcase_add_test(tests, stacks_of_different_depths_are_refused);
    add_each(tests, wrong_guesses_leave_no_trace, families);
    add_each(tests, eval_finds_the_layer_at_fault, families);
    add_each(tests, calibration_to_a_size_beats_plain_rounding, families);
    tcase_add_test(tests, the_library_answers_one_message_in_the_frame);
}
