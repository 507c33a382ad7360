/* Opening and running the plain plane directories that tests/oracle/plain_planes.py wrote. */
#include "runner/kernels/levels.h"
#include "tests/support/conversion.h"
#include "tests/support/levels.h"
#include "tests/support/recordings.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

const char suite_name[] = "plain planes";

#define RECORDINGS "testdata/plain-planes/"
#define UP "model.layers.0.mlp.up_proj.weight"
#define UP_STEM "model_layers_0_mlp_up_proj_weight"

static const char *const recordings[] = {RECORDINGS "ternary-head", RECORDINGS "fp16-head",
                                         RECORDINGS "tied"};

static char *copy_file(const char *name) {
    return format_text("%s/%s", scratch_path("model"), name);
}

static void assert_refused(const char *reason) {
    run_result result = RUN("qrun", "logits", scratch_path("model"), "--ids", "1");
    ck_assert_int_eq(result.status, 1);
    ck_assert_str_eq(result.out, "");
    assert_contains(result.err, reason);
}

START_TEST(logits_match_numpy_at_every_level) {
    recording r = load_recording(recordings[_i]);
    for (const qr_level *level = qr_levels; level < qr_levels + qr_level_count; level++) {
        if (!level->is_usable()) continue;
        const size_t batches[] = {r.tokens, 1, 5};
        for (size_t i = 0; i < QF_COUNT(batches); i++) {
            const float *exact = replay(&r, r.directory, exact_options(level->name), batches[i]);
            assert_logits_near(exact, r.logits, r.tokens, r.vocab, EXACT_TOLERANCE, level->name);
            const float *fast =
                replay(&r, r.directory, (qr_options){.threads = 2, .isa = level->name}, batches[i]);
            assert_logits_near(fast, r.logits, r.tokens, r.vocab, INT8_TOLERANCE, level->name);
        }
    }
}
END_TEST

/* The configs of the first and the last say the opposite. */
START_TEST(the_manifest_decides_tying) {
    json_t *description = parse_json(output_of(RUN("qquant", "inspect", recordings[_i], "--json")));
    const json_t *config = json_object_get(description, "config");
    ck_assert_str_eq(text_at(description, "kind"), "plain-planes");
    ck_assert_str_eq(text_at(description, "architecture"), "qwen2");
    ck_assert_double_eq(number_at(config, "context"), 4096);
    ck_assert_int_eq(json_is_true(json_object_get(config, "tied")), _i == 2);
}
END_TEST

START_TEST(json_may_have_a_byte_order_mark) {
    recording r = load_recording(RECORDINGS "tied");
    const char *model = copy_directory(r.directory, "model");
    const char *files[] = {copy_file("manifest.json"), copy_file("config.json")};
    for (size_t i = 0; i < QF_COUNT(files); i++)
        write_text(files[i], format_text("\xEF\xBB\xBF%s\r\n", read_file(files[i], NULL)));
    assert_logits_near(replay(&r, model, exact_options(NULL), r.tokens), r.logits, r.tokens, r.vocab,
                       EXACT_TOLERANCE, "marked");
}
END_TEST

static const struct {
    const char *changes, *reason;
} bad_configs[] = {
    {"{\"head_dim\": null}", "head_dim is missing"},
    {"{\"rope_theta\": null}", "rope_theta is missing"},
    {"{\"head_dim\": 21}", "must be even"},
    {"{\"num_key_value_heads\": 2}", "must be a multiple"},
    {"{\"hidden_size\": 0}", "hidden_size"},
    {"{\"intermediate_size\": 51}", "config.json implies 51 x 66"},
    {"{\"num_hidden_layers\": 2}", "model.layers.1.input_layernorm.weight is missing"},
    {"{\"hidden_act\": \"relu2\"}", "an activation other than SiLU"},
    {"{\"rope_scaling\": {\"type\": \"linear\", \"factor\": 2}}", "RoPE scaling"},
    {"{\"quantization_config\": {\"quant_method\": \"bitnet\"}}", "BitNet's rounding"},
};

