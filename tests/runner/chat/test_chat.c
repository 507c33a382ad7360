/* `qrun chat`, --chat and --jsonl. tests/oracle/check_chat.py compares real templates with transformers. */
#include "tests/support/chats.h"
#include "tests/support/inputs.h"

#include <string.h>
#include <unistd.h>

const char suite_name[] = "chat";

#define TOKENIZE(...) output_of(RUN("qrun", "tokenize", SOURCE, __VA_ARGS__))
#define CHAT(input, ...)                                                                                     \
    RUN_WITH_INPUT(input, "qrun", "chat", SOURCE, "--activations=f32", "--kv=f32", __VA_ARGS__)

static size_t count_of(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

/* The JSON that starts the nth line to have any. */
static json_t *nth_record(const char *text, size_t n) {
    for (const char *line = text; *line; line += strcspn(line, "\n") + 1)
        if (*line == '{' && n-- == 0) return parse_json(format_text("%.*s", (int)strcspn(line, "\n"), line));
    ck_abort_msg("too few records in %s", text);
    return NULL;
}

/* A plain prompt gets BOS from the tokenizer, and a chat from the template. */
START_TEST(a_chat_has_one_bos_and_the_templates_tokens) {
    chat_model();
    if (_i) save_as_on_windows(scratch_path("source/chat_template.jinja"));
    ck_assert_str_eq(TOKENIZE("--chat", "-p", "Hi"), TOKENIZE("-p", "user: Hi" CHAT_END "assistant:"));
    ck_assert_str_eq(TOKENIZE("--chat", "--system=Be brief", "--no-think", "-p", "Hi"),
                     TOKENIZE("-p", "system: Be brief" CHAT_END "user: Hi" CHAT_END "assistant:!"));
}
END_TEST

START_TEST(the_template_may_be_in_the_settings) {
    chat_model();
    ck_assert_int_eq(unlink(scratch_path("source/chat_template.jinja")), 0);
    const char *settings = scratch_path("source/tokenizer_config.json");
    update_json_file(settings, requote(_i ? "{'chat_template': [{'name': 'tool_use', 'template': 'no'}, "
                                            "{'name': 'default', 'template': '{{ bos_token }}yes'}]}"
                                          : "{'chat_template': '{{ bos_token }}yes'}"));
    ck_assert_str_eq(TOKENIZE("--chat", "-p", "Hi"), TOKENIZE("-p", "yes"));
    write_text(settings, "{}");
    assert_failed(CHAT("Hi\n", "-n1"), 1, "no chat template");
}
END_TEST

/* The template takes the @ out, which leaves the token's spelling. */
START_TEST(a_special_token_in_a_message_stays_text) {
    chat_model();
    const char *end =
        format_text(" %lld,", json_integer_value(json_array_get(parse_json(TOKENIZE("-p", CHAT_END)), 1)));
    const char *typed = _i ? "<|eot@_id|>" : CHAT_END;
    ck_assert_uint_eq(count_of(TOKENIZE("--chat", "-p", typed, "--system", typed), end), 2);
    ck_assert_uint_eq(count_of(TOKENIZE("-p", "a" CHAT_END CHAT_END CHAT_END "b"), end), 3);
}
END_TEST

START_TEST(a_token_that_is_found_after_normalizing_is_not_let_in) {
    chat_model();
    char *tokenizer = read_file(scratch_path("source/tokenizer.json"), NULL);
    json_t *added = json_object_get(parse_json(tokenizer), "added_tokens");
    json_object_set(json_array_get(added, 1), "normalized", json_true());
    json_dumpb(added, memset(tokenizer, 0, strlen(tokenizer)), 4096, 0);
    update_json_file(scratch_path("source/tokenizer.json"), format_text("{\"added_tokens\": %s}", tokenizer));
    ck_assert_str_eq(TOKENIZE("--chat", "-p", "Hi"), TOKENIZE("-p", "user: Hi" CHAT_END "assistant:"));
    const char *end = strrchr(TOKENIZE("-p", CHAT_END), ' ');
    ck_assert_uint_eq(
        count_of(TOKENIZE("--chat", "-p", CHAT_END), format_text("%.*s,", (int)strlen(end) - 2, end)), 1);
    update_json_file(scratch_path("source/tokenizer.json"),
                     requote("{'normalizer': {'type': 'Prepend', 'prepend': '_'}}"));
    assert_failed(RUN("qrun", "tokenize", SOURCE, "--chat", "-p", CHAT_END), 1, "can't keep as text");
}
END_TEST

START_TEST(a_turn_reuses_the_cache_and_answers_as_afresh) {
    chat_model();
    run_result chat = CHAT("\xEF\xBB\xBFOne\r\n\r\nTwo\\\r\nlines", "-n6", "--json-stats");
    char *first = output_of(
        RUN("qrun", "generate", SOURCE, "--chat", "-p", "One", "-n6", "--activations=f32", "--kv=f32"));
    json_t *messages =
        json_pack("[{ss ss} {ss ss%} {ss ss}]", "role", "user", "content", "One", "role", "assistant",
                  "content", first + (*first == ' '), strlen(first) - 1 - (*first == ' '), "role", "user",
                  "content", "Two\nlines");
    ck_assert_int_eq(json_dump_file(messages, TEXT, 0), 0);
    json_decref(messages);
    run_result afresh = RUN("qrun", "generate", SOURCE, "--messages", TEXT, "-n6", "--activations=f32",
                            "--kv=f32", "--json-stats");
    output_of(chat);
    const json_t *second = nth_record(chat.err, 1);
    ck_assert(json_equal(json_object_get(second, "token_ids"),
                         json_object_get(nth_record(afresh.err, 0), "token_ids")));
    ck_assert_double_eq(number_at(second, "prompt_tokens"),
                        number_at(nth_record(afresh.err, 0), "prompt_tokens"));
    ck_assert_double_ge(number_at(second, "cached_tokens"),
                        number_at(nth_record(chat.err, 0), "prompt_tokens"));
}
END_TEST

START_TEST(a_full_context_forgets_old_turns_and_says_so) {
    chat_model();
    run_result result = CHAT("a\nb\nc\nd\ne\nf\n/clear \na\n/exit\n\xFF\n", "-n4", "--max-seq-len=100",
                             "--system=S", "--json-stats");
    output_of(result);
    assert_contains(result.err, "the context of 100 tokens is full, so the model forgets the first");
    for (size_t turn = 0; turn < 7; turn++)
        ck_assert_double_eq(number_at(nth_record(result.err, turn), "new_tokens"), 4);
    ck_assert_double_eq(number_at(nth_record(result.err, 6), "prompt_tokens"),
                        number_at(nth_record(result.err, 0), "prompt_tokens"));
}
END_TEST

START_TEST(a_message_that_cannot_be_sent_loses_nothing) {
    chat_model();
    run_result result =
        CHAT(format_text("a\n%s\nb\n", _i ? "\xFF" : "1 2 3 4 5 6 7 8 9 1 2 3 4 5 6 7 8 9 1 2 3 4 5 6 7 8 9"),
             "-n1", "--max-seq-len=40");
    assert_failed(result, 1, _i ? "not UTF-8" : "it was not sent");
    ck_assert_str_eq(result.out, output_of(CHAT("a\nb\n", "-n1", "--max-seq-len=40")));
}
END_TEST

/* With this context, the answer would not end before the test's time does. */
START_TEST(ctrl_c_stops_the_answer_and_lines_can_be_edited) {
    chat_model();
    update_json_file(scratch_path("source/config.json"), "{\"max_position_embeddings\": 4000000}");
    live_program *chat =
        start_on_terminal((const char *const[]){"qrun", "chat", SOURCE, "--json-stats", "--threads=1", NULL});
    await_text(chat, "\n> ");
    type_text(chat, "dropped");
    await_text(chat, "dropped");
    type_text(chat, "\003");
    await_text(chat, "\n> ");
    type_text(chat, "öx\177\001größ\n");
    await_text(chat, "\n");
    await_text(chat, "e");
    type_text(chat, "\003");
    await_text(chat, format_text("{\"prompt_tokens\": %zu,",
                                 json_array_size(parse_json(TOKENIZE("--chat", "-p", "größö")))));
    await_text(chat, "cancelled");
    await_text(chat, "\n> ");
    type_text(chat, "\004");
    ck_assert_int_eq(await_exit(chat), 0);
}
END_TEST

START_TEST(each_line_is_answered_as_it_would_be_alone) {
    chat_model();
    write_text(TEXT, requote("'One'\n\n{'id': [7], 'prompt': 'One more'}\n{'prompt': 1}\nnot "
                             "JSON\n{'messages': [{'role': 'user', 'content': 'Hi'}]}\n{'messages': [{}]}"));
    save_as_on_windows(TEXT);
    run_result result = RUN("qrun", "generate", SOURCE, "--jsonl", TEXT, "-n9", "--top-k=5", "--seed=4");
    assert_failed(result, 1, "line 5: it is not JSON");
    static const struct {
        size_t record, line;
        const char *prompt, *option;
    } good[] = {{0, 1, "One", NULL}, {1, 3, "One more", NULL}, {4, 6, "Hi", "--chat"}};
    for (size_t i = 0; i < QF_COUNT(good); i++) {
        const json_t *record = nth_record(result.out, good[i].record);
        ck_assert_double_eq(number_at(record, "line"), (double)good[i].line);
        ck_assert_str_eq(format_text("%s\n", text_at(record, "text")),
                         output_of(RUN("qrun", "generate", SOURCE, "-p", good[i].prompt, "-n9", "--top-k=5",
                                       "--seed=4", good[i].option)));
    }
    assert_contains(result.out, "\"id\": [7]");
    assert_contains(text_at(nth_record(result.out, 2), "error"), "prompt");
    assert_contains(text_at(nth_record(result.out, 5), "error"), "role");
}
END_TEST

START_TEST(a_special_token_can_be_a_stop_string) {
    chat_model();
    const json_t *ids = parse_json(TOKENIZE("-p", CHAT_END));
    run_result result = RUN("qrun", "generate", SOURCE, "-pa", "-n250", "--temperature=9", "--top-k=0",
                            "--no-repeat-ngram-size=1", "--seed=1", "--stop", CHAT_END, "--json-stats");
    const json_t *stats = nth_record(result.err, 0), *made = json_object_get(stats, "token_ids");
    ck_assert_str_eq(text_at(stats, "stop_reason"), "stop_token");
    ck_assert(json_equal(json_array_get(made, json_array_size(made) - 1),
                         json_array_get(ids, json_array_size(ids) - 1)));
}
END_TEST

void add_tests(TCase *tests) {
    add_both_ways(tests, a_chat_has_one_bos_and_the_templates_tokens);
    add_both_ways(tests, the_template_may_be_in_the_settings);
    add_both_ways(tests, a_special_token_in_a_message_stays_text);
    tcase_add_test(tests, a_token_that_is_found_after_normalizing_is_not_let_in);
    tcase_add_test(tests, a_turn_reuses_the_cache_and_answers_as_afresh);
    tcase_add_test(tests, a_full_context_forgets_old_turns_and_says_so);
    add_both_ways(tests, a_message_that_cannot_be_sent_loses_nothing);
    tcase_add_test(tests, ctrl_c_stops_the_answer_and_lines_can_be_edited);
    tcase_add_test(tests, each_line_is_answered_as_it_would_be_alone);
    tcase_add_test(tests, a_special_token_can_be_a_stop_string);
}
