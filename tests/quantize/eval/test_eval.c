/* `qquant eval`. tests/oracle/check_eval.py compares it with PyTorch on a real model. */
#include "quantize/eval/divergence.h"
#include "quantize/eval/eval.h"
#include "quantize/eval/saved.h"
#include "quantize/source/converted.h"
#include "tests/support/conversion.h"
#include "tests/support/divergence.h"
#include "tests/support/inputs.h"
#include "tests/support/word_model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

const char suite_name[] = "eval";

#define EXACT "--activations=f32", "--kv=f32"
#define OUT scratch_path("out")
#define SOURCE scratch_path("source")
#define TEXT scratch_path("text")
#define EVAL(...) RUN("qquant", "eval", "--reference", SOURCE, "--text", TEXT, __VA_ARGS__)
#define EVAL_JSON(...) parse_json(output_of(EVAL("--json", __VA_ARGS__)))

enum { VOCAB = WORD_MODEL_VOCAB, TEXT_TOKENS = 600, FIRST_LETTER_ID = 3 };
static const char letters[] = " ab";

/* A model, and a text in which each byte is a token. A newline is <unk>. */
static void write_inputs(void) {
    word_model("source", VOCAB, false);
    char *text = test_alloc(TEXT_TOKENS + 1, 1);
    uint64_t state = 1;
    for (size_t i = 0; i < TEXT_TOKENS; i++) text[i] = letters[random_bits(&state) % 3];
    text[TEXT_TOKENS - 100] = '\n';
    write_text(TEXT, text);
}

static void convert_to_int4(void) {
    write_inputs();
    CONVERT(SOURCE, "-t", "int4");
}

static qq_eval_state saved_state(const char *directory) {
    json_t *result;
    qf_error err;
    qq_eval_state state = qq_eval_load(directory, &result, &err);
    ck_assert((result != NULL) == (state == QQ_EVAL_CURRENT));
    json_decref(result);
    return state;
}

static double log_probability(const float *logits, size_t vocab, size_t id) {
    double sum = 0;
    for (size_t i = 0; i < vocab; i++) sum += exp((double)logits[i] - logits[id]);
    return -log(sum);
}

static double plain_kl(const float *reference, const float *logits, size_t vocab) {
    double p_shift = log_probability(reference, vocab, 0) - reference[0];
    double q_shift = log_probability(logits, vocab, 0) - logits[0], kl = 0;
    for (size_t i = 0; i < vocab; i++)
        kl += exp(reference[i] + p_shift) * (reference[i] + p_shift - logits[i] - q_shift);
    return kl;
}

static const struct {
    size_t vocab;
    float spread, noise;
} rows[] = {{1, 1, 1}, {15, 3, 1}, {16, 3, 0.01F}, {1001, 10, 0.3F}, {50257, 15, 0.05F}, {333, 100, 100}};

START_TEST(a_row_matches_the_definition) {
    size_t vocab = rows[_i].vocab, target = vocab - 1;
    float *reference = guarded_alloc(vocab * sizeof(float)), *logits = guarded_alloc(vocab * sizeof(float));
    uint64_t state = 7;
    for (size_t i = 0; i < vocab; i++) {
        reference[i] = rows[_i].spread * random_uniform(&state) - 120;
        logits[i] = reference[i] + rows[_i].noise * random_uniform(&state) + 200;
    }
    qq_divergence d = divergence_of_row(reference, logits, vocab, (int32_t)target);
    double kl = plain_kl(reference, logits, vocab);
    ck_assert_double_eq_tol(d.kl, kl, 3e-7 * (1 + kl));
    ck_assert_double_eq_tol(d.loss, -log_probability(logits, vocab, target), 1e-6);
    ck_assert_double_eq_tol(d.reference_loss, -log_probability(reference, vocab, target), 1e-6);
    d = divergence_of_row(reference, reference, vocab, 0);
    ck_assert(d.kl == 0 && d.same_top && d.loss == d.reference_loss);
}
END_TEST

