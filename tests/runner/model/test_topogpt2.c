/* TopoGPT2's bare checkpoints. The answers were computed by its authors' own classes, in float64. */
#include "tests/support/calibration.h"
#include "tests/support/inputs.h"
#include "tests/support/recordings.h"

#include <math.h>
#include <string.h>

const char suite_name[] = "topogpt2";

enum { VOCAB = 8, HIDDEN = 16, SIDE = HIDDEN / 4, KEYS = 8, INNER = 24, LAYERS = 2, TOKENS = 5 };

#define TINY "testdata/models/topogpt2"
#define FREQUENCIES "layers.0.attn.rope.inv_freq"

typedef struct {
    int rings, angles, experts;
    size_t position;
    float logits[VOCAB];
} answer;

static const answer answers[] = {
    {2, 4, 4, 0, {1.48250F, 2.30542F, -0.00352F, 1.21660F, 2.78088F, 1.10204F, -0.84001F, 2.70568F}},
    {2, 4, 4, 4, {1.41553F, 0.31354F, -1.30588F, -1.24114F, 0.97462F, 1.18795F, 0.14568F, 0.54475F}},
    {3, 5, 4, 4, {1.51174F, 0.42465F, -1.35324F, -1.09165F, 1.09309F, 1.09748F, 0.00471F, 0.57574F}},
    {4, 6, 0, 4, {-0.30620F, 0.15174F, -1.62527F, 0.28301F, 1.02289F, 1.12171F, -0.00913F, 1.07041F}},
};

static test_tensor tensors[256];
static size_t tensor_count;

/* Its values follow from its name. */
static void add(const char *name, const char *shape) {
    const json_t *extents = parse_json(shape);
    size_t count = 1, sum = 0;
    for (size_t i = 0; i < json_array_size(extents); i++)
        count *= (size_t)json_integer_value(json_array_get(extents, i));
    for (const char *c = name; *c; c++) sum += (size_t)*c;
    float *values = test_alloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] =
            ((float)((sum + 7 * i + 13 * i * i) % 251) - 125) / 256 + (strstr(name, "norm") ? 1.0F : 0.0F);
    tensors[tensor_count++] = (test_tensor){name, "F32", shape, values, count * sizeof *values};
}

static void add_vector(const char *module, const char *name, int size) {
    add(format_text("%s%s", module, name), format_text("[%d]", size));
}

static void add_matrix(const char *module, const char *name, int rows, int cols) {
    add(format_text("%s%s", module, name), format_text("[%d, %d]", rows, cols));
}

static void add_torus(const char *torus, const answer *a) {
    for (const char *c = "wxyz"; *c; c++) {
        add_matrix(torus, format_text("torus_proj.0.W%c.weight", *c), SIDE, SIDE);
        add_matrix(torus, format_text("node_net.W%c.weight", *c), SIDE, SIDE);
        for (int i = 0; i < 4; i++)
            add(format_text("%sspectral_ae.torus_spectral.%d.k%c_%c", torus, i / 2, "ri"[i % 2], *c),
                format_text("[%d, %d, %d, %d]", SIDE, SIDE, a->rings, a->angles / 2 + 1));
    }
    add_vector(torus, "torus_proj.0.bias", HIDDEN);
    add_vector(torus, "node_net.bias", HIDDEN);
    add_matrix(torus, "torus_proj.2.weight", 4, HIDDEN);
    add_vector(torus, "torus_proj.2.bias", 4);
    add_matrix(torus, "node_embed", a->rings * a->angles, HIDDEN);
    add_matrix(torus, "edge_quat", 4, 4);
    add_matrix(torus, "readout.0.weight", 2 * HIDDEN, HIDDEN);
    add_vector(torus, "readout.0.bias", 2 * HIDDEN);
    add_matrix(torus, "readout.2.weight", HIDDEN, 2 * HIDDEN);
    add_vector(torus, "readout.2.bias", HIDDEN);
}

static void add_layer(const char *layer, const answer *a) {
    static const float temperature = -0.7F, frequencies[] = {1, 0.01F};
    tensors[tensor_count++] = (test_tensor){format_text("%sattn.temperature", layer), "F32", "[]",
                                            &temperature, sizeof temperature};
    tensors[tensor_count++] = (test_tensor){format_text("%sattn.rope.inv_freq", layer), "F32", "[2]",
                                            frequencies, sizeof frequencies};
    add_vector(layer, "norm1.weight", HIDDEN);
    add_vector(layer, "norm2.weight", HIDDEN);
    for (const char *c = "qkvo"; *c; c++)
        add_matrix(layer, format_text("attn.%c_proj.weight", *c), strchr("kv", *c) ? KEYS : HIDDEN, HIDDEN);
    if (a->experts) add_matrix(layer, "topo_brain.router.weight", a->experts, HIDDEN);
    for (int i = 0; i < a->experts; i++) {
        const char *expert = format_text("%stopo_brain.experts.%d.", layer, i);
        add_matrix(expert, "gate_proj.weight", INNER, HIDDEN);
        add_matrix(expert, "up_proj.weight", INNER, HIDDEN);
        add_matrix(expert, "down_proj.weight", HIDDEN, INNER);
    }
    add_torus(format_text("%stopo_brain.shared_expert.", layer), a);
}

