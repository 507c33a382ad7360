#include "runner/text/description.h"

#include "runner/text/component.h"
#include "runner/text/sentencepiece.h"

#include <stdlib.h>
#include <string.h>

static const char json_name[] = "tokenizer.json", model_name[] = "tokenizer.model",
                  vocab_name[] = "vocab.json";

const char *qr_vocabulary_file(const qf_store *store, const qr_tokenizer_config *settings) {
    if (qf_store_has_companion(store, json_name)) return json_name;
    bool prefers_vocab =
        settings->kind && settings->kind->is_byte_level && qf_store_has_companion(store, vocab_name);
    return prefers_vocab || !qf_store_has_companion(store, model_name) ? vocab_name : model_name;
}

static json_t *describe_sentencepiece(const qf_store *store, const qr_tokenizer_config *settings,
                                      qf_error *err) {
    qf_mapping file;
    if (!qf_store_map_companion(store, model_name, &file, err)) return NULL;
    json_t *description = qr_describe_sentencepiece(file.data, file.size, settings, err);
    if (!description) qf_add_context(err, "%s", model_name);
    qf_unmap_file(&file);
    return description;
}

/* No token of byte-level BPE has white space in it. */
static json_t *read_merges(const qf_store *store, qf_error *err) {
    qf_text text;
    if (!qf_store_read_companion(store, "merges.txt", QR_MAX_TOKENIZER_BYTES, &text, err)) return NULL;
    json_t *merges = text.size ? json_array() : NULL;
    char *rest;
    for (char *line = strtok_r(text.data, "\r\n", &rest); line && json_array_size(merges) <= QR_MAX_MERGES;
         line = strtok_r(NULL, "\r\n", &rest)) {
        size_t size = strlen(line += strspn(line, " \t"));
        while (size && strchr(" \t", line[size - 1])) size--;
        if (size) merges = qr_append(merges, json_stringn_nocheck(line, size));
    }
    free(text.data);
    if (!merges) qf_set_error(err, "%s", text.size ? "out of memory" : "merges.txt is empty");
    return merges;
}

static json_t *describe_pair(const qf_store *store, const qr_tokenizer_config *settings, json_t *vocab,
                             qf_error *err) {
    if (!settings->kind || !settings->kind->is_byte_level) {
        qf_set_error(
            err,
            "vocab.json doesn't say how text is cut into words, and this tokenizer's class is not "
            "supported; if it is "
            "GPT2Tokenizer or Qwen2Tokenizer, give that as tokenizer_class in " QR_TOKENIZER_CONFIG_NAME);
        return NULL;
    }
    qr_word_rule rule = settings->kind->rule;
    rule.adds_space = qr_tokenizer_config_flag(settings, "add_prefix_space", false);
    json_t *merges = read_merges(store, err),
           *description = merges ? qr_byte_level_stages(&rule, vocab, merges) : NULL;
    if (merges && !description) qf_set_error(err, "out of memory");
    return description;
}

json_t *qr_describe_tokenizer(const qf_store *store, const qr_tokenizer_config *settings, qf_error *err) {
    const char *name = qr_vocabulary_file(store, settings);
    if (name == model_name) return describe_sentencepiece(store, settings, err);
    json_t *json;
    if (!qf_store_load_companion(store, name, &json, err)) return NULL;
    if (name == json_name) return json;
    json_t *description = describe_pair(store, settings, json, err);
    json_decref(json);
    return description;
}