START_TEST(the_first_of_equal_logits_is_the_top) {
    float tied[40] = {[20] = 1, [37] = 1}, first[40] = {[20] = 5}, second[40] = {[37] = 5};
    ck_assert(divergence_of_row(tied, first, 40, 0).same_top);
    ck_assert(!divergence_of_row(tied, second, 40, 0).same_top);
}
END_TEST

START_TEST(statistics_of_known_tokens) {
    const qq_divergence tokens[] = {{7, 1, 2, true}, {1, 2, 2, false}, {3, 3, 2, true}, {1, 6, 2, true}};
    qq_tally tally;
    qf_error err;
    assert_ok(qq_tally_init(&tally, 4, &err), err);
    qq_tally_add(&tally, tokens, 1);
    qq_statistics s = qq_tally_statistics(&tally);
    ck_assert(s.kl_mean == 7 && s.kl_p99 == 7 && s.kl_standard_error == 0);
    qq_tally_add(&tally, tokens + 1, 3);
    s = qq_tally_statistics(&tally);
    qq_tally_release(&tally);
    ck_assert(s.kl_mean == 3 && s.kl_median == 2 && s.kl_max == 7 && s.top1_agreement == 0.75);
    ck_assert_double_eq_tol(s.kl_p99, 6.88, 1e-12);
    ck_assert_double_eq_tol(s.kl_standard_error, sqrt(2), 1e-12);
    ck_assert_double_eq_tol(s.perplexity, exp(3), 1e-12);
    ck_assert_double_eq_tol(s.reference_perplexity, exp(2), 1e-12);
}
END_TEST

static int id_at(const char *text, size_t position) {
    return FIRST_LETTER_ID + (int)(strchr(letters, text[position]) - letters);
}

/* [count][VOCAB], from qrun. */
static float *logits_of(const char *model, const char *text, size_t count) {
    const char *ids = format_text("%d", id_at(text, 0));
    for (size_t i = 1; i < count; i++) ids = format_text("%s,%d", ids, id_at(text, i));
    json_t *printed = parse_json(output_of(RUN("qrun", "logits", model, "--ids", ids, EXACT)));
    float *logits = test_alloc(count * VOCAB, sizeof *logits);
    for (size_t i = 0; i < count * VOCAB; i++)
        logits[i] = (float)json_number_value(json_array_get(json_array_get(printed, i / VOCAB), i % VOCAB));
    return logits;
}

/* A window of 200 takes a whole chunk and a short one. */
START_TEST(figures_follow_from_the_logits) {
    enum { LENGTH = 200, WINDOWS = 2, SCORED = WINDOWS * 99 };
    convert_to_int4();
    double kl = 0, loss = 0, reference_loss = 0;
    for (size_t window = 0; window < WINDOWS; window++) {
        const char *text = read_file(TEXT, NULL) + window * LENGTH;
        const float *reference = logits_of(SOURCE, text, LENGTH), *logits = logits_of(OUT, text, LENGTH);
        for (size_t i = LENGTH / 2; i + 1 < LENGTH; i++) {
            kl += plain_kl(reference + i * VOCAB, logits + i * VOCAB, VOCAB);
            loss -= log_probability(logits + i * VOCAB, VOCAB, (size_t)id_at(text, i + 1));
            reference_loss -= log_probability(reference + i * VOCAB, VOCAB, (size_t)id_at(text, i + 1));
        }
    }
    json_t *result = EVAL_JSON(OUT, "--context=200", "--windows=2", EXACT);
    ck_assert(number_at(result, "tokens") == SCORED && number_at(result, "windows") == WINDOWS);
    ck_assert_double_eq_tol(number_at(result, "kl_mean") / (kl / SCORED), 1, 1e-4);
    ck_assert_double_eq_tol(log(number_at(result, "perplexity")), loss / SCORED, 1e-5);
    ck_assert_double_eq_tol(log(number_at(result, "reference_perplexity")), reference_loss / SCORED, 1e-5);
    ck_assert_str_eq(text_at(result, "reference"), "source");
    ck_assert_str_eq(text_at(json_object_get(result, "text"), "name"), "text");
    ck_assert_uint_eq(json_array_size(json_object_get(result, "warnings")), 0);
}
END_TEST