START_TEST(it_gives_the_known_answers) {
    const answer *a = &answers[_i];
    add_matrix("", "token_embed.weight", VOCAB, HIDDEN);
    add_vector("", "final_norm.weight", HIDDEN);
    for (int i = 0; i < LAYERS; i++) add_layer(format_text("layers.%d.", i), a);
    write_safetensors(nested_path("run/latest/model.safetensors"), tensors, tensor_count);
    CONVERT(scratch_path("run"), "-t", "f64");
    recording r = {.tokens = TOKENS, .vocab = VOCAB, .ids = (const int32_t[]){3, 1, 4, 1, 5}};
    const char *const models[] = {scratch_path("run"), scratch_path("run/latest/model.safetensors"), OUT};
    for (size_t i = 0; i < QF_COUNT(models); i++) {
        const float *logits = replay(&r, models[i], exact_options(NULL), 1 + 2 * i) + a->position * VOCAB;
        for (size_t id = 0; id < VOCAB; id++) ck_assert_float_eq_tol(logits[id], a->logits[id], 1e-4F);
    }
}
END_TEST

static char *without_frequencies(const test_tensor *instead) {
    char *model = copy_directory(TINY, "source");
    if (instead) change_safetensors(scratch_path("source/model.safetensors"), *instead);
    change_safetensors(scratch_path("source/model.safetensors"), (test_tensor){.name = FREQUENCIES});
    return model;
}

static json_t *inspected(const char *model) {
    return json_object_get(parse_json(output_of(RUN("qquant", "inspect", model, "--json"))), "config");
}

START_TEST(the_heads_are_never_guessed) {
    const char *model = without_frequencies(NULL);
    assert_failed(RUN("qquant", "convert", model, "-o", OUT), 1, "N_HEADS");
    write_text(
        scratch_path("source/state.json"),
        requote(
            "{'best': Infinity, 'loss': [-Infinity, NaN],\n'config': {'N_HEADS': 4, 'MAX_SEQ_LEN': 99}}"));
    save_as_on_windows(scratch_path("source/state.json"));
    ck_assert_double_eq(number_at(inspected(model), "head_dim"), 12);
    ck_assert_double_eq(number_at(inspected(model), "context"), 99);
}
END_TEST

START_TEST(a_table_of_cosines_gives_the_heads_and_only_hints_at_the_context) {
    static const float cosines[8][12];
    const char *model = without_frequencies(
        &(test_tensor){"layers.0.attn.rope.cos_cache", "F32", "[8, 12]", cosines, sizeof cosines});
    ck_assert_double_eq(number_at(inspected(model), "context"), 8);
    recording r = load_recording(TINY);
    qr_options options = exact_options(NULL);
    options.context = r.tokens;
    assert_logits_near(replay(&r, model, options, r.tokens), r.logits, r.tokens, r.vocab, EXACT_TOLERANCE,
                       model);
}
END_TEST

START_TEST(another_base_is_found_from_the_frequencies_or_their_sines) {
    enum { PAIRS = 6 };
    float frequencies[PAIRS], sines[2][2 * PAIRS] = {0};
    for (int i = 0; i < PAIRS; i++) sines[1][i] = sinf(frequencies[i] = 1 / powf(125000, (float)i / PAIRS));
    const char *model = without_frequencies(
        _i ? &(test_tensor){"layers.0.attn.rope.sin_cache", "F32", "[2, 12]", sines, sizeof sines} : NULL);
    write_text(scratch_path("source/state.json"), requote("{'config': {'N_HEADS': 4}}"));
    if (!_i)
        change_safetensors(scratch_path("source/model.safetensors"),
                           (test_tensor){FREQUENCIES, "F32", "[6]", frequencies, sizeof frequencies});
    CONVERT(model, "-t", "f32");
    ck_assert_double_eq(number_at(parse_json(read_file(scratch_path("out/config.json"), NULL)), "rope_theta"),
                        125000);
    ck_assert_str_ne(output_of(RUN("qrun", "logits", model, "--ids", "1,2")),
                     output_of(RUN("qrun", "logits", TINY, "--ids", "1,2")));
}
END_TEST

START_TEST(other_frequencies_are_refused) {
    const char *model = copy_directory(TINY, "source");
    static const float frequencies[6] = {1, 0.1F};
    change_safetensors(scratch_path("source/model.safetensors"),
                       (test_tensor){FREQUENCIES, "F32", "[6]", frequencies, sizeof frequencies});
    assert_failed(RUN("qrun", "logits", model, "--ids", "1"), 1, "theta");
}
END_TEST

