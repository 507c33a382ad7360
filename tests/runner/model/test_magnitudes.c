/* Models whose activations are huge, tiny or full of outliers. Most are a recorded model with some weights
 * multiplied by powers of two that cancel, so that transformers' logits still hold. */
#include "formats/open/open.h"
#include "pack/half.h"
#include "tests/support/checkpoint.h"
#include "tests/support/divergence.h"
#include "tests/support/recordings.h"
#include "tests/support/support.h"

#include <glob.h>
#include <math.h>

const char suite_name[] = "magnitudes";

enum { LAYERS = 2, ALL = -1 };

/* Of the cache's own rounding in f16. */
#define F16_TOLERANCE 5e-3

static recording copy_model(const char *name) {
    return load_recording(copy_directory(format_text("testdata/models/%s", name), "model"));
}

static char *file_of(const char *tensor) {
    glob_t files;
    ck_assert_int_eq(glob(scratch_path("model/model*.safetensors"), 0, NULL, &files), 0);
    char *found = NULL;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        qf_store store;
        qf_error err;
        assert_ok(qf_store_open(&store, files.gl_pathv[i], &err), err);
        if (qf_store_find(&store, tensor)) found = format_text("%s", files.gl_pathv[i]);
        qf_store_close(&store);
    }
    globfree(&files);
    ck_assert_msg(found, "there is no %s", tensor);
    return found;
}

/* One element of a bf16 tensor, or ALL, becomes itself times `factor`, plus `term`. */
static void change(const char *name, int index, float factor, float term) {
    test_tensor tensor = read_tensor(file_of(name), name);
    ck_assert_str_eq(tensor.dtype, "BF16");
    uint16_t *values = (uint16_t *)tensor.data;
    for (size_t i = 0; i < tensor.bytes / sizeof *values; i++)
        if (index == ALL || (size_t)index == i)
            values[i] = qf_f32_to_bf16(qf_bf16_to_f32(values[i]) * factor + term);
    change_safetensors(file_of(name), tensor);
}

static void change_layers(const char *name, int index, float factor, float term) {
    for (int layer = 0; layer < LAYERS; layer++)
        change(format_text("model.layers.%d.%s", layer, name), index, factor, term);
}

static void scale_cached(bool keys, float factor) {
    change_layers(keys ? "self_attn.k_proj.weight" : "self_attn.v_proj.weight", ALL, factor, 0);
    change_layers(keys ? "self_attn.q_proj.weight" : "self_attn.o_proj.weight", ALL, 1 / factor, 0);
}

static qr_options with_cache(qr_kv_type kv) {
    return (qr_options){.threads = 1, .kv = kv, .exact_activations = true};
}

static void assert_recorded_logits(const recording *r, qr_options options, double tolerance) {
    for (size_t batch = 1; batch <= r->tokens; batch += r->tokens - 1)
        assert_logits_near(replay(r, r->directory, options, batch), r->logits, r->tokens, r->vocab, tolerance,
                           format_text("%s, %zu at a time", qr_kv_type_names[options.kv], batch));
}

static const float extreme_factors[] = {0x1p15F, 0x1p20F, 0x1p-26F};

/* With 2^15, the first values fit in f16 and later ones don't. */
START_TEST(keys_and_values_outside_f16_are_right) {
    recording r = copy_model("llama");
    scale_cached(_i % 2, extreme_factors[_i / 2]);
    assert_recorded_logits(&r, with_cache(QR_KV_F16), F16_TOLERANCE);
    assert_recorded_logits(&r, with_cache(QR_KV_INT8), INT8_TOLERANCE);
}
END_TEST

START_TEST(what_no_factor_can_fit_is_an_error) {
    recording r = copy_model("llama");
    scale_cached(_i, 0x1p40F);
    assert_failed(RUN("qrun", "logits", r.directory, "--ids=1,2"), 1,
                  "too large for a cache of f16; use --kv f32");
    assert_recorded_logits(&r, with_cache(QR_KV_F32), EXACT_TOLERANCE);
}
END_TEST

