/* What the tokenizer refuses, and how it says so. */
#include "runner/text/component.h"
#include "runner/text/tokenizer.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char suite_name[] = "tokenizer refusals";

/* JSON in this file is written with single quotes. */
#define MODEL(members) "'model': {'type': 'BPE', 'vocab': {'a': 0, 'b': 1, 'ab': 2}, " members "}"
#define VOCAB(entries) "'model': {'type': 'BPE', 'merges': [], 'vocab': {" entries "}}"
#define SPLIT(regex) "'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '" regex "'}}"
#define DECODERS(list) "'decoder': {'type': 'Sequence', 'decoders': [" list "]}"
#define TEMPLATE(items)                                                                                      \
    "'post_processor': {'type': 'TemplateProcessing', 'special_tokens': {'<s>': {'ids': [7]}}, "             \
    "'single': [" items "]}"
#define TEXT_ITEM "{'Sequence': {'id': 'A'}}"

static char *as_json(const char *members) {
    char *text = format_text("{%s}", members);
    for (char *quote = text; (quote = strchr(quote, '\''));) *quote = '"';
    return text;
}

/* A tokenizer that is sound but for the members given. */
static qr_tokenizer *open_with(const char *members, qf_error *err) {
    write_text(scratch_path("tokenizer.json"), as_json(MODEL("'merges': ['#version: 0.2', 'a b']")));
    update_json_file(scratch_path("tokenizer.json"), as_json(members));
    return qr_tokenizer_open(scratch_path("."), err);
}

static void assert_refused(const char *members, const char *message) {
    qf_error err;
    ck_assert_ptr_null(open_with(members, &err));
    assert_contains(err.text, "tokenizer.json");
    assert_contains(err.text, message);
}

static const struct {
    const char *members, *message;
} refusals[] = {
    {"'model': {'type': 'Unigram', 'vocab': []}", "model: Unigram is not supported"},
    {"'model': {'type': 'WordPiece', 'vocab': {}}", "model: WordPiece is not supported"},
    {"'model': {'vocab': {}}", "without a type or merges"},
    {MODEL("'merges': [], 'dropout': 0.1"), "dropout is not supported"},
    {MODEL("'merges': [], 'end_of_word_suffix': '</w>'"), "end_of_word_suffix is not supported"},
    {MODEL("'merges': [], 'continuing_subword_prefix': '##'"), "continuing_subword_prefix is not supported"},
    {MODEL("'merges': [], 'byte_fallback': 1"), "byte_fallback must be true or false"},
    {MODEL("'merges': ['a b', 'a c']"), "merges[1]: \"c\" is not in vocab"},
    {MODEL("'merges': [['b', 'a']]"), "merges[0]: \"ba\" is not in vocab"},
    {MODEL("'merges': ['a b a']"), "expected two tokens"},
    {MODEL("'merges': [['a']]"), "expected two tokens"},
    {VOCAB("'a': 0, 'b': 0"), "share the id 0"},
    {VOCAB("'a': -1"), "whole number, 0 or more"},
    {VOCAB("'a': 1048576"), "limit of 1048576"},
    {"'normalizer': {'type': 'Precompiled'}", "normalizer: Precompiled is not supported"},
    {"'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'BertNormalizer'}]}", "BertNormalizer"},
    {"'normalizer': {'type': 'Replace', 'pattern': {'String': 'a'}}", "Replace: content must be a string"},
    {"'pre_tokenizer': {'type': 'Whitespace'}", "pre_tokenizer: Whitespace is not supported"},
    {"'pre_tokenizer': {'type': 'Punctuation', 'behavior': 'Odd'}", "behavior \"Odd\" is not supported"},
    {"'pre_tokenizer': {'type': 'Metaspace', 'replacement': 'ab'}", "replacement must be one character"},
    {"'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'ByteLevel'}, "
     "{'type': 'Metaspace', 'replacement': '_', 'prepend_scheme': 'first'}]}",
     "rewritten and then split"},
    {SPLIT("(a"), "Split: pattern: missing closing parenthesis"},
    {SPLIT("\\\\w+"), "\"\\w\" is not supported"},
    {SPLIT("a{1,3}+"), "\"{1,3}+\" is not supported"},
    {SPLIT("[a-z&&b]"), "\"&&\" is not supported"},
    {SPLIT("[[:alpha:]]"), "\"[:\" is not supported"},
    {SPLIT("(?m:.)"), "\"(?m:\" is not supported"},
    {SPLIT("\\\\p{L"), "closing brace"},
    {"'post_processor': {'type': 'RobertaProcessing'}", "post_processor: RobertaProcessing is not supported"},
    {TEMPLATE(""), "the sequence A once"},
    {TEMPLATE("{'SpecialToken': {'id': '</s>'}}, " TEXT_ITEM), "no ids for \"</s>\""},
    {TEMPLATE("{'SpecialToken': {'id': '<s>'}}, " TEXT_ITEM), "no token has the id 7"},
    {"'decoder': {'type': 'CTC'}", "decoder: CTC is not supported"},
    {DECODERS("{'type': 'Fuse'}, {'type': 'ByteFallback'}"), "ByteFallback: not supported after"},
    {DECODERS("{'type': 'Fuse'}, {'type': 'Strip', 'content': ' ', 'start': 0, 'stop': 1}"),
     "one of the end"},
    {DECODERS("{'type': 'Replace', 'pattern': {'String': 'a'}, 'content': 'bb'}"), "shorter than"},
    {"'added_tokens': [{'id': 3, 'content': 'x'}, {'id': 4, 'content': 'x'}]", "[1]: \"x\" is listed twice"},
    {"'added_tokens': [{'id': 3}]", "added_tokens[0]: content must be a string"},
    {VOCAB("'a': 1") ", 'added_tokens': [{'id': 0, 'content': 'x'}]", "the id 1, which is taken"},
    {"'normalizer': {'type': 'Lowercase'}, "
     "'added_tokens': [{'id': 3, 'content': 'x'}, {'id': 4, 'content': 'X'}]",
     "the same once normalized"},
};

