/* Checkpoints as transformers and trainers leave them: other settings, names and files. */
#include "formats/open/open.h"
#include "tests/support/conversion.h"
#include "tests/support/gguf.h"
#include "tests/support/inputs.h"
#include "tests/support/recordings.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char suite_name[] = "checkpoints";

#define INDEX "model.safetensors.index.json"

static json_t *settings;

static char *copy_model(const char *name) {
    return copy_directory(format_text("testdata/models/%s", name), "model");
}

static void assert_gives_recording(const char *model, const char *path) {
    recording r = load_recording(format_text("testdata/models/%s", model));
    assert_logits_near(replay(&r, path, exact_options(NULL), r.tokens), r.logits, r.tokens, r.vocab,
                       EXACT_TOLERANCE, path);
}

START_TEST(other_settings_give_the_logits_of_transformers) {
    const json_t *own = json_array_get(settings, (size_t)_i), *removed = json_object_get(own, "removed");
    char *directory = copy_model(text_at(own, "model")), *path = scratch_path("model/config.json");
    json_t *config = parse_json(read_file(path, NULL));
    json_object_update(config, json_object_get(own, "changes"));
    for (size_t i = 0; i < json_array_size(removed); i++)
        json_object_del(config, json_string_value(json_array_get(removed, i)));
    ck_assert_int_eq(json_dump_file(config, path, 0), 0);
    recording r = load_recording(directory);
    float *expected = test_alloc(r.vocab, sizeof *expected);
    for (size_t i = 0; i < r.vocab; i++)
        expected[i] = (float)json_number_value(json_array_get(json_object_get(own, "logits"), i));
    assert_logits_near(replay(&r, directory, exact_options(NULL), r.tokens) + (r.tokens - 1) * r.vocab,
                       expected, 1, r.vocab, EXACT_TOLERANCE, format_text("case %d", _i));
}
END_TEST

static const char *const layouts[][3] = {
    {"llama-bias", "", "_orig_mod."},
    {"llama-bias", "", "module._orig_mod."},
    {"llama-bias", "", "base_model.model."},
    {"llama-bias", "self_attn.", "_checkpoint_wrapped_module._orig_mod.self_attn."},
    {"llama-bias", "lm_head", "model.lm_head"},
    {"gpt2", "", "_orig_mod."},
    {"qwen3.5", "model.", ""},
    {"qwen3.5", "model.language_model.", "model.language_model.language_model."},
    {"qwen3.5", "model.language_model.", "language_model.model."},
    {"qwen3.5", "model.visual.", "model.language_model.visual."},
    {"hrm-text", "", "_orig_mod."},
    {"hrm-text-mixed", "", "_orig_mod."},
    {"topogpt2", "", "_orig_mod."},
    {"topogpt2", "token_embed", "lm_head"},
};

START_TEST(other_layouts_run_and_convert) {
    char *directory = copy_model(layouts[_i][0]);
    rename_tensors(scratch_path("model/model.safetensors"), layouts[_i][1], layouts[_i][2]);
    assert_gives_recording(layouts[_i][0], directory);
    CONVERT(directory, "-t", "f32");
    assert_gives_recording(layouts[_i][0], scratch_path("out"));
    output_of(RUN("qquant", "verify", scratch_path("out"), "--source", directory));
}
END_TEST

START_TEST(a_value_head_is_left_out) {
    static const float weights[32];
    char *directory = copy_model("llama-bias");
    change_safetensors(scratch_path("model/model.safetensors"),
                       (test_tensor){"v_head.summary.weight", "F32", "[1,32]", weights, sizeof weights});
    assert_gives_recording("llama-bias", directory);
}
END_TEST

static void add_old_single_file(void) {
    size_t size;
    char *bytes = read_file("testdata/models/llama/model.safetensors", &size);
    write_file(scratch_path("model/model.safetensors"), bytes, size);
}