START_TEST(only_the_model_takes_the_run_options) {
    write_inputs();
    json_t *exact = EVAL_JSON(SOURCE, EXACT), *rounded = EVAL_JSON(SOURCE, "--kv=int4");
    ck_assert(number_at(exact, "kl_max") == 0 && number_at(exact, "top1_agreement") == 1);
    ck_assert_double_gt(number_at(rounded, "kl_mean"), 1e-4);
    ck_assert_double_eq(number_at(rounded, "reference_perplexity"), number_at(exact, "perplexity"));
    ck_assert_str_eq(text_at(rounded, "kv"), "int4");
    ck_assert_str_eq(text_at(exact, "activations"), "f32");
    ck_assert(!qf_has_file(SOURCE, QQ_EVAL_NAME));
}
END_TEST

START_TEST(the_form_of_the_text_changes_nothing) {
    convert_to_int4();
    json_t *plain = EVAL_JSON(OUT);
    save_as_on_windows(TEXT);
    const char *text = read_file(TEXT, NULL);
    gzFile packed = gzopen(TEXT, "wb");
    ck_assert(gzputs(packed, text) > TEXT_TOKENS && gzclose(packed) == Z_OK);
    ck_assert(json_equal(EVAL_JSON(OUT), plain));
}
END_TEST

START_TEST(several_models_score_as_each_alone) {
    convert_to_int4();
    const char *int4 = copy_directory(OUT, "int4");
    CONVERT(SOURCE, "-t", "int8");
    run_result run = EVAL(int4, scratch_path("missing"), OUT, "--json", "--by-layer", "--max-kl=0");
    assert_failed(run, 1, "missing");
    json_t *results = parse_json(run.out);
    ck_assert(json_array_size(results) == 3 && json_is_null(json_array_get(results, 1)));
    ck_assert(saved_state(int4) == QQ_EVAL_CURRENT && saved_state(OUT) == QQ_EVAL_CURRENT);
    ck_assert(json_equal(json_array_get(results, 0), EVAL_JSON(int4, "--by-layer")));
    ck_assert(json_equal(json_array_get(results, 2), EVAL_JSON(OUT, "--by-layer")));
}
END_TEST

static double layer_figure(const json_t *result, size_t layer, const char *key) {
    return number_at(json_array_get(json_object_get(result, "layers"), layer), key);
}

static json_t *by_layer_with_int4(const char *glob) {
    CONVERT(SOURCE, "-t", "bf16", "--head=bf16", "--embedding=bf16", "--set", format_text("%s=int4", glob));
    return EVAL_JSON(OUT, "--by-layer", EXACT);
}

START_TEST(by_layer_finds_the_one_rounded_tensor) {
    write_inputs();
    json_t *r = by_layer_with_int4("*.0.mlp.down_proj.weight");
    ck_assert(layer_figure(r, 0, "own_error") > 0.01 && layer_figure(r, 1, "accumulated_error") > 0.01);
    ck_assert(layer_figure(r, 1, "own_error") == 0);
    ck_assert(number_at(r, "embedding_error") == 0 && number_at(r, "head_kl") == 0);

    r = by_layer_with_int4("*embed_tokens*");
    ck_assert(number_at(r, "embedding_error") > 0.01 && layer_figure(r, 0, "accumulated_error") > 0.01);
    ck_assert(layer_figure(r, 0, "own_error") == 0);

    r = by_layer_with_int4("lm_head*");
    ck_assert(layer_figure(r, 1, "accumulated_error") == 0);
    ck_assert_double_eq_tol(number_at(r, "head_kl") / number_at(r, "kl_mean"), 1, 1e-4);
    assert_contains(output_of(EVAL(OUT, "--by-layer", EXACT)),
                    format_text("head alone gives a mean KL of %.6f", number_at(r, "head_kl")));
}
END_TEST

