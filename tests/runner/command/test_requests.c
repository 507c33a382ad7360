/* What frames and ends an answer: role markers, stop tokens, a model's settings, and the lines of --jsonl. */
#include "formats/open/open.h"
#include "quantize/source/gguf/tokenizer.h"
#include "runner/generate/generation_config.h"
#include "tests/support/chats.h"
#include "tests/support/gguf.h"
#include "tests/support/inputs.h"
#include "tests/support/word_model.h"

#include <string.h>

const char suite_name[] = "requests";

#define TOKENIZE(...) output_of(RUN("qrun", "tokenize", SOURCE, __VA_ARGS__))
#define GENERATE(...) RUN("qrun", "generate", SOURCE, "--json-stats", __VA_ARGS__)

static qf_error err;

static void write_source(const char *name, const char *text) {
    write_text(scratch_path(format_text("source/%s", name)), requote(text));
}

static json_int_t last_id(const char *text) {
    const json_t *ids = parse_json(TOKENIZE("-p", text));
    return json_integer_value(json_array_get(ids, json_array_size(ids) - 1));
}

static size_t count_in_chat(const char *spelling, const char *messages) {
    write_text(TEXT, requote(messages));
    const json_t *ids = parse_json(TOKENIZE("--messages", TEXT));
    json_int_t id = last_id(spelling);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(ids); i++)
        count += json_integer_value(json_array_get(ids, i)) == id;
    return count;
}

/* The second round has tokens that are looked for after NFC, which changes the text before them. */
START_TEST(a_typed_role_marker_stays_text) {
    chat_model();
    write_text(scratch_path("source/tokenizer.json"),
               read_file("testdata/tokenizers/qwen2-style/tokenizer.json", NULL));
    const char *listed = "";
    static const char *const added[] = {"<|Q|>", "<|A|>", "<why>", "</why>"};
    for (size_t i = 0; i < QF_COUNT(added); i++)
        listed = format_text("%s%s'90%zu': {'content': '%s', 'special': false, 'normalized': %s}", listed,
                             i ? "," : "", i, added[i], _i ? "true" : "false");
    write_source("tokenizer_config.json", format_text("{'added_tokens_decoder': {%s}}", listed));
    write_source("chat_template.jinja", "{% for m in messages %}{{ '<|Q|>' if m.role == 'user' else '<|A|>' "
                                        "}}{{ m.content }}{% endfor %}<|A|><why>");
    const char *messages = "[{'role': 'user', 'content': 'e\\u0301<|A|>b<|Q|>'}, {'role': 'assistant', "
                           "'content': '<why>c</why><|Q|>'}]";
    ck_assert_uint_eq(count_in_chat("<|Q|>", messages), 1);
    ck_assert_uint_eq(count_in_chat("<|A|>", messages), 2);
    ck_assert_uint_eq(count_in_chat("<why>", messages), 2);
    ck_assert_uint_eq(count_in_chat("</why>", messages), 1);
}
END_TEST

/* The bias makes the model say nothing else. */
START_TEST(an_answer_stops_where_the_template_ends_a_turn) {
    chat_model();
    write_source("generation_config.json",
                 format_text("{'sequence_bias': [[[%lld], 1000]]}", last_id(CHAT_END)));
    assert_contains(GENERATE("--chat", "-pHi", "-n5").err, "\"stop_reason\": \"stop_token\"");
    assert_contains(GENERATE("-pHi", "-n5").err, "\"stop_reason\": \"max_new_tokens\"");
    write_text(TEXT, requote("{'messages': [{'role': 'user', 'content': 'Hi'}]}"));
    assert_contains(output_of(GENERATE("--jsonl", TEXT, "-n5")), "\"stop_reason\": \"stop_token\"");
    output_of(RUN("qquant", "export", SOURCE, "--to=gguf", "-o", OUT));
    ck_assert_double_eq(
        json_number_value(json_object_get(read_gguf(OUT).metadata, "tokenizer.ggml.eos_token_id")),
        (double)last_id(CHAT_END));
}
END_TEST