START_TEST(two_checkpoints_in_a_directory_are_refused_and_either_can_be_named) {
    char *directory = copy_model("qwen3");
    add_old_single_file();
    assert_contains(store_refusal(directory), "model.safetensors and the shards of " INDEX);
    assert_gives_recording("qwen3", scratch_path("model/" INDEX));
    CONVERT(scratch_path("model/" INDEX), "-t", "f32");
    assert_gives_recording("qwen3", scratch_path("out"));
    write_text(scratch_path("model/config.json"), read_file("testdata/models/llama/config.json", NULL));
    assert_gives_recording("llama", scratch_path("model/model.safetensors"));
    ck_assert_int_eq(unlink(scratch_path("model/" INDEX)), 0);
    assert_contains(store_refusal(directory), "model.safetensors and shards such as model-00001");
}
END_TEST

static const char *const idle_indexes[] = {
    "{'weight_map':{'lm_head.weight':'model.safetensors'}}",
    "{'weight_map':{'lm_head.weight':'model-00001-of-00002.safetensors'}}"};

START_TEST(an_index_of_the_single_file_or_of_nothing_is_no_second_checkpoint) {
    char *directory = copy_model("llama-bias");
    write_text(scratch_path("model/" INDEX), requote(idle_indexes[_i]));
    assert_gives_recording("llama-bias", directory);
}
END_TEST

START_TEST(a_variants_index_is_found) {
    char *directory = copy_model("qwen3");
    ck_assert_int_eq(
        rename(scratch_path("model/" INDEX), scratch_path("model/model.safetensors.index.fp16.json")), 0);
    assert_gives_recording("qwen3", directory);
}
END_TEST

START_TEST(a_cached_model_needs_no_organisation) {
    write_text(nested_path("hub/models--tiny/refs/main"), "abc");
    ck_assert_int_eq(rename(copy_model("gpt2"), nested_path("hub/models--tiny/snapshots/abc")), 0);
    setenv("HF_HUB_CACHE", scratch_path("hub"), 1);
    assert_gives_recording("gpt2", "tiny");
    assert_contains(store_refusal("tinier"), "No such file");
}
END_TEST

static const char *const idle_metadata[][2] = {
    {"qwen2", "{'qwen2.context_length': null, 'qwen2.rope.scaling.factor': 0.0}"},
    {"qwen2",
     "{'qwen2.context_length': 0, 'qwen2.rope.scale_linear': 0.0, 'qwen2.rope.scaling.attn_factor': 1.0}"},
    {"llama-yarn", "{'llama.rope.scaling.yarn_attn_factor': 0.878}"},
    {"gpt2", "{'gpt2.context_length': null}"},
};

START_TEST(a_gguf_goes_on_where_llama_cpp_does) {
    CONVERT(change_gguf(gguf_path(idle_metadata[_i][0]), idle_metadata[_i][1]), "-t", "f32");
    assert_gives_recording(idle_metadata[_i][0], scratch_path("out"));
}
END_TEST

START_TEST(a_key_or_class_of_its_own_is_refused_until_it_is_ignored) {
    char *directory = copy_model("llama-bias");
    update_json_file(scratch_path("model/config.json"),
                     requote("{'auto_map':{'AutoModelForCausalLM':'own.Looped'},'loops':2}"));
    assert_failed(RUN("qrun", "logits", directory, "--ids", "1"), 1, "--ignore-key auto_map");
    assert_failed(RUN("qquant", "convert", directory, "-o", OUT, "--ignore-key", "auto_map"), 1,
                  "--ignore-key loops");
    CONVERT(directory, "-t", "f32", "--ignore-key", "auto_map", "--ignore-key", "loops");
    assert_gives_recording("llama-bias", OUT);
    output_of(RUN("qquant", "verify", OUT, "--source", directory));
}
END_TEST

