/* The files that a tokenizer comes in, against what tests/oracle/record_auto_tokenizers.py recorded. */
#include "runner/chat/chat.h"
#include "runner/generate/text_files.h"
#include "tests/support/chats.h"
#include "tests/support/gguf.h"
#include "tests/support/inputs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char suite_name[] = "tokenizer files";

#define RECORDED "testdata/auto-tokenizers/"
#define TOKENIZE(...) output_of(RUN("qrun", "tokenize", __VA_ARGS__))

static qf_error err;

static void copy_file(const char *from, const char *to) {
    size_t size;
    const char *bytes = read_file(from, &size);
    write_file(nested_path(to), bytes, size);
}

static char *build_case(const json_t *recipe, const char *directory) {
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(recipe, "copied"), name, value)
        copy_file(format_text("testdata/%s", json_string_value(value)),
                  format_text("%s/%s", directory, name));
    json_object_foreach (json_object_get(recipe, "written"), name, value)
        ck_assert_int_eq(json_dump_file(value, scratch_path(format_text("%s/%s", directory, name)), 0), 0);
    return scratch_path(directory);
}

/* Nothing if the ids are the expected ones. Empties the list. */
static const char *difference(qr_tokens *tokens, const json_t *expected, size_t index, const char *text) {
    bool same = tokens->count == json_array_size(expected);
    const char *ids = "";
    for (size_t i = 0; i < tokens->count; i++) {
        same = same && tokens->ids[i] == json_integer_value(json_array_get(expected, i));
        ids = format_text("%s,%d", ids, tokens->ids[i]);
    }
    free(tokens->ids);
    *tokens = (qr_tokens){0};
    return same ? "" : format_text("\ncase %zu: %s gives %s", index, text, ids);
}

static const char *replay(const json_t *recorded, size_t index) {
    const json_t *recipe = json_array_get(json_object_get(recorded, "cases"), index), *text;
    const char *directory = build_case(recipe, format_text("%zu", index)), *differences = "";
    write_text(format_text("%s/chat_template.jinja", directory), text_at(recorded, "template"));
    qf_store store;
    qr_chat chat;
    qr_tokens tokens = {0};
    qr_tokenizer *tokenizer = qr_tokenizer_open(directory, &err);
    assert_ok(tokenizer && qf_store_of_files(&store, directory, &err) &&
                  qr_chat_open(&chat, &store, tokenizer, &err),
              err);
    size_t i;
    json_array_foreach (json_object_get(recorded, "texts"), i, text) {
        assert_ok(qr_encode(tokenizer, json_string_value(text), json_string_length(text),
                            QR_ADD_SPECIAL | QR_MATCH_SPECIAL, &tokens, &err),
                  err);
        differences = format_text("%s%s", differences,
                                  difference(&tokens, json_array_get(json_object_get(recipe, "ids"), i),
                                             index, json_string_value(text)));
    }
    assert_ok(qr_chat_encode(&chat, tokenizer, parse_json("[]"), &tokens, &err), err);
    qr_chat_close(&chat);
    qr_tokenizer_close(tokenizer);
    return format_text("%s%s", differences,
                       difference(&tokens, json_object_get(recipe, "chat"), index, "the template"));
}

START_TEST(the_ids_are_those_of_autotokenizer) {
    const json_t *recorded = parse_json(read_file(RECORDED "cases.json", NULL));
    const char *differences = "";
    size_t count = json_array_size(json_object_get(recorded, "cases"));
    for (size_t i = 0; i < count; i++) differences = format_text("%s%s", differences, replay(recorded, i));
    ck_assert_uint_gt(count, 20);
    ck_assert_msg(!*differences, "%.3500s", differences);
}
END_TEST