START_TEST(max_kl_sets_the_status) {
    convert_to_int4();
    double kl = number_at(EVAL_JSON(OUT, "--no-save"), "kl_mean");
    ck_assert(saved_state(OUT) == QQ_EVAL_ABSENT);
    assert_failed(EVAL(OUT, format_text("--max-kl=%g", kl * 0.99)), 3, "over the limit");
    ck_assert(saved_state(OUT) == QQ_EVAL_CURRENT);
    assert_contains(output_of(EVAL(OUT, format_text("--max-kl=%g", kl * 1.01))), format_text("%.6f", kl));
}
END_TEST

START_TEST(a_reference_of_another_kind_is_refused) {
    convert_to_int4();
    const char *other = copy_directory("testdata/models/gpt2", "gpt2");
    assert_failed(EVAL(other), 1, "but the reference's is");
    const char *adds_bos = word_model("adds-bos", VOCAB, true);
    assert_failed(EVAL(OUT, "--reference", adds_bos), 1, "give different tokens");
    assert_failed(EVAL(OUT, "--reference", scratch_path("missing")), 1, "the reference: ");
    assert_failed(EVAL(OUT, "--context=257"), 1, "more than the model's 256");
    assert_failed(RUN("qquant", "eval", OUT, "--text", TEXT), 2, "--reference");
    assert_failed(RUN("qquant", "eval", OUT, "--reference", SOURCE), 2, "--text");
    write_text(TEXT, "ab");
    assert_failed(EVAL(OUT), 1, "don't fill a window");
    ck_assert(saved_state(OUT) == QQ_EVAL_ABSENT);
}
END_TEST

static void set_first_norm_weight(const char *model, uint16_t bf16) {
    const char *file = format_text("%s/model.safetensors", model);
    test_tensor norm = read_tensor(file, "model.norm.weight");
    uint16_t *weights = memcpy(test_alloc(norm.bytes, 1), norm.data, norm.bytes);
    weights[0] = bf16;
    norm.data = weights;
    change_safetensors(file, norm);
}

START_TEST(a_reference_that_is_not_the_source_is_named) {
    convert_to_int4();
    assert_failed(EVAL(OUT, "--windows=3"), 0, "fills only 2 of the 3 windows");
    assert_failed(EVAL(OUT, "--reference", OUT, "--windows=1"), 0, "a conversion itself");
    ck_assert_double_gt(number_at(parse_json(read_file(scratch_path("out/eval.json"), NULL)), "windows"), 1);
    assert_failed(EVAL(SOURCE, "--reference", OUT), 0, "are they swapped?");
    update_json_file(scratch_path("source/config.json"), "{\"rms_norm_eps\": 0.1}");
    assert_failed(EVAL(OUT), 0, "config.json differs");
    set_first_norm_weight(SOURCE, 0);
    run_result run = EVAL(OUT, "--json");
    assert_failed(run, 0, "tensor model.norm.weight differs");
    ck_assert(json_is_false(json_object_get(parse_json(run.out), "reference_is_source")));
}
END_TEST

START_TEST(a_model_that_computes_nan_fails_alone) {
    convert_to_int4();
    const char *broken = copy_directory(SOURCE, "broken");
    set_first_norm_weight(broken, 0x7FC0);
    assert_failed(EVAL(broken, OUT, "--by-layer"), 1, "broken: the model computed NaN");
    ck_assert(saved_state(OUT) == QQ_EVAL_CURRENT);
    assert_failed(EVAL(OUT, "--reference", broken), 1, "the reference");
}
END_TEST

START_TEST(a_saved_result_belongs_to_its_weights) {
    convert_to_int4();
    const char *file = scratch_path("out/" QQ_EVAL_NAME);
    json_t *result = EVAL_JSON(OUT);
    const char *saved = read_file(file, NULL);
    ck_assert(json_equal(parse_json(saved), result) && !strstr(saved, SOURCE));
    save_as_on_windows(file);
    ck_assert(saved_state(OUT) == QQ_EVAL_CURRENT);
    write_text(file, saved);
    update_json_file(file, "{\"kl_mean\": \"low\"}");
    ck_assert(saved_state(OUT) == QQ_EVAL_UNREADABLE);

    CONVERT(SOURCE, "-t", "int8");
    qf_error err;
    ck_assert(!qq_eval_save(OUT, result, &err) && saved_state(OUT) == QQ_EVAL_ABSENT);
    assert_contains(err.text, "other weights");
    write_text(file, saved);
    ck_assert(saved_state(OUT) == QQ_EVAL_STALE);
}
END_TEST