START_TEST(a_ggufs_key_can_be_ignored_too) {
    char *path = change_gguf(gguf_path("qwen2"), "{'qwen2.pooling_type': 3}");
    assert_failed(RUN("qquant", "convert", path, "-o", OUT), 1, "--ignore-key pooling_type");
    CONVERT(path, "-t", "f32", "--ignore-key", "pooling_type");
    assert_gives_recording("qwen2", OUT);
    output_of(RUN("qquant", "verify", OUT, "--source", path));
}
END_TEST

/* The release converted configs with any keys, and its manifests have no list of ignored ones. */
START_TEST(a_released_conversion_opens_whatever_its_keys) {
    qf_store store;
    qf_error err;
    assert_ok(qf_store_open(&store, "testdata/frozen/v1-int4/model", &err), err);
    assert_ok(qf_store_load_config(&store, &store.config, &err), err);
    json_object_update(store.config, parse_json(requote("{'loops':2,'architectures':['Looped']}")));
    qr_model *model = qr_model_of_store(&store, &err);
    assert_ok(model, err);
    qr_model_close(model);
}
END_TEST

START_TEST(an_unknown_model_type_is_converted_only_on_request) {
    char *directory = copy_model("llama-bias");
    update_json_file(scratch_path("model/config.json"), requote("{'model_type':'mamba'}"));
    run_result refused = RUN("qquant", "convert", directory, "-o", OUT);
    assert_failed(refused, 1, "\"mamba\" is not supported");
    assert_contains(refused.err, "--any-architecture");
    assert_contains(warnings_of(CONVERT(directory, "--any-architecture")), "qrun can't run the result");
    output_of(RUN("qquant", "verify", OUT, "--source", directory));
}
END_TEST

static const char *const text_files[] = {"tokenizer.json", "tokenizer_config.json", "generation_config.json"};

START_TEST(a_cut_off_file_is_refused_before_any_work) {
    char *directory = letter_model("llama-bias", "model");
    write_text(format_text("%s/%s", directory, text_files[_i]), requote("{'model': {'ty"));
    assert_failed(RUN("qquant", "convert", directory, "-o", OUT), 1, text_files[_i]);
    ck_assert_int_ne(access(OUT, F_OK), 0);
}
END_TEST

START_TEST(other_files_of_weights_are_mentioned) {
    char *directory = copy_model("llama-bias");
    write_text(scratch_path("model/consolidated.safetensors"), "");
    write_text(scratch_path("model/training_args.bin"), "");
    assert_contains(RUN("qquant", "convert", directory, "-o", OUT).err,
                    "passing over consolidated.safetensors, expected.safetensors\n");
    assert_contains(output_of(RUN("qquant", "inspect", directory)), "Passed over: consolidated.safetensors");
}
END_TEST

void add_tests(TCase *tests) {
    settings = json_load_file("testdata/settings.json", 0, NULL);
    tcase_add_loop_test(tests, other_settings_give_the_logits_of_transformers, 0,
                        (int)qf_max(json_array_size(settings), 1));
    add_each(tests, other_layouts_run_and_convert, layouts);
    tcase_add_test(tests, a_value_head_is_left_out);
    tcase_add_test(tests, two_checkpoints_in_a_directory_are_refused_and_either_can_be_named);
    add_each(tests, an_index_of_the_single_file_or_of_nothing_is_no_second_checkpoint, idle_indexes);
    add_each(tests, a_gguf_goes_on_where_llama_cpp_does, idle_metadata);
    tcase_add_test(tests, a_key_or_class_of_its_own_is_refused_until_it_is_ignored);
    tcase_add_test(tests, a_ggufs_key_can_be_ignored_too);
    tcase_add_test(tests, a_released_conversion_opens_whatever_its_keys);
    tcase_add_test(tests, an_unknown_model_type_is_converted_only_on_request);
    add_each(tests, a_cut_off_file_is_refused_before_any_work, text_files);
    tcase_add_test(tests, other_files_of_weights_are_mentioned);
    tcase_add_test(tests, a_variants_index_is_found);
    tcase_add_test(tests, a_cached_model_needs_no_organisation);
}
