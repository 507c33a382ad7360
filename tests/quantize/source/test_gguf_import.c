/* GGUF files as sources, against what tests/oracle/record_gguf.py recorded. */
#include "tests/support/gguf.h"
#include "tests/support/inputs.h"
#include "tests/support/recordings.h"

#include <stdio.h>
#include <string.h>
#include <zlib.h>

const char suite_name[] = "gguf import";

static const char every_type[] = EVERY_TYPE "/model.gguf";

static void assert_output_matches(const char *recorded, qr_options options, double tolerance) {
    recording r = load_recording(recorded);
    assert_logits_near(replay(&r, OUT, options, r.tokens), r.logits, r.tokens, r.vocab, tolerance, recorded);
}

static json_t *output_json(const char *name) {
    return parse_json(read_file(format_text("%s/%s", OUT, name), NULL));
}

static void assert_refused(const char *path, const char *message) {
    assert_failed(RUN("qquant", "convert", path, "-o", OUT), 1, message);
}

/* Weights */

START_TEST(a_converted_file_has_the_logits_of_transformers) {
    CONVERT(gguf_path(gguf_models[_i]), "-t", "f32");
    assert_output_matches(format_text("testdata/models/%s", gguf_models[_i]), exact_options(NULL),
                          EXACT_TOLERANCE);
}
END_TEST

START_TEST(every_type_decodes_as_the_gguf_package_does) {
    CONVERT(every_type, "-t", "f32");
    json_t *weights = parse_json(read_file(EVERY_TYPE "/weights.json", NULL)), *types = parse_json("{}"),
           *record;
    const json_t *listing = parse_json(output_of(RUN("qquant", "inspect", every_type, "--json")));
    const char *name;
    json_object_foreach (weights, name, record) {
        const json_t *tensor = reported_tensor(listing, name);
        size_t bytes = (size_t)number_at(tensor, "weights") * sizeof(float);
        ck_assert_msg((double)crc32_z(0, (const uint8_t *)decode_tensor(OUT, name), bytes) ==
                          number_at(record, "crc32"),
                      "%s differs", text_at(record, "type"));
        ck_assert_int_eq(strcasecmp(text_at(tensor, "encoding"), text_at(record, "type")), 0);
        json_object_set(types, text_at(record, "type"), json_true());
    }
    ck_assert_uint_eq(json_object_size(types) + 1, qq_gguf_type_count); /* the norms are F32 */
    assert_output_matches(EVERY_TYPE, exact_options(NULL), EXACT_TOLERANCE);
}
END_TEST

/* Only products of two scales are rounded, to f16. */
static const struct {
    const char *name, *type;
} kept[] = {
    {"lm_head", "int8:32"},
    {"model.embed_tokens", "int6:16"},
    {"model.layers.0.self_attn.q_proj", "int3:16:offsets"},
    {"model.layers.0.self_attn.k_proj", "int5:32:offsets"},
    {"model.layers.0.self_attn.v_proj", "int5:32:offsets"},
    {"model.layers.0.self_attn.o_proj", "ternary:128"},
    {"model.layers.0.mlp.gate_proj", "int5:32"},
    {"model.layers.0.mlp.up_proj", "int4:32:offsets"},
    {"model.layers.0.mlp.down_proj", "table4:32"},
    {"model.layers.1.self_attn.q_proj", "int3:16"},
    {"model.layers.1.self_attn.k_proj", "int4:32:offsets"},
    {"model.layers.1.self_attn.v_proj", "table4:32"},
    {"model.layers.1.self_attn.o_proj", "ternary:128"},
    {"model.layers.1.mlp.down_proj", "int4:32"},
};

START_TEST(with_no_type_the_codes_carry_over) {
    const json_t *report = CONVERT(every_type);
    for (size_t i = 0; i < QF_COUNT(kept); i++) {
        const json_t *tensor = reported_tensor(report, format_text("%s.weight", kept[i].name));
        ck_assert_str_eq(text_at(tensor, "type"), kept[i].type);
        ck_assert_double_le(number_at(tensor, "relative_error"), 0x1p-11);
    }
    ck_assert_str_eq(text_at(reported_tensor(report, "model.layers.1.mlp.up_proj.weight"), "type"),
                     "int8:32");
    ck_assert_ptr_null(strstr(warnings_of(report), "quantized already"));
    assert_output_matches(EVERY_TYPE, (qr_options){.threads = 1}, INT8_TOLERANCE);
    output_of(RUN("qquant", "verify", OUT, "--source", every_type));
}
END_TEST

