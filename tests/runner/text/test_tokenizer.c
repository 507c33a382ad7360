/* Replays what tests/oracle/record_tokenizers.py recorded from the `tokenizers` library. */
#include "runner/text/pipeline.h"
#include "runner/text/tokenizer.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>

const char suite_name[] = "tokenizer";

#define BROKEN "\xEF\xBF\xBD"

static const char *const names[] = {
    "gpt2-style",      "smollm2-style",      "llama3-style",  "qwen2-style",    "qwen35-style",
    "falcon3-style",   "llama2-style",       "mistral-style", "added-flags",    "metaspace-always",
    "metaspace-never", "metaspace-stripped", "missing-bytes", "missing-symbols"};

static qr_tokenizer *open_directory(const char *directory) {
    qf_error err;
    qr_tokenizer *tokenizer = qr_tokenizer_open(directory, &err);
    assert_ok(tokenizer, err);
    return tokenizer;
}

static qr_tokenizer *open_named(const char *name) {
    return open_directory(format_text("testdata/tokenizers/%s", name));
}

/* Recorded texts hold NULs. */
static json_t *load_recording(const char *path) {
    json_t *recording = json_load_file(format_text("testdata/tokenizers/%s", path), JSON_ALLOW_NUL, NULL);
    ck_assert_msg(recording, "can't read %s", path);
    return recording;
}

static void assert_same_json(json_t *got, const json_t *want, const json_t *record) {
    ck_assert_msg(json_equal(got, want), "got %s for %s", json_dumps(got, JSON_ENCODE_ANY),
                  json_dumps(record, JSON_ENSURE_ASCII));
    json_decref(got);
}

static json_t *encode(const qr_tokenizer *tokenizer, qr_span text, unsigned flags) {
    qf_error err;
    qr_tokens tokens = {0};
    assert_ok(qr_encode(tokenizer, text.data, text.size, flags, &tokens, &err), err);
    json_t *ids = json_array();
    for (size_t i = 0; i < tokens.count; i++) json_array_append_new(ids, json_integer(tokens.ids[i]));
    free(tokens.ids);
    return ids;
}

static json_t *decode(qr_decoder *decoder, const json_t *ids) {
    qf_error err;
    qr_bytes text = {0};
    for (size_t i = 0; i <= json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        qr_span part;
        part.data = id ? qr_decoder_push(decoder, (int32_t)json_integer_value(id), &part.size)
                       : qr_decoder_finish(decoder, &part.size);
        assert_ok(qr_bytes_append(&text, part, &err), err);
    }
    json_t *string = json_stringn(text.data, text.size);
    free(text.data);
    return string;
}

/* One decoder serves every record, so this also shows that finishing makes it new. */
static void replay(const qr_tokenizer *tokenizer, const json_t *records) {
    qf_error err;
    qr_decoder *decoder = qr_decoder_new(tokenizer, &err);
    assert_ok(decoder, err);
    ck_assert_uint_gt(json_array_size(records), 0);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i), *ids = json_object_get(record, "ids");
        assert_same_json(decode(decoder, ids), json_object_get(record, "decoded"), record);
        qr_span text = qr_json_span(json_object_get(record, "text"));
        if (!text.data) continue;
        assert_same_json(encode(tokenizer, text, QR_ADD_SPECIAL | QR_MATCH_SPECIAL), ids, record);
        assert_same_json(encode(tokenizer, text, 0), json_object_get(record, "plain"), record);
    }
    qr_decoder_free(decoder);
}

static void replay_and_close(qr_tokenizer *tokenizer, const char *name) {
    json_t *expected = load_recording(format_text("%s/expected.json", name));
    ck_assert_uint_eq(qr_tokenizer_size(tokenizer), json_integer_value(json_object_get(expected, "size")));
    replay(tokenizer, json_object_get(expected, "texts"));
    replay(tokenizer, json_object_get(expected, "streams"));
    json_decref(expected);
    qr_tokenizer_close(tokenizer);
}