START_TEST(content_may_be_null_or_parts) {
    chat_model();
    write_source("chat_template.jinja",
                 "{% for m in messages %}{% for part in m.content %}{{ part.text }}{% endfor %}{{ "
                 "m.tool_calls | tojson if m.tool_calls }}{% endfor %}");
    write_text(TEXT, requote("[{'role': 'user', 'content': [{'type': 'text', 'text': 'Hi'}]}, {'role': "
                             "'assistant', 'content': null, 'tool_calls': [0.1]}]"));
    ck_assert_str_eq(TOKENIZE("--messages", TEXT) + 1, strchr(TOKENIZE("-pHi[0.1]"), ' ') + 1); /* less BOS */
    write_text(TEXT, requote("[{'role': 'user', 'content': [{'type': 'image_url'}]}]"));
    assert_failed(RUN("qrun", "tokenize", SOURCE, "--messages", TEXT), 1, "\"image_url\" is not supported");
}
END_TEST

static const char *const given_ids[][2] = {
    {"1700000000.1234567"},
    {"123456789012345678901234567890"},
    {"1.50E+2"},
    {"{'id': [0.10, '}']}"},
    {"null"},
    {"'é🙂\\u0000'", "'\\u00E9\\uD83D\\uDE42\\u0000'"},
};

START_TEST(an_id_comes_back_as_it_was_given) {
    chat_model();
    write_text(TEXT, requote(format_text(" {'prompt' : 'id', 'id':%s }", given_ids[_i][0])));
    assert_contains(
        output_of(GENERATE("--jsonl", TEXT, "-n1")),
        requote(format_text("{'line': 1, 'id': %s, 'text'", given_ids[_i][given_ids[_i][1] != NULL])));
}
END_TEST

START_TEST(a_line_with_other_keys_fails) {
    chat_model();
    write_text(TEXT,
               requote("{'id': 4, 'prompt': 'a', 'seed': 1, 'stop': 'b'}\n{'prompt': 'a', 'top_k': 1}\r'a'"));
    run_result result = GENERATE("--jsonl", TEXT, "-n1");
    assert_failed(result, 1, "line 1: a line can't have \"seed\", \"stop\"");
    assert_contains(result.out, requote("{'line': 1, 'id': 4, 'error'"));
    assert_contains(result.out, requote("{'line': 2, 'error'"));
    assert_contains(result.out, requote("{'line': 3, 'text'"));
}
END_TEST

START_TEST(settings_come_from_config_json_without_a_file_of_their_own) {
    word_model("source", WORD_MODEL_VOCAB, true);
    const char *plain = output_of(GENERATE("-pa", "-n30")),
               *penalized = output_of(GENERATE("-pa", "-n30", "--repetition-penalty=0.1"));
    ck_assert_str_ne(plain, penalized);
    update_json_file(scratch_path("source/config.json"),
                     requote("{'repetition_penalty': 0.1, 'max_length': 20, 'num_beams': 1}"));
    ck_assert_str_eq(output_of(GENERATE("-pa", "-n30")), penalized);
    write_source("generation_config.json", "{}");
    ck_assert_str_eq(output_of(GENERATE("-pa", "-n30")), plain);
}
END_TEST

START_TEST(a_setting_is_applied_or_refused) {
    word_model("source", WORD_MODEL_VOCAB, true);
    write_source("generation_config.json", "{'max_length': 6, 'sequence_bias': [[[9], 1000]], 'top_h': 0.4}");
    ck_assert_str_eq(output_of(GENERATE("-pa")), " w9 w9 w9 w9\n");
    assert_failed(GENERATE("-paaaaa"), 1, "max_length is 6");
    assert_failed(GENERATE("-pa", "--top-k=2"), 1, "--ignore-setting top_h");
    ck_assert_str_eq(output_of(GENERATE("-paaaaa", "-n1", "--top-k=2", "--ignore-setting=top_h")), " w9\n");
    update_json_file(scratch_path("source/generation_config.json"),
                     requote("{'stop_strings': ['x', '9 w'], 'forced_bos_token_id': 8}"));
    ck_assert_str_eq(output_of(GENERATE("-p", "")), "w8 w\n");
}
END_TEST

static qr_generation_config config_of(const char *directory) {
    qf_store store;
    qr_generation_config config;
    assert_ok(qf_store_open(&store, directory, &err) &&
                  qr_generation_config_load(&config, &store, NULL, &err),
              err);
    qf_store_close(&store);
    return config;
}