START_TEST(a_named_type_quantizes_again_with_a_warning) {
    const json_t *report = CONVERT(every_type, "-t", "int4");
    assert_contains(warnings_of(report), "quantized already");
    ck_assert_str_eq(text_at(reported_tensor(report, "model.layers.0.mlp.gate_proj.weight"), "type"),
                     "int4:32");
}
END_TEST

enum { SPLIT_PARTS = 3 };

START_TEST(any_part_of_a_split_file_names_it_all) {
    CONVERT(format_text("testdata/gguf/split/model-%05d-of-%05d.gguf", _i + 1, SPLIT_PARTS), "-t", "f32");
    assert_output_matches("testdata/models/llama-bias", exact_options(NULL), EXACT_TOLERANCE);
}
END_TEST

START_TEST(parts_that_are_missing_or_misnamed_are_refused) {
    copy_directory("testdata/gguf/split", "split");
    const char *first = scratch_path("split/model-00001-of-00003.gguf");
    const char *second = scratch_path("split/model-00002-of-00003.gguf");
    ck_assert_int_eq(rename(scratch_path("split/model-00003-of-00003.gguf"), second), 0);
    assert_refused(first, "doesn't make it part 2 of 3");
    ck_assert_int_eq(remove(second), 0);
    assert_refused(first, "model-00002-of-00003.gguf is missing");
    ck_assert_int_eq(rename(first, scratch_path("split/model.gguf")), 0);
    assert_refused(scratch_path("split/model.gguf"), "one of 3 parts");
}
END_TEST

START_TEST(qrun_prints_the_command_that_converts) {
    size_t size;
    const char *bytes = read_file(gguf_path("qwen2"), &size), *path = scratch_path("it's mine.GGUF");
    write_file(path, bytes, size);
    assert_failed(RUN("qrun", "generate", gguf_path("qwen2"), "-p", "a"), 1,
                  "qquant convert testdata/gguf/qwen2.gguf -o qwen2-qq");
    assert_failed(RUN("qrun", "bench", path), 1, "-o 'it'\\''s mine'-qq");
    CONVERT(path);
}
END_TEST

/* Tokenizers */

static const char *const styles[] = {"gpt2-style", "smollm2-style", "llama3-style", "qwen2-style"};

START_TEST(byte_level_tokenizers_give_their_originals_ids) {
    CONVERT(gguf_path(styles[_i]));
    assert_recorded_ids(OUT, format_text("testdata/tokenizers/%s/expected.json", styles[_i]));
    const json_t *metadata = read_gguf(gguf_path(styles[_i])).metadata;
    ck_assert_str_eq(read_file(scratch_path("out/chat_template.jinja"), NULL),
                     text_at(metadata, "tokenizer.chat_template"));
    const json_t *stops = json_object_get(output_json("config.json"), "eos_token_id");
    ck_assert(json_equal(json_is_array(stops) ? json_array_get(stops, 0) : stops,
                         json_object_get(metadata, "tokenizer.ggml.eos_token_id")));
}
END_TEST

START_TEST(scores_become_merges_that_give_sentencepieces_ids) {
    CONVERT(gguf_path("sentencepiece"));
    assert_recorded_ids(OUT, "testdata/gguf/sentencepiece.json");
}
END_TEST

START_TEST(an_unknown_rule_for_words_is_never_guessed) {
    const json_t *report = CONVERT(change_gguf(gguf_path("gpt2-style"), "{'tokenizer.ggml.pre': 'novel'}"));
    assert_contains(warnings_of(report), "novel");
    ck_assert_ptr_null(strstr(list_directory(OUT), "tokenizer.json"));
}
END_TEST

/* Bad files */

static const struct {
    const char *file, *changes, *message;
} bad_metadata[] = {
    {"qwen2", "{'general.architecture': 'gemma3'}", "\"gemma3\" is not supported"},
    {"qwen2", "{'general.architecture': null}", "general.architecture is missing"},
    {"qwen2", "{'general.alignment': 0}", "power of two"},
    {"qwen2", "{'general.alignment': 48}", "power of two"},
    {"qwen2", "{'qwen2.block_count': 'two'}", "block_count"},
    {"qwen2", "{'qwen2.attention.head_count': 0}", "attention.head_count"},
    {"qwen2", "{'qwen2.embedding_length': null}", "embedding_length"},
    {"qwen2", "{'qwen2.block_count': 3}", "model.layers.2"},
    {"qwen2", "{'qwen2.expert_count': 8}", "expert_count"},
    {"qwen2", "{'qwen2.rope.dimension_count': 8}", "rope.dimension_count is 8"},
    {"qwen2", "{'qwen2.rope.scaling.type': 'longrope'}", "longrope"},
    {"gpt2-style", "{'tokenizer.ggml.eos_token_id': 'x'}", "eos_token_id must be the id"},
    {"gpt2-style", "{'tokenizer.ggml.token_type': [1]}", "token_type must have 450"},
    {"gpt2-style", "{'tokenizer.ggml.merges': [1]}", "merges[0]"},
    {"sentencepiece", "{'tokenizer.ggml.scores': null}", "scores is missing"},
};