START_TEST(ids_and_text_equal_the_library) {
    replay_and_close(open_named(names[_i]), names[_i]);
}
END_TEST

static bool collect_word(void *words, qr_piece word, qf_error *err) {
    (void)err;
    return json_array_append_new(words, json_stringn(word.text.data, word.text.size)) == 0;
}

static json_t *cut_words(const json_t *record) {
    qf_error err;
    qr_pretokenizer pretokenizer = {0};
    qr_pretokenizer_scratch scratch = {0};
    qr_matcher matcher;
    json_t *words = json_array();
    qr_piece piece = {qr_json_span(json_object_get(record, "text")), true};
    assert_ok(qr_matcher_init(&matcher, &err), err);
    assert_ok(qr_pretokenizer_read(&pretokenizer, record, false, &err), err);
    assert_ok(qr_pretokenize(&pretokenizer, piece, &matcher, &scratch, (qr_sink){collect_word, words}, &err),
              err);
    qr_pretokenizer_scratch_free(&scratch);
    qr_pretokenizer_free(&pretokenizer);
    qr_matcher_free(&matcher);
    return words;
}

START_TEST(words_equal_the_library) {
    json_t *recording = load_recording("splits.json");
    const json_t *cases = json_object_get(recording, "cases");
    ck_assert_uint_gt(json_array_size(cases), 0);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *record = json_array_get(cases, i);
        assert_same_json(cut_words(record), json_object_get(record, "words"), record);
    }
    json_decref(recording);
}
END_TEST

/* Saves with a byte-order mark, CRLF, escapes for all but ASCII, and the keys in another order. */
static qr_tokenizer *open_resaved(const char *name) {
    json_t *description = load_recording(format_text("%s/tokenizer.json", name));
    char *clean = json_dumps(description, JSON_INDENT(1) | JSON_ENSURE_ASCII | JSON_SORT_KEYS);
    char *saved = test_alloc(2 * strlen(clean) + 4, 1), *end = stpcpy(saved, "\xEF\xBB\xBF");
    for (const char *at = clean; *at; at++) {
        if (*at == '\n') *end++ = '\r';
        *end++ = *at;
    }
    write_text(scratch_path("tokenizer.json"), saved);
    free(clean);
    json_decref(description);
    return open_directory(scratch_path("."));
}

START_TEST(file_saved_on_windows_is_the_same) {
    replay_and_close(open_resaved("llama2-style"), "llama2-style");
}
END_TEST

START_TEST(tables_are_deterministic_and_movable) {
    qr_tokenizer *first = open_named("gpt2-style"), *second = open_resaved("gpt2-style");
    size_t size = qr_vocabulary_bytes(first->tables);
    ck_assert_mem_eq(first->tables, second->tables, size);
    void *moved = memcpy(guarded_alloc((size + 3) / 4 * 4), first->tables, size);
    qr_tokenizer_close(first);
    memset(second->tables, 0, size);
    second->model.vocabulary = qr_vocabulary_view(moved);
    replay_and_close(second, "gpt2-style");
}
END_TEST

/* Writes a copy of a tokenizer with its tables to scratch_path("copy"), and returns their bytes. */
static uint8_t *save_tables(const char *name, size_t *size) {
    qf_error err;
    char *directory = copy_directory(format_text("testdata/tokenizers/%s", name), "copy");
    qr_tokenizer *tokenizer = open_directory(directory);
    void *tables = qr_tokenizer_save_tables(tokenizer, directory, size, &err);
    assert_ok(tables, err);
    write_file(scratch_path("copy/tokenizer.tables"), tables, *size);
    free(tables);
    qr_tokenizer_close(tokenizer);
    return (uint8_t *)read_file(scratch_path("copy/tokenizer.tables"), NULL);
}