START_TEST(bad_configs_are_refused) {
    copy_directory(RECORDINGS "tied", "model");
    update_json_file(copy_file("config.json"), bad_configs[_i].changes);
    assert_refused(bad_configs[_i].reason);
}
END_TEST

static const struct {
    const char *map, *tensor, *shape, *reason; /* no shape removes the tensor */
} bad_manifests[] = {
    {"ternary", UP, NULL, UP " is missing from \"ternary\""},
    {"ternary", UP, "[66, 50]", "config.json implies 50 x 66"},
    {"ternary", UP, "[50, -66]", "whole numbers"},
    {"ternary", UP, "[4294967296, 4294967296]", "more elements than the limit"},
    {"ternary", "lm_head.weight", "[53, 66]", "lm_head_weight.pos"},
    {"fp16", "model.layers.0.self_attn.q_norm.weight", "[22]", "q_norm.weight has no place"},
    {"fp16", "../outside", "[1]", "../outside has no place"},
};

START_TEST(bad_manifests_are_refused) {
    copy_directory(RECORDINGS "tied", "model");
    json_t *manifest = parse_json(read_file(copy_file("manifest.json"), NULL));
    json_t *map = json_object_get(manifest, bad_manifests[_i].map);
    if (bad_manifests[_i].shape)
        json_object_set(map, bad_manifests[_i].tensor, parse_json(bad_manifests[_i].shape));
    else
        json_object_del(map, bad_manifests[_i].tensor);
    ck_assert_int_eq(json_dump_file(manifest, copy_file("manifest.json"), 0), 0);
    assert_refused(bad_manifests[_i].reason);
}
END_TEST

START_TEST(a_manifest_needs_both_maps) {
    copy_directory(RECORDINGS "tied", "model");
    update_json_file(copy_file("manifest.json"), "{\"fp16\": []}");
    assert_refused("must both map names to shapes");
}
END_TEST

static const char *const tensor_files[] = {UP_STEM ".pos", UP_STEM ".neg", UP_STEM ".scales",
                                           "model_norm_weight.fp16"};

START_TEST(files_must_have_their_exact_size) {
    copy_directory(RECORDINGS "tied", "model");
    const char *name = tensor_files[_i];
    size_t size;
    const char *bytes = read_file(copy_file(name), &size);
    const size_t wrong[] = {size + 1, size - 1, 0};
    for (size_t i = 0; i < QF_COUNT(wrong); i++) {
        write_file(copy_file(name), bytes, wrong[i]);
        assert_refused(format_text("%s has %zu bytes, but the shape needs %zu", name, wrong[i], size));
    }
    ck_assert_int_eq(unlink(copy_file(name)), 0);
    assert_refused(name);
}
END_TEST

START_TEST(scales_must_be_finite) {
    copy_directory(RECORDINGS "tied", "model");
    float scales[50] = {[49] = _i ? NAN : INFINITY};
    write_file(copy_file(UP_STEM ".scales"), scales, sizeof scales);
    assert_refused(UP ": the scale of row 49 is not finite");
}
END_TEST

START_TEST(convert_does_not_round_them_again) {
    run_result result = RUN("qquant", "convert", recordings[0], "-o", scratch_path("out"));
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err, "already converted");
}
END_TEST

void add_tests(TCase *tests) {
    add_lacking_levels(tests);
    add_each(tests, logits_match_numpy_at_every_level, recordings);
    add_each(tests, the_manifest_decides_tying, recordings);
    tcase_add_test(tests, json_may_have_a_byte_order_mark);
    add_each(tests, bad_configs_are_refused, bad_configs);
    add_each(tests, bad_manifests_are_refused, bad_manifests);
    tcase_add_test(tests, a_manifest_needs_both_maps);
    add_each(tests, files_must_have_their_exact_size, tensor_files);
    add_both_ways(tests, scales_must_be_finite);
    tcase_add_test(tests, convert_does_not_round_them_again);
}