START_TEST(a_failed_save_keeps_the_old_result_and_blocks_nothing) {
    convert_to_int4();
    const char *draft = scratch_path("out/" QQ_EVAL_DRAFT_NAME);
    write_text(draft, "{\"kl_");
    json_t *old = EVAL_JSON(OUT);
    ck_assert(!qf_has_file(OUT, QQ_EVAL_DRAFT_NAME));

    const char *lock = scratch_path("out/." QQ_EVAL_NAME ".qquant-lock");
    ck_assert_int_eq(mkdir(lock, 0777), 0);
    run_result run = EVAL(OUT, "--windows=1");
    assert_failed(run, 1, "cannot write");
    assert_contains(run.out, "mean KL");
    ck_assert(json_equal(parse_json(read_file(scratch_path("out/" QQ_EVAL_NAME), NULL)), old));

    ck_assert_int_eq(remove(lock), 0);
    write_text(draft, "");
    CONVERT(SOURCE, "-t", "int8");
}
END_TEST

START_TEST(a_result_answers_only_the_same_question) {
    convert_to_int4();
    json_t *result = EVAL_JSON(OUT, "--windows=1");
    const qq_evaluation same = {.text = TEXT, .windows = 1};
    const qq_evaluation others[] = {
        {.text = TEXT},
        {.text = TEXT, .windows = 1, .context = 64},
        {.text = TEXT, .windows = 1, .by_layer = true},
        {.text = TEXT, .windows = 1, .options.kv = QR_KV_INT8},
        {.text = TEXT, .windows = 1, .options.exact_activations = true},
        {.text = scratch_path("source/config.json"), .windows = 1},
    };
    ck_assert(qq_eval_answers(result, &same));
    for (size_t i = 0; i < QF_COUNT(others); i++) ck_assert(!qq_eval_answers(result, &others[i]));
}
END_TEST

static bool stop_past_limit(void *limit, double fraction) {
    ck_assert(fraction > 0 && fraction <= 1);
    return fraction <= *(double *)limit;
}

START_TEST(progress_can_cancel_either_pass) {
    convert_to_int4();
    double limit = _i ? 0.99 : 0.2;
    qq_evaluation evaluation = {OUT, SOURCE, TEXT, .by_layer = true, .progress = {stop_past_limit, &limit}};
    qf_error err;
    qq_evaluated only = {.model = evaluation.model};
    ck_assert(!qq_evaluate(&evaluation, &only, 1, &err) && !only.result);
    ck_assert_str_eq(err.text, "cancelled");
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, a_row_matches_the_definition, rows);
    tcase_add_test(tests, the_first_of_equal_logits_is_the_top);
    tcase_add_test(tests, statistics_of_known_tokens);
    tcase_add_test(tests, figures_follow_from_the_logits);
    tcase_add_test(tests, only_the_model_takes_the_run_options);
    tcase_add_test(tests, the_form_of_the_text_changes_nothing);
    tcase_add_test(tests, several_models_score_as_each_alone);
    tcase_add_test(tests, by_layer_finds_the_one_rounded_tensor);
    tcase_add_test(tests, max_kl_sets_the_status);
    tcase_add_test(tests, a_reference_of_another_kind_is_refused);
    tcase_add_test(tests, a_reference_that_is_not_the_source_is_named);
    tcase_add_test(tests, a_model_that_computes_nan_fails_alone);
    tcase_add_test(tests, a_saved_result_belongs_to_its_weights);
    tcase_add_test(tests, a_failed_save_keeps_the_old_result_and_blocks_nothing);
    tcase_add_test(tests, a_result_answers_only_the_same_question);
    add_both_ways(tests, progress_can_cancel_either_pass);
}