START_TEST(the_state_says_how_many_experts_are_chosen) {
    const char *model = copy_directory(TINY, "source");
    write_text(scratch_path("source/state.json"), requote("{'config': {'MOE_TOP_K': 1}}"));
    CONVERT(model, "-t", "f32");
    const char *one = output_of(RUN("qrun", "logits", OUT, "--ids", "1"));
    ck_assert_double_eq(
        number_at(parse_json(read_file(scratch_path("out/config.json"), NULL)), "num_experts_per_tok"), 1);
    CONVERT(TINY, "-t", "f32");
    ck_assert_str_ne(one, output_of(RUN("qrun", "logits", OUT, "--ids", "1")));
}
END_TEST

START_TEST(spectral_kernels_are_quantized_and_small_tensors_are_not) {
    const json_t *report = CONVERT(TINY, "-t", "int4");
#define TORUS "layers.1.topo_brain.shared_expert."
    ck_assert_str_eq(text_at(reported_tensor(report, TORUS "spectral_ae.torus_spectral.1.ki_z"), "encoding"),
                     "int4");
    static const char *const kept[] = {TORUS "node_embed", TORUS "edge_quat", TORUS "torus_proj.2.weight",
                                       "layers.0.topo_brain.router.weight", "layers.0.attn.temperature"};
    for (size_t i = 0; i < QF_COUNT(kept); i++)
        ck_assert_str_eq(text_at(reported_tensor(report, kept[i]), "encoding"), "f16");
    assert_contains(read_file(scratch_path("out/report.json"), NULL), "not needed for text");
    output_of(RUN("qquant", "verify", OUT, "--source", TINY));
    output_of(RUN("qquant", "report", OUT, "--html", scratch_path("page.html")));
}
END_TEST

START_TEST(the_tokenizer_comes_from_an_option) {
    const char *lender = letter_model("llama", "lender");
    const char *tokenizer = _i ? scratch_path("lender/tokenizer.json") : lender;
    assert_failed(RUN("qrun", "generate", TINY, "-p", "AB"), 1, "--tokenizer");
    assert_failed(RUN("qquant", "convert", TINY, "-o", OUT, "--tokenizer", scratch_path("none")), 1,
                  "--tokenizer");
    CONVERT(TINY, "-t", "f16", "--tokenizer", tokenizer);
    const char *text = output_of(RUN("qrun", "generate", OUT, "-p", "AB", "-n20", "--seed=1"));
    ck_assert_uint_eq(strlen(text), 21);
    ck_assert_str_eq(text, output_of(RUN("qrun", "generate", TINY, "-p", "AB", "-n20", "--seed=1",
                                         "--tokenizer", tokenizer)));
    ck_assert_str_ne(text, output_of(RUN("qrun", "generate", OUT, "-p", "AB", "-n20", "--seed=2")));
    write_text(TEXT, letter_text(300, 1));
    const json_t *result =
        parse_json(output_of(RUN("qquant", "eval", OUT, "--reference", TINY, "--text", TEXT, "--json")));
    ck_assert(json_is_true(json_object_get(result, "reference_is_source")));
    ck_assert_double_lt(number_at(result, "kl_mean"), 1e-4);
    output_of(RUN("qquant", "verify", OUT, "--source", TINY));
}
END_TEST

/* Equal scores go to the lower experts, so the third is never picked. */
START_TEST(calibration_says_when_no_token_reached_an_expert) {
    const char *model = letter_model("topogpt2", "source");
    static const float zeros[3][48];
    change_safetensors(
        scratch_path("source/model.safetensors"),
        (test_tensor){"layers.1.topo_brain.router.weight", "F32", "[3, 48]", zeros, sizeof zeros});
    write_text(TEXT, letter_text(1024, 1));
    assert_contains(
        warnings_of(CONVERT(model, "--calibrate", TEXT, "--calibration-tokens=256", "--residual-rank=2")),
        "reached 3 of the matrices, such as layers.1.topo_brain.experts.2.");
}
END_TEST

START_TEST(a_tokenizer_with_too_many_ids_is_named) {
    const char *own = letter_model("qwen2", "source"), *other = "testdata/tokenizers/gpt2-style";
    assert_failed(RUN("qquant", "convert", own, "-o", OUT, "--tokenizer", other), 1,
                  "may be another model's");
    assert_failed(RUN("qrun", "generate", own, "-pA", "-n1", "--tokenizer", other), 1,
                  "may be another model's");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_tokenizer_with_too_many_ids_is_named);
    add_each(tests, it_gives_the_known_answers, answers);
    tcase_add_test(tests, the_heads_are_never_guessed);
    tcase_add_test(tests, a_table_of_cosines_gives_the_heads_and_only_hints_at_the_context);
    add_both_ways(tests, another_base_is_found_from_the_frequencies_or_their_sines);
    tcase_add_test(tests, other_frequencies_are_refused);
    tcase_add_test(tests, the_state_says_how_many_experts_are_chosen);
    tcase_add_test(tests, spectral_kernels_are_quantized_and_small_tensors_are_not);
    add_both_ways(tests, the_tokenizer_comes_from_an_option);
    tcase_add_test(tests, calibration_says_when_no_token_reached_an_expert);
}