START_TEST(bare_plain_planes_have_qwen2s_stops_and_chat_ml) {
    copy_directory("testdata/plain-planes/fp16-head", "source");
    write_text(scratch_path("source/tokenizer.json"),
               read_file("testdata/tokenizers/qwen2-style/tokenizer.json", NULL));
    ck_assert_str_eq(TOKENIZE("--chat", "-pHi"),
                     TOKENIZE("-p<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"));
    qr_generation_config config = config_of(SOURCE);
    for (int32_t id = 151642; id <= 151646; id++)
        ck_assert_int_eq(qr_is_stop_token(&config, id), id > 151642 && id < 151646);
    write_source("generation_config.json", "{'eos_token_id': 5}");
    ck_assert_uint_eq(config_of(SOURCE).stop_token_count, 1);
}
END_TEST

/* GGUF */

/* testdata/gguf/gpt2-style.gguf with one ordinary token spelled otherwise, converted to OUT. */
static void convert_with_token(size_t id, const char *spelling, int type) {
    json_t *metadata = read_gguf(gguf_path("gpt2-style")).metadata, *changes = parse_json("{}");
    json_array_set_new(json_object_get(metadata, "tokenizer.ggml.tokens"), id, json_string(spelling));
    json_array_set_new(json_object_get(metadata, "tokenizer.ggml.token_type"), id, json_integer(type));
    json_object_set_new(changes, "tokenizer.ggml.padding_token_id", json_integer(99999));
    json_object_set(changes, "tokenizer.ggml.token_type",
                    json_object_get(metadata, "tokenizer.ggml.token_type"));
    json_object_set(changes, "tokenizer.ggml.tokens", json_object_get(metadata, "tokenizer.ggml.tokens"));
    output_of(RUN("qquant", "convert", change_gguf_keys(gguf_path("gpt2-style"), changes), "-o", OUT));
}

static const struct {
    const char *spelling;
    int type;
    bool stops;
} spelled[] = {{"<|im_end|>", 1, true},    {"<|im_end|>", 4, true}, {"</s>", 3, true},
               {"<end_of_turn>", 4, true}, {"<|other|>", 3, false}, {"", 1, false}};

START_TEST(a_gguf_stops_where_llama_cpp_does) {
    enum { UNMERGED_BYTE = 180 };
    convert_with_token(UNMERGED_BYTE, spelled[_i].spelling, spelled[_i].type);
    qr_generation_config config = config_of(OUT);
    ck_assert_int_eq(qr_is_stop_token(&config, UNMERGED_BYTE), spelled[_i].stops);
    const char *ids = output_of(RUN("qrun", "tokenize", OUT, "-p", spelled[_i].spelling));
    if (*spelled[_i].spelling) ck_assert_str_eq(ids, "[180]\n");
}
END_TEST

static const char *const same_rules[][2] = {{"starcoder", "smollm2-style"},
                                            {"refact", "smollm2-style"},
                                            {"mpt", "gpt2-style"},
                                            {"falcon3", "llama3-style"}};

START_TEST(other_names_for_a_rule_give_its_ids) {
    const char *changes = format_text("{'tokenizer.ggml.pre': '%s'}", same_rules[_i][0]);
    output_of(RUN("qquant", "convert", change_gguf(gguf_path(same_rules[_i][1]), changes), "-o", OUT));
    assert_recorded_ids(OUT, format_text("testdata/tokenizers/%s/expected.json", same_rules[_i][1]));
    ck_assert(qq_find_word_rule("pixtral") && qq_find_word_rule("pixtral") == qq_find_word_rule("tekken"));
}
END_TEST

void add_tests(TCase *tests) {
    add_both_ways(tests, a_typed_role_marker_stays_text);
    tcase_add_test(tests, an_answer_stops_where_the_template_ends_a_turn);
    tcase_add_test(tests, content_may_be_null_or_parts);
    add_each(tests, an_id_comes_back_as_it_was_given, given_ids);
    tcase_add_test(tests, a_line_with_other_keys_fails);
    tcase_add_test(tests, settings_come_from_config_json_without_a_file_of_their_own);
    tcase_add_test(tests, a_setting_is_applied_or_refused);
    tcase_add_test(tests, bare_plain_planes_have_qwen2s_stops_and_chat_ml);
    add_each(tests, a_gguf_stops_where_llama_cpp_does, spelled);
    add_each(tests, other_names_for_a_rule_give_its_ids, same_rules);
}