static void replay_copy(const char *name, bool uses_tables) {
    qr_tokenizer *tokenizer = open_directory(scratch_path("copy"));
    ck_assert_int_eq(tokenizer->saved.data != NULL, uses_tables);
    replay_and_close(tokenizer, name);
}

START_TEST(saved_tables_give_the_same_ids) {
    size_t size;
    save_tables(names[_i], &size);
    replay_copy(names[_i], true);
}
END_TEST

START_TEST(stale_or_damaged_tables_are_passed_over) {
    size_t size, other_size;
    uint8_t *tables = save_tables("gpt2-style", &size);
    const char *path = scratch_path("copy/tokenizer.tables");
    const size_t cuts[] = {0, 3, 16, size / 2};
    for (size_t i = 0; i < QF_COUNT(cuts); i++) {
        write_file(path, tables, cuts[i]);
        replay_copy("gpt2-style", false);
    }
    tables[size / 2] ^= 1;
    write_file(path, tables, size);
    replay_copy("gpt2-style", false);
    tables[size / 2] ^= 1;
    write_file(path, tables, size);
    const char *other = read_file("testdata/tokenizers/llama2-style/tokenizer.json", &other_size);
    write_file(scratch_path("copy/tokenizer.json"), other, other_size);
    replay_copy("llama2-style", false);
}
END_TEST

enum {
    ODD_SLOT_COUNT,
    ID_TOO_LARGE,
    NO_FREE_ID_SLOT,
    NO_FREE_MERGE_SLOT,
    NEGATIVE_MERGE,
    TEXT_PAST_THE_END,
    DAMAGE_COUNT
};

START_TEST(a_block_that_would_lead_astray_is_not_sound) {
    qr_tokenizer *tokenizer = open_named("gpt2-style");
    size_t size = qr_vocabulary_bytes(tokenizer->tables);
    qr_vocabulary_header *header = memcpy(test_alloc(size, 1), tokenizer->tables, size);
    qr_vocabulary v = qr_vocabulary_view(header);
    ck_assert(qr_vocabulary_is_sound(header, size) && !qr_vocabulary_is_sound(header, size - 1));
    switch (_i) {
    case ODD_SLOT_COUNT: header->id_slots--; break;
    case ID_TOO_LARGE: ((int32_t *)v.ids)[3] = (int32_t)header->id_count; break;
    case NO_FREE_ID_SLOT: memset((int32_t *)v.ids, 0, header->id_slots * sizeof *v.ids); break;
    case NO_FREE_MERGE_SLOT: memset((qr_merge *)v.merges, 0, header->merge_slots * sizeof *v.merges); break;
    case NEGATIVE_MERGE: *(qr_merge *)v.merges = (qr_merge){.result = -2}; break;
    case TEXT_PAST_THE_END: ((uint32_t *)v.starts)[header->id_count]++;
    }
    ck_assert(!qr_vocabulary_is_sound(header, size));
    qr_tokenizer_close(tokenizer);
}
END_TEST

START_TEST(tokens_are_found_by_spelling) {
    qr_tokenizer *tokenizer = open_named("llama2-style");
    int32_t last = (int32_t)qr_tokenizer_size(tokenizer) - 1;
    ck_assert_int_eq(qr_tokenizer_find(tokenizer, "</s>"), 2);
    ck_assert_int_eq(qr_tokenizer_find(tokenizer, "[TOOL]"), last);
    ck_assert_int_eq(qr_tokenizer_find(tokenizer, "</s"), -1);
    ck_assert(qr_tokenizer_is_special(tokenizer, 2) && !qr_tokenizer_is_special(tokenizer, 3));
    ck_assert(qr_tokenizer_has(tokenizer, last) && !qr_tokenizer_is_special(tokenizer, last));
    ck_assert(!qr_tokenizer_has(tokenizer, last + 1) && !qr_tokenizer_has(tokenizer, INT32_MIN));
    qr_tokenizer_close(tokenizer);
}
END_TEST