START_TEST(bad_metadata_is_refused_by_name) {
    assert_refused(change_gguf(gguf_path(bad_metadata[_i].file), bad_metadata[_i].changes),
                   bad_metadata[_i].message);
}
END_TEST

/* Each puts a u32 some bytes after the end of a text in the file. */
static const struct {
    const char *after;
    size_t distance;
    uint32_t value;
    const char *message;
} bad_fields[] = {
    {"GGUF", 0, 1, "version 1"},
    {"GGUF", 0, 3 << 24, "big-endian"},
    {"GGUF", 8, 1, "more tensors than"},
    {"GGUF", 16, 1, "more keys than"},
    {"GGUF", 24, UINT32_MAX, "cut off or damaged"},
    {"general.architecture", 0, 13, "13 is not a kind"},
    {"token_embd.weight", 0, 5, "5 dimensions"},
    {"token_embd.weight", 8, UINT32_MAX, "token_embd.weight"},
    {"token_embd.weight", 20, 16, "IQ2_XXS"},
    {"token_embd.weight", 20, 1000, "unknown (1000)"},
    {"token_embd.weight", 20, 12, "not whole blocks of Q4_K"},
    {"token_embd.weight", 24, 7, "should start at"},
};

START_TEST(a_bad_header_is_refused_by_name) {
    size_t size, length = strlen(bad_fields[_i].after);
    char *bytes = read_file(gguf_path("qwen2"), &size),
         *at = memmem(bytes, size, bad_fields[_i].after, length);
    ck_assert_ptr_nonnull(at);
    memcpy(at + length + bad_fields[_i].distance, &bad_fields[_i].value, sizeof(uint32_t));
    write_file(scratch_path("bad.gguf"), bytes, size);
    assert_refused(scratch_path("bad.gguf"), bad_fields[_i].message);
}
END_TEST

/* The tensors are a few bytes each, and the last has padding after it. */
START_TEST(every_truncation_is_refused) {
    size_t size;
    const char *bytes = read_file(gguf_path("gpt2-style"), &size);
    uint8_t *end = (uint8_t *)guarded_alloc(size) + size;
    for (size_t length = 0; length + QQ_GGUF_ALIGNMENT <= size; length += length < 1000 ? 1 : 7) {
        qf_error err;
        qf_store store = {0};
        ck_assert_ptr_null(qq_gguf_parse(&store, memcpy(end - length, bytes, length), length, &err));
        qf_store_close(&store);
    }
}
END_TEST

START_TEST(a_scale_for_each_row_drops_the_offsets) {
    const json_t *report = CONVERT(every_type, "--group-size=row", "--set=*o_proj*=int8");
    ck_assert_str_eq(text_at(reported_tensor(report, "model.layers.0.self_attn.k_proj.weight"), "type"),
                     "int5:row");
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, a_converted_file_has_the_logits_of_transformers, gguf_models);
    tcase_add_test(tests, every_type_decodes_as_the_gguf_package_does);
    tcase_add_test(tests, with_no_type_the_codes_carry_over);
    tcase_add_test(tests, a_named_type_quantizes_again_with_a_warning);
    tcase_add_loop_test(tests, any_part_of_a_split_file_names_it_all, 0, SPLIT_PARTS);
    tcase_add_test(tests, parts_that_are_missing_or_misnamed_are_refused);
    tcase_add_test(tests, qrun_prints_the_command_that_converts);
    add_each(tests, byte_level_tokenizers_give_their_originals_ids, styles);
    tcase_add_test(tests, scores_become_merges_that_give_sentencepieces_ids);
    tcase_add_test(tests, an_unknown_rule_for_words_is_never_guessed);
    add_each(tests, bad_metadata_is_refused_by_name, bad_metadata);
    add_each(tests, a_bad_header_is_refused_by_name, bad_fields);
    tcase_add_test(tests, every_truncation_is_refused);
    tcase_add_test(tests, a_scale_for_each_row_drops_the_offsets);
}