/* testdata/models/llama with a tokenizer.model, or else with a vocab.json and a merges.txt. */
static void older_model(bool has_pieces) {
    copy_directory("testdata/models/llama", "source");
    if (has_pieces) copy_file(RECORDED "plain.model", "source/tokenizer.model");
    if (!has_pieces) copy_file(RECORDED "vocab.json", "source/vocab.json");
    if (!has_pieces) copy_file(RECORDED "merges.txt", "source/merges.txt");
    write_text(scratch_path("source/tokenizer_config.json"),
               requote(format_text("{'tokenizer_class': '%sTokenizer', 'add_bos_token': true, 'legacy': "
                                   "true, 'additional_special_tokens': ['<A>']}",
                                   has_pieces ? "Llama" : "GPT2")));
}

#define PROMPT "-pThe miller<A>daughter"

START_TEST(older_forms_serve_every_command) {
    older_model(_i);
    const char *expected = TOKENIZE(SOURCE, PROMPT), *gguf = scratch_path("out.gguf"),
               *again = scratch_path("again");
    output_of(RUN("qquant", "convert", SOURCE, "-o", OUT, "-t", "f32"));
    ck_assert_str_eq(TOKENIZE(OUT, PROMPT), expected);
    ck_assert_str_eq(TOKENIZE("testdata/models/llama", "--tokenizer", SOURCE, PROMPT), expected);
    write_text(TEXT, read_file("testdata/README.md", NULL));
    output_of(
        RUN("qquant", "eval", OUT, "--reference", "testdata/models/llama", "--text", TEXT, "--windows=1"));
    output_of(RUN("qquant", "export", OUT, "--to=gguf", "-o", gguf));
    output_of(RUN("qquant", "convert", gguf, "-o", again));
    ck_assert_str_eq(TOKENIZE(again, PROMPT), expected);
}
END_TEST

START_TEST(saved_tables_follow_edited_settings) {
    if (_i)
        older_model(true);
    else
        chat_model();
    output_of(RUN("qquant", "convert", SOURCE, "-o", OUT));
    ck_assert_int_eq(access(scratch_path("out/tokenizer.tables"), F_OK), 0);
    const char *before = TOKENIZE(OUT, PROMPT),
               *changes = requote(_i ? "{'add_prefix_space': false}"
                                     : "{'added_tokens_decoder': {'999': {'content': '<A>'}}}");
    update_json_file(scratch_path("out/tokenizer_config.json"), changes);
    update_json_file(scratch_path("source/tokenizer_config.json"), changes);
    ck_assert_str_ne(TOKENIZE(OUT, PROMPT), before);
    ck_assert_str_eq(TOKENIZE(OUT, PROMPT), TOKENIZE(SOURCE, PROMPT));
}
END_TEST

START_TEST(a_given_tokenizer_displaces_the_models) {
    chat_model();
    write_text(scratch_path("source/special_tokens_map.json"), requote("{'eos_token': 'old'}"));
    copy_file(RECORDED "vocab.json", "other/vocab.json");
    copy_file(RECORDED "merges.txt", "other/merges.txt");
    save_as_on_windows(scratch_path("other/merges.txt"));
    write_text(scratch_path("other/config.json"), requote("{'model_type': 'gpt2'}"));
    write_text(scratch_path("other/tokenizer_config.json"),
               requote("{'chat_template': 'the mill{{ eos_token }}'}"));
    const char *other = scratch_path("other"), *expected = TOKENIZE(other, "-pthe mill<|endoftext|>");
    ck_assert_str_eq(TOKENIZE(SOURCE, "--tokenizer", other, "--chat", "-pHi"), expected);
    output_of(RUN("qquant", "convert", SOURCE, "--tokenizer", other, "-o", OUT));
    ck_assert_str_eq(TOKENIZE(OUT, "--chat", "-pHi"), expected);
    write_text(scratch_path("other/chat_template.jinja"), "");
    assert_failed(RUN("qrun", "tokenize", SOURCE, "--tokenizer", other, "--chat", "-pHi"), 1,
                  "no chat template");
    write_text(scratch_path("other/merges.txt"), "");
    assert_failed(RUN("qrun", "tokenize", other, "-pHi"), 1, "merges.txt is empty");
}
END_TEST