START_TEST(a_stream_whose_squares_overflow_is_right) {
    recording r = copy_model("llama");
    change("model.embed_tokens.weight", ALL, 0x1p70F, 0);
    change_layers("self_attn.o_proj.weight", ALL, 0x1p70F, 0);
    change_layers("mlp.down_proj.weight", ALL, 0x1p70F, 0);
    assert_recorded_logits(&r, with_cache(QR_KV_F32), EXACT_TOLERANCE);
}
END_TEST

/* From the exact path of the model as it now is. */
static double kl_of_cache(const recording *r, qr_kv_type kv) {
    const float *exact = replay(r, r->directory, with_cache(QR_KV_F32), r->tokens),
                *logits = replay(r, r->directory, with_cache(kv), 17);
    double sum = 0;
    for (size_t row = 0; row < r->tokens; row++)
        sum += divergence_of_row(exact + row * r->vocab, logits + row * r->vocab, r->vocab, 0).kl;
    return sum / (double)r->tokens;
}

/* A head has 16 channels, of which 7 and 15 turn slowest. */
static void add_key_bias(void) {
    change_layers("self_attn.k_proj.bias", 7, 1, 300);
    change_layers("self_attn.k_proj.bias", 15, 1, -300);
}

/* With this theta, that pair hardly turns. */
static void add_still_key_bias(void) {
    update_json_file(scratch_path("model/config.json"),
                     "{\"rope_parameters\": {\"rope_type\": \"default\", \"rope_theta\": 1e6}}");
    add_key_bias();
}

/* In a channel that nothing reads, so that only the rounding of the others can show. */
static void add_value_bias(void) {
    change_layers("self_attn.v_proj.bias", 3, 1, 100);
    for (int layer = 0; layer < LAYERS; layer++) {
        const char *name = format_text("model.layers.%d.self_attn.o_proj.weight", layer);
        test_tensor out = read_tensor(file_of(name), name);
        for (size_t i = 3; i < out.bytes / sizeof(uint16_t); i += 16) ((uint16_t *)out.data)[i] = 0;
        change_safetensors(file_of(name), out);
    }
}

static void add_loud_key_gains(void) {
    for (int channel = 63; channel < 128; channel += 64) {
        change_layers("self_attn.k_norm.weight", channel, 256, 0);
        change_layers("self_attn.q_norm.weight", channel, 1.0F / 256, 0);
    }
}

static const struct {
    const char *model;
    void (*add)(void);
} outliers[] = {{"qwen2", add_key_bias},
                {"qwen2", add_still_key_bias},
                {"qwen2", add_value_bias},
                {"qwen3", add_loud_key_gains}};

START_TEST(outliers_cost_an_integer_cache_little) {
    recording r = copy_model(outliers[_i / 2].model);
    qr_kv_type kv = _i % 2 ? QR_KV_INT4 : QR_KV_INT8;
    double without = kl_of_cache(&r, kv);
    outliers[_i / 2].add();
    ck_assert_double_lt(kl_of_cache(&r, kv), 5 * without);
}
END_TEST

START_TEST(a_key_bias_costs_the_default_cache_nothing) {
    recording r = copy_model("qwen2");
    add_still_key_bias();
    r.logits = replay(&r, r.directory, with_cache(QR_KV_F32), r.tokens);
    assert_recorded_logits(&r, with_cache(QR_KV_F16), F16_TOLERANCE);
}
END_TEST

void add_tests(TCase *tests) {
    add_each_both_ways(tests, keys_and_values_outside_f16_are_right, extreme_factors);
    add_both_ways(tests, what_no_factor_can_fit_is_an_error);
    tcase_add_test(tests, a_stream_whose_squares_overflow_is_right);
    add_each_both_ways(tests, outliers_cost_an_integer_cache_little, outliers);
    tcase_add_test(tests, a_key_bias_costs_the_default_cache_nothing);
}