START_TEST(refusals_name_the_component) {
    assert_refused(refusals[_i].members, refusals[_i].message);
}
END_TEST

static char *repeat(const char *unit, size_t count) {
    char *text = test_alloc(strlen(unit) * count + 1, 1), *end = text;
    for (size_t i = 0; i < count; i++) end = stpcpy(end, unit);
    return text;
}

START_TEST(limits_are_enforced) {
    const char *too_long = repeat("a", QR_MAX_STRING_BYTES + 1);
    assert_refused(format_text(VOCAB("'%s': 0"), too_long), "limit of 4096 bytes");
    assert_refused(format_text("'added_tokens': [{'id': 3, 'content': '%s'}]", too_long), "limit of 4096");
    assert_refused(format_text("'added_tokens': [%s0]", repeat("0,", QR_MAX_ADDED_TOKENS)), "limit of 65536");
    assert_refused(format_text(DECODERS("%s{}"), repeat("{'type': 'Fuse'},", QR_MAX_COMPONENTS)),
                   "limit of 16 components");

    qf_error err;
    ck_assert_int_eq(truncate(scratch_path("tokenizer.json"), QR_MAX_TOKENIZER_BYTES + 1), 0);
    ck_assert_ptr_null(qr_tokenizer_open(scratch_path("."), &err));
    assert_contains(err.text, "over the limit of 67108864");
}
END_TEST

static const struct {
    const char *members, *unit, *message;
} bad_texts[] = {
    {"", "ab\xFF", "not UTF-8"},
    {MODEL("'merges': [], 'unk_token': '<unk>'") ", " SPLIT("."), "abc", "lacks its unk_token \"<unk>\""},
    {SPLIT("(a|aa)+[bc]"), "a", "regular expression failed"},
};

START_TEST(failed_encoding_appends_nothing) {
    qf_error err;
    qr_tokenizer *tokenizer = open_with(bad_texts[_i].members, &err);
    assert_ok(tokenizer, err);
    qr_tokens tokens = {0};
    assert_ok(qr_encode(tokenizer, "b", 1, 0, &tokens, &err), err);
    const char *text = repeat(bad_texts[_i].unit, 100);
    ck_assert(!qr_encode(tokenizer, text, strlen(text), 0, &tokens, &err));
    assert_contains(err.text, bad_texts[_i].message);
    ck_assert_uint_eq(tokens.count, 1);
    free(tokens.ids);
    qr_tokenizer_close(tokenizer);
}
END_TEST

START_TEST(runaway_normalizer_is_stopped) {
    qf_error err;
    const char *text = repeat("a", 1000);
    qr_tokenizer *tokenizer = open_with(
        format_text("'normalizer': {'type': 'Replace', 'pattern': {'String': 'a'}, 'content': '%s'}", text),
        &err);
    assert_ok(tokenizer, err);
    ck_assert(!qr_encode(tokenizer, text, strlen(text), 0, &(qr_tokens){0}, &err));
    assert_contains(err.text, "over 32 times as long");
    qr_tokenizer_close(tokenizer);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, refusals_name_the_component, refusals);
    tcase_add_test(tests, limits_are_enforced);
    add_each(tests, failed_encoding_appends_nothing, bad_texts);
    tcase_add_test(tests, runaway_normalizer_is_stopped);
}
