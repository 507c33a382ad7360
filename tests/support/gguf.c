#include "tests/support/gguf.h"

#include "quantize/export/gguf/header.h"
#include "runner/text/tokenizer.h"
#include "tests/support/inputs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const gguf_models[GGUF_MODELS] = {"llama-bias", "llama-linear", "llama-llama3", "llama-yarn",
                                              "qwen2",      "qwen3",        "smollm3",      "gpt2"};

char *gguf_path(const char *name) {
    return format_text("testdata/gguf/%s.gguf", name);
}

gguf_file read_gguf(const char *path) {
    size_t size;
    qf_error err;
    qf_store store = {0};
    const uint8_t *bytes = (const uint8_t *)read_file(path, &size);
    json_t *metadata = qq_gguf_parse(&store, bytes, size, &err);
    assert_ok(metadata && qf_store_sort(&store, &err), err);
    gguf_file file = {parse_json("{}"), .store.entry_count = store.entry_count};
    json_object_update_new(file.metadata, metadata);
    file.store.entries = test_alloc(store.entry_count, sizeof *store.entries);
    for (size_t i = 0; i < store.entry_count; i++) {
        file.store.entries[i] = store.entries[i];
        file.store.entries[i].name = format_text("%s", store.entries[i].name);
    }
    qf_store_close(&store);
    return file;
}

static void write_gguf(const char *path, const gguf_file *file) {
    const qf_entry *entries = file->store.entries;
    size_t count = file->store.entry_count, size, total = 0;
    qq_gguf_listing *listings = test_alloc(count, sizeof *listings);
    for (size_t i = 0; i < count; i++) {
        const qf_tensor *t = &entries[i].tensor;
        listings[i] = (qq_gguf_listing){"", entries[i].rank, t->rows, t->cols, qq_gguf_type_of(&entries[i])};
        snprintf(listings[i].name, sizeof listings[i].name, "%s", entries[i].name);
        total += qf_round_up(entries[i].bytes, QQ_GGUF_ALIGNMENT);
    }
    qf_error err;
    char *header = qq_gguf_spell_header(file->metadata, listings, count, &size, &err);
    assert_ok(header, err);
    char *bytes = memcpy(test_alloc(size + total, 1), header, size);
    free(header);
    for (size_t i = 0; i < count; size += qf_round_up(entries[i++].bytes, QQ_GGUF_ALIGNMENT))
        memcpy(bytes + size, entries[i].tensor.part[QF_PART_VALUES], entries[i].bytes);
    write_file(path, bytes, size);
}

char *change_gguf(const char *path, const char *changes) {
    return change_gguf_keys(path, parse_json(requote(changes)));
}

char *change_gguf_keys(const char *path, json_t *members) {
    gguf_file file = read_gguf(path);
    json_t *value;
    const char *key;
    json_object_del(file.metadata, "general.alignment");
    json_object_foreach (members, key, value) {
        if (json_is_null(value))
            ck_assert_int_eq(json_object_del(file.metadata, key), 0);
        else
            json_object_set(file.metadata, key, value);
    }
    write_gguf(scratch_path("changed.gguf"), &file);
    return scratch_path("changed.gguf");
}

void assert_recorded_ids(const char *directory, const char *recording) {
    qf_error err;
    qr_tokenizer *tokenizer = qr_tokenizer_open(directory, &err);
    assert_ok(tokenizer, err);
    json_t *expected = json_load_file(recording, JSON_ALLOW_NUL, NULL), *record;
    ck_assert_uint_gt(json_array_size(json_object_get(expected, "texts")), 0);
    size_t i;
    json_array_foreach (json_object_get(expected, "texts"), i, record) {
        const json_t *text = json_object_get(record, "text"), *ids = json_object_get(record, "ids");
        qr_tokens tokens = {0};
        assert_ok(qr_encode(tokenizer, json_string_value(text), json_string_length(text),
                            QR_ADD_SPECIAL | QR_MATCH_SPECIAL, &tokens, &err),
                  err);
        bool same = tokens.count == json_array_size(ids);
        for (size_t at = 0; same && at < tokens.count; at++)
            same = tokens.ids[at] == json_integer_value(json_array_get(ids, at));
        ck_assert_msg(same, "%s: the ids of \"%s\" differ", recording, json_string_value(text));
        free(tokens.ids);
    }
    json_decref(expected);
    qr_tokenizer_close(tokenizer);
}