/* What each token gives. The last row has no token, and is what finishing gives. */
static const struct {
    const char *name;
    struct {
        const char *token, *text;
    } steps[6];
} streams[] = {
    {"gpt2-style", {{"æ", ""}, {"°", ""}, {"<|endoftext|>", ""}, {"´", "水"}, {NULL, ""}}},
    {"gpt2-style", {{"æ", ""}, {"°", ""}, {"a", BROKEN "a"}, {"°", BROKEN}, {"æ", ""}, {NULL, BROKEN}}},
    {"gpt2-style", {{"í", ""}, {"°", BROKEN BROKEN}, {"ô", ""}, {"°", BROKEN BROKEN}, {NULL, ""}}},
    {"llama2-style", {{"<0xE6>", ""}, {"<0xB0>", ""}, {"<0xB4>", "水"}, {"<0x0A>", "\n"}, {NULL, ""}}},
    {"llama2-style", {{"▁", ""}, {"▁", " "}, {"<0xE6>", ""}, {"<0xB0>", ""}, {NULL, BROKEN BROKEN}}},
    {"llama2-style", {{"<0xE6>", ""}, {"<0xB0>", ""}, {"a", BROKEN BROKEN "a"}, {NULL, ""}}},
};

START_TEST(split_characters_come_out_whole) {
    qf_error err;
    qr_tokenizer *tokenizer = open_named(streams[_i].name);
    qr_decoder *decoder = qr_decoder_new(tokenizer, &err);
    for (size_t i = 0; streams[_i].steps[i].text; i++) {
        const char *token = streams[_i].steps[i].token, *want = streams[_i].steps[i].text;
        size_t size;
        const char *got = token ? qr_decoder_push(decoder, qr_tokenizer_find(tokenizer, token), &size)
                                : qr_decoder_finish(decoder, &size);
        ck_assert_str_eq(format_text("%.*s", (int)size, got), want);
        if (!token) break;
    }
    qr_decoder_free(decoder);
    qr_tokenizer_close(tokenizer);
}
END_TEST

/* Each is one word of half a megabyte, which quadratic code would not finish. */
static const struct {
    const char *name, *unit;
} long_words[] = {
    {"gpt2-style", "ab"}, {"llama3-style", " "}, {"llama2-style", "the"}, {"qwen35-style", "\u0301\u0323"}};

START_TEST(long_words_are_encoded) {
    size_t unit_size = strlen(long_words[_i].unit), size = (1 << 19) / unit_size * unit_size;
    char *text = guarded_alloc(size);
    for (size_t at = 0; at < size; at += unit_size) memcpy(text + at, long_words[_i].unit, unit_size);
    qf_error err;
    qr_tokenizer *tokenizer = open_named(long_words[_i].name);
    qr_decoder *decoder = qr_decoder_new(tokenizer, &err);
    qr_tokens tokens = {0};
    assert_ok(qr_encode(tokenizer, text, size, 0, &tokens, &err), err);
    size_t decoded = 0;
    for (size_t i = 0, part; i < tokens.count; i++, decoded += part)
        qr_decoder_push(decoder, tokens.ids[i], &part);
    ck_assert_uint_eq(decoded, size);
    free(tokens.ids);
    qr_decoder_free(decoder);
    qr_tokenizer_close(tokenizer);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, ids_and_text_equal_the_library, names);
    tcase_add_test(tests, words_equal_the_library);
    tcase_add_test(tests, file_saved_on_windows_is_the_same);
    tcase_add_test(tests, tables_are_deterministic_and_movable);
    add_each(tests, saved_tables_give_the_same_ids, names);
    tcase_add_test(tests, stale_or_damaged_tables_are_passed_over);
    tcase_add_loop_test(tests, a_block_that_would_lead_astray_is_not_sound, 0, DAMAGE_COUNT);
    tcase_add_test(tests, tokens_are_found_by_spelling);
    add_each(tests, split_characters_come_out_whole, streams);
    add_each(tests, long_words_are_encoded, long_words);
}