START_TEST(a_repeated_group_matches_a_long_word) {
    enum { LENGTH = 300000 };
    const char *json = requote(
        "{'model': {'type': 'BPE', 'vocab': {'a': 0}, 'merges': []}, 'pre_tokenizer': {'type': 'Split', "
        "'behavior': 'Isolated', 'pattern': {'Regex': '(?:\\\\p{L}|\\\\p{M})+'}}}");
    write_text(scratch_path("tokenizer.json"), json);
    qr_tokenizer *tokenizer = qr_tokenizer_open(scratch_path("."), &err);
    qr_tokens tokens = {0};
    assert_ok(tokenizer &&
                  qr_encode(tokenizer, memset(test_alloc(LENGTH, 1), 'a', LENGTH), LENGTH, 0, &tokens, &err),
              err);
    ck_assert_uint_eq(tokens.count, LENGTH);
    free(tokens.ids);
    qr_tokenizer_close(tokenizer);
}
END_TEST

static bool check_source(qf_error *lack) {
    qf_store store;
    return qf_store_of_files(&store, SOURCE, &err) && qr_check_text_files(&store, lack, &err);
}

static const char *const damaged[][2] = {
    {"tokenizer.json", "{'model': {'type': 'BPE', 'voc"},
    {"tokenizer.json", "{'model': {'type': 'BPE', 'vocab': {'a': 0}, 'merges': ['a b']}}"},
    {"tokenizer_config.json", "{'bos_token': "},
    {"tokenizer_config.json", "{'eos_token': 7}"},
    {"tokenizer_config.json", "{'added_tokens_decoder': {'x': {'content': 'a'}}}"},
    {"special_tokens_map.json", ""},
    {"added_tokens.json", "{'a': 'b'}"},
    {"generation_config.json", "{'top_k': 4"},
    {"generation_config.json", "{'top_p': 2}"},
    {"chat_template.jinja", "{% for m in messages %}{{ m.role }}"},
    {"chat_template.jinja", "{{ bos_tok"},
};

START_TEST(a_damaged_file_is_named) {
    qf_error lack;
    chat_model();
    assert_ok(check_source(&lack), err);
    ck_assert_str_eq(lack.text, "");
    write_text(scratch_path(format_text("source/%s", damaged[_i][0])), requote(damaged[_i][1]));
    ck_assert(!check_source(&lack));
    assert_contains(err.text, damaged[_i][0]);
}
END_TEST

START_TEST(what_is_absent_or_beyond_us_is_no_damage) {
    qf_error lack;
    chat_model();
    write_text(scratch_path("source/chat_template.jinja"), "{% include 'other' %}");
    write_text(scratch_path("source/generation_config.json"), requote("{'num_beams': 4}"));
    write_text(scratch_path("source/tokenizer.json"), requote("{'model': {'type': 'Unigram'}}"));
    assert_ok(check_source(&lack), err);
    assert_contains(lack.text, "Unigram is not supported");
    ck_assert_int_eq(unlink(scratch_path("source/tokenizer.json")), 0);
    assert_ok(check_source(&lack), err);
    assert_contains(lack.text, "there is no tokenizer");
}
END_TEST

START_TEST(every_truncation_of_a_sentencepiece_model_is_damage) {
    size_t size;
    const char *bytes = read_file(RECORDED "trimming.model", &size);
    qf_error lack;
    for (size_t length = 0; length < size; length += length + 200 < size ? 13 : 1) {
        write_file(nested_path("source/tokenizer.model"), bytes, length);
        ck_assert(!check_source(&lack));
        assert_contains(err.text, "tokenizer.model: it is cut off");
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_ids_are_those_of_autotokenizer);
    add_both_ways(tests, older_forms_serve_every_command);
    add_both_ways(tests, saved_tables_follow_edited_settings);
    tcase_add_test(tests, a_given_tokenizer_displaces_the_models);
    tcase_add_test(tests, a_repeated_group_matches_a_long_word);
    add_each(tests, a_damaged_file_is_named, damaged);
    tcase_add_test(tests, what_is_absent_or_beyond_us_is_no_damage);
    tcase_add_test(tests, every_truncation_of_a_sentencepiece_model_is_damage);
}
