#include "runner/text/configure.h"

#include "runner/text/pipeline.h"
#include "runner/text/sentencepiece.h"

#include <fnmatch.h>

static const char *const flags[] = {"special", "single_word", "lstrip", "rstrip"};

typedef struct {
    qr_tokenizer *tokenizer;
    const qr_tokenizer_config *settings;
    const qr_tokenizer_class *kind;
    json_t *by_content; /* the entries of the tokenizer's added_list */
    bool failed;        /* for lack of memory */
} job;

static json_t *find_entry(const job *j, const json_t *token) {
    return json_object_get(j->by_content, json_string_value(qr_spelling_of(token)));
}

/* These two take the entry or the value over. */
static void add_entry(job *j, json_t *entry) {
    j->failed |= json_object_set(j->by_content, json_string_value(qr_spelling_of(entry)), entry) != 0;
    j->failed |= json_array_append_new(j->tokenizer->added_list, entry) != 0;
}

static void set(job *j, json_t *object, const char *key, json_t *value) {
    j->failed |= json_object_set_new(object, key, value) != 0;
}

/* transformers looks for such a tokenizer's added tokens before it marks spaces. */
static json_t *add_token(job *j, json_t *token) {
    json_t *entry = json_is_object(token) ? json_copy(token) : json_pack("{sO}", "content", token);
    set(j, entry, "id", json_integer(0));
    if ((j->kind && !j->kind->is_byte_level) || qf_json_get(j->tokenizer->description, QR_DEFAULT_NAMES))
        set(j, entry, "normalized", json_false());
    add_entry(j, entry);
    return find_entry(j, token);
}

/* A class builds its added tokens afresh from the list, so there an id can get another spelling. */
static void add_listed(job *j, json_t *token) {
    const qr_added_token *holder =
        qr_added_by_id(&j->tokenizer->added, (int32_t)json_integer_value(json_object_get(token, "id")));
    json_t *entry = find_entry(j, token);
    if (!j->settings->has_decoder && (entry || holder)) return;
    if (!entry && holder && j->kind &&
        qr_vocabulary_find(&j->tokenizer->model.vocabulary, holder->content) < 0) {
        entry = json_object_get(j->by_content, holder->content.data);
        set(j, j->by_content, json_string_value(qr_spelling_of(token)), json_incref(entry));
        set(j, entry, "content", json_incref(qr_spelling_of(token)));
        json_object_del(j->by_content, holder->content.data);
    }
    if (!entry) entry = add_token(j, token);
    for (size_t i = 0; i < QF_COUNT(flags); i++)
        if (json_object_get(token, flags[i]))
            set(j, entry, flags[i], json_incref(json_object_get(token, flags[i])));
}

static void add_special(job *j, json_t *token, bool is_named) {
    json_t *entry = find_entry(j, token);
    bool resets = j->kind && j->kind->resets_special;
    if (entry && json_object_get(entry, "special") && !is_named && !resets) return;
    if (!entry) entry = add_token(j, token);
    set(j, entry, "special", json_true());
    for (size_t i = 1; resets && i < QF_COUNT(flags); i++) json_object_del(entry, flags[i]);
}

static void add_named(job *j, const char *name, json_t *token) {
    if (!qr_spelling_of(token)) return;
    set(j, j->tokenizer->names, name, json_incref(qr_spelling_of(token)));
    add_special(j, token, true);
}

/* A name that is null has no default. */
static void add_usual_names(job *j) {
    const qr_tokenizer_class *kind = j->kind;
    json_t *defaults = kind ? json_pack("{ss* ss* ss* ss*}", "bos_token", kind->bos, "eos_token", kind->eos,
                                        "unk_token", kind->unknown, "pad_token", kind->padding)
                            : json_incref(json_object_get(j->tokenizer->description, QR_DEFAULT_NAMES));
    j->failed |= kind && !defaults;
    for (size_t i = 0; i < QR_TOKEN_NAMES; i++) {
        json_t *stated = json_object_get(j->settings->json, qr_token_names[i]);
        add_named(j, qr_token_names[i], stated ? stated : json_object_get(defaults, qr_token_names[i]));
    }
    json_decref(defaults);
}

static void add_other_names(job *j, json_t *names, const char *pattern) {
    const char *name;
    json_t *token;
    json_object_foreach (names, name, token) {
        if (fnmatch(pattern, name, 0) == 0) add_named(j, name, token);
    }
}

static void list_tokens(job *j) {
    const qr_tokenizer_config *settings = j->settings;
    json_t *token;
    size_t i;
    json_array_foreach (json_object_get(j->tokenizer->description, "added_tokens"), i, token)
        add_entry(j, json_copy(token));
    json_array_foreach (settings->listed, i, token) add_listed(j, token);
    add_usual_names(j);
    add_other_names(j, settings->json, "*_token");
    add_other_names(j, json_object_get(settings->json, "extra_special_tokens"), "*");
    json_array_foreach (settings->extras, i, token) add_special(j, token, false);
}

static void wrap_text(qr_tokenizer *tokenizer, const qr_tokenizer_config *settings) {
    qr_postprocessor *around = &tokenizer->postprocessor;
    int32_t bos = qr_tokenizer_named(tokenizer, "bos_token"),
            eos = qr_tokenizer_named(tokenizer, "eos_token");
    *around = (qr_postprocessor){0};
    if (bos >= 0 && qr_tokenizer_config_flag(settings, "add_bos_token", false))
        around->ids[around->count++] = bos;
    around->text_position = around->count;
    if (eos >= 0 && qr_tokenizer_config_flag(settings, "add_eos_token", false))
        around->ids[around->count++] = eos;
}

bool qr_tokenizer_configure(qr_tokenizer *tokenizer, const qr_tokenizer_config *settings, bool has_json,
                            qf_error *err) {
    job j = {tokenizer, settings, settings->kind, json_object(), false};
    if (j.kind && !j.kind->is_byte_level && tokenizer->decoding.bytes == QR_BYTES_LEVEL)
        j.kind = NULL; /* misnamed */
    tokenizer->added_list = json_array();
    tokenizer->names = json_object();
    list_tokens(&j);
    json_decref(j.by_content);
    if (j.failed || !tokenizer->added_list || !tokenizer->names) return qf_fail(err, "out of memory");
    qr_added_free(&tokenizer->added);
    tokenizer->added = (qr_added_tokens){0};
    if (!qr_added_read(&tokenizer->added, tokenizer->added_list, &tokenizer->model.vocabulary,
                       &tokenizer->normalizer, err))
        return qf_fail_in(err, QR_TOKENIZER_CONFIG_NAME);
    tokenizer->splits_special = qr_tokenizer_config_flag(settings, "split_special_tokens", false);
    if (!has_json) wrap_text(tokenizer, settings);
    return true;
}
