#include "quantize/export/gguf/tokenizer.h"

#include "quantize/base/json_build.h"
#include "quantize/export/gguf/merges.h"
#include "runner/chat/source.h"
#include "runner/generate/generation_config.h"
#include "runner/text/added.h"
#include "runner/text/description.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define KEY(name) "tokenizer.ggml." name

typedef struct {
    const qf_store *store;
    size_t vocab;
    qr_tokenizer *tokenizer; /* that it opens shows the description to be sound */
    json_t *description, *model;
    json_t *keys, *warnings; /* the first is NULL once memory has run out */
    qf_error *err;
} exporter;

static void set(exporter *x, const char *key, json_t *value) {
    x->keys = qq_json_set(x->keys, key, value);
}

static void set_id(exporter *x, const char *key, int32_t id) {
    if (id >= 0 && (size_t)id < x->vocab) set(x, key, json_integer(id));
}

static void warn(const exporter *x, const char *text) {
    json_array_append_new(x->warnings, json_string(text));
}

/* The rule for words */

/* Appends a stage's components, less the keys that don't bear on the ids or only state a default. */
static json_t *flatten(json_t *list, json_t *stage) {
    json_t *members = qf_json_get(stage, qf_json_get(stage, "normalizers") ? "normalizers" : "pretokenizers");
    for (size_t i = 0; i < json_array_size(members); i++) list = flatten(list, json_array_get(members, i));
    if (members || !json_is_object(stage)) return list;
    json_t *component = json_copy(stage);
    json_object_del(component, "trim_offsets");
    if (json_is_true(json_object_get(component, "use_regex"))) json_object_del(component, "use_regex");
    return qq_json_append(list, component);
}

/* `expected` is consumed. */
static bool has_stage(const exporter *x, const char *name, json_t *expected) {
    json_t *ours = flatten(json_array(), qf_json_get(x->description, name)),
           *theirs = flatten(json_array(), expected);
    bool same = expected && json_equal(ours, theirs);
    json_decref(ours);
    json_decref(theirs);
    json_decref(expected);
    return same;
}

static bool has_flag(const exporter *x, const char *key) {
    return json_is_true(json_object_get(x->model, key));
}

static bool name_byte_level(exporter *x) {
    bool is_plain = has_stage(x, "normalizer", json_null());
    const qq_word_rule *rule;
    for (size_t i = 0; (rule = qq_word_rule_at(i)); i++) {
        if (rule->words.ignores_merges != has_flag(x, "ignore_merges") ||
            !has_stage(x, "pre_tokenizer", qr_byte_level_pre_tokenizer(&rule->words)) ||
            !(is_plain ||
              (rule->words.composes && has_stage(x, "normalizer", json_pack("{ss}", "type", "NFC")))))
            continue;
        set(x, KEY("model"), json_string("gpt2"));
        set(x, KEY("pre"), json_stringn(rule->names, strcspn(rule->names, " ")));
        return true;
    }
    return false;
}

static bool has_spaces_marked(const exporter *x, bool adds_prefix) {
    const char *const schemes[] = {adds_prefix ? "always" : "never", adds_prefix ? "first" : "never"};
    if (has_stage(x, "pre_tokenizer", json_null()))
        return has_stage(x, "normalizer", qr_space_normalizer(adds_prefix));
    for (size_t i = 0; i < QF_COUNT(schemes); i++)
        if (has_stage(x, "pre_tokenizer", qr_metaspace_stage(schemes[i])))
            return has_stage(x, "normalizer", json_null());
    return false;
}

static bool name_sentencepiece(exporter *x) {
    bool adds_prefix = has_spaces_marked(x, true);
    if (has_flag(x, "ignore_merges") || (!adds_prefix && !has_spaces_marked(x, false))) return false;
    set(x, KEY("model"), json_string("llama"));
    set(x, KEY("pre"), json_string("default"));
    set(x, KEY("add_space_prefix"), json_boolean(adds_prefix));
    if (adds_prefix && !has_stage(x, "pre_tokenizer", json_null()))
        warn(x, "llama.cpp puts a space before every text, as SentencePiece does, but this tokenizer.json "
                "doesn't where there is one already");
    return true;
}

/* Tokens and merges */

typedef struct {
    const char *text;
    qq_token_kind kind;
} token;

/* SentencePiece's normalizer puts a space before a token that is normalized too. */
static bool has_rule(const exporter *x, const qr_added_token *added) {
    return added->lstrip || added->rstrip || added->single_word ||
           (added->normalized && has_stage(x, "normalizer", qr_space_normalizer(true)));
}

static void list_tokens(const exporter *x, token *tokens) {
    json_t *vocab = json_object_get(x->model, "vocab"), *value;
    const char *text;
    json_object_foreach (vocab, text, value) {
        bool is_byte = has_flag(x, "byte_fallback") && fnmatch("<0x[0-9A-F][0-9A-F]>", text, 0) == 0;
        tokens[(size_t)json_number_value(value)] = (token){text, is_byte ? QQ_TOKEN_BYTE : QQ_TOKEN_NORMAL};
    }
    bool has_rules = false;
    const qr_added_tokens *added = qr_tokenizer_added(x->tokenizer);
    for (const qr_added_token *t = added->tokens;
         t < added->tokens + added->count && (size_t)t->id < x->vocab; t++) {
        tokens[t->id] = (token){t->content.data, t->special ? QQ_TOKEN_CONTROL : QQ_TOKEN_ADDED};
        has_rules |= has_rule(x, t);
    }
    if (has_rules)
        warn(x, "GGUF can't say that an added token takes the spaces beside it or must be a whole word, so "
                "llama.cpp may cut text differently around such tokens");
}

static bool set_tokens(exporter *x) {
    if (!qr_tokenizer_fits(x->tokenizer, x->vocab, x->err)) return qf_fail_in(x->err, "the tokenizer");
    token *tokens = qf_alloc(x->vocab, sizeof *tokens, x->err);
    if (!tokens) return false;
    list_tokens(x, tokens);
    const char *unknown = json_string_value(json_object_get(x->model, "unk_token"));
    if (unknown) set_id(x, KEY("unknown_token_id"), qr_tokenizer_find(x->tokenizer, unknown));
    json_t *texts = json_array(), *kinds = json_array();
    for (size_t id = 0; id < x->vocab; id++) {
        const char *text = tokens[id].text;
        if (text && unknown && strcmp(text, unknown) == 0) tokens[id].kind = QQ_TOKEN_UNKNOWN;
        texts = qq_json_append(texts, text ? json_string(text) : json_sprintf("[PAD%zu]", id));
        kinds = qq_json_append(kinds, json_integer(text ? tokens[id].kind : QQ_TOKEN_UNUSED));
    }
    set(x, KEY("tokens"), texts);
    set(x, KEY("token_type"), kinds);
    free(tokens);
    return true;
}

static void set_merges(exporter *x) {
    json_t *merges = json_array(), *merge;
    size_t i;
    json_array_foreach (json_object_get(x->model, "merges"), i, merge) {
        if (json_is_string(merge) && fnmatch("#version*", json_string_value(merge), 0) == 0) continue;
        merges = qq_json_append(
            merges, json_is_string(merge) ? json_incref(merge)
                                          : json_sprintf("%s %s", json_string_value(json_array_get(merge, 0)),
                                                         json_string_value(json_array_get(merge, 1))));
    }
    if (!merges || !has_flag(x, "byte_fallback")) {
        set(x, KEY("merges"), merges);
        return;
    }
    set(x, KEY("scores"), qq_scores_from_merges(json_object_get(x->model, "vocab"), merges, x->vocab));
    json_decref(merges);
}

/* Tokens with a role */

/* Finds what the post-processor puts before and after a text, by seeing what it does to one. */
static bool find_added_tokens(const exporter *x, int32_t *before, int32_t *after) {
    qr_tokens bare = {0}, with_special = {0};
    bool ok = qr_encode(x->tokenizer, "a", 1, 0, &bare, x->err) &&
              qr_encode(x->tokenizer, "a", 1, QR_ADD_SPECIAL, &with_special, x->err);
    if (ok && with_special.count > bare.count) {
        size_t leading = !bare.count || with_special.ids[0] != bare.ids[0];
        size_t trailing = with_special.count - bare.count - leading;
        if (leading) *before = with_special.ids[0];
        if (trailing) *after = with_special.ids[with_special.count - 1];
        ok = (trailing <= 1 && (!bare.count || with_special.ids[leading] == bare.ids[0])) ||
             qf_fail(x->err, "the tokenizer adds more tokens to a text than one BOS and one EOS");
    }
    free(bare.ids);
    free(with_special.ids);
    return ok;
}

static bool stops_by_spelling(const exporter *x, int32_t id) {
    const char *text = json_string_value(json_array_get(json_object_get(x->keys, KEY("tokens")), (size_t)id));
    return text && qq_is_stop_spelling(text, json_object_get(x->model, "vocab"));
}

/* There are keys for two beside EOS. Those that llama.cpp wouldn't know by their spelling come first. */
static bool set_stops(exporter *x, const qr_generation_config *config, int32_t eos) {
    static const char *const others[] = {KEY("eot_token_id"), KEY("eom_token_id")};
    if (eos < 0 && config->stop_token_count) eos = config->stop_tokens[0];
    set_id(x, KEY("eos_token_id"), eos);
    size_t count = 0;
    for (int known = 0; known < 2; known++)
        for (size_t i = 0; i < config->stop_token_count; i++) {
            int32_t id = config->stop_tokens[i];
            if (id == eos || (size_t)id >= x->vocab || stops_by_spelling(x, id) != known) continue;
            if (count < QF_COUNT(others))
                set_id(x, others[count++], id);
            else if (!known)
                return qf_fail(x->err, "GGUF has room for three stop tokens, and this model has more; "
                                       "shorten eos_token_id in generation_config.json");
        }
    return true;
}

/* A template that qrun refuses may still serve llama.cpp. */
static void add_turn_end(const exporter *x, qr_generation_config *config) {
    qr_chat chat;
    qf_error refusal;
    if (qr_chat_open(&chat, x->store, x->tokenizer, &refusal)) qr_configure_for_chat(config, &chat);
    qr_chat_close(&chat);
}

static bool set_roles(exporter *x) {
    qr_generation_config config;
    int32_t before = -1, after = -1, bos = qr_tokenizer_named(x->tokenizer, "bos_token");
    if (!qr_generation_config_load(&config, x->store, x->tokenizer, x->err) ||
        !find_added_tokens(x, &before, &after))
        return false;
    set(x, KEY("add_bos_token"), json_boolean(before >= 0));
    set(x, KEY("add_eos_token"), json_boolean(after >= 0));
    set_id(x, KEY("bos_token_id"), before >= 0 ? before : bos >= 0 ? bos : config.bos);
    set_id(x, KEY("padding_token_id"), qr_tokenizer_named(x->tokenizer, "pad_token"));
    add_turn_end(x, &config);
    return set_stops(x, &config, after >= 0 ? after : qr_tokenizer_named(x->tokenizer, "eos_token"));
}

static bool set_chat_template(exporter *x) {
    json_t *text;
    if (!qr_find_chat_template(x->store, &text, x->err)) return false;
    if (text) set(x, "tokenizer.chat_template", text);
    return true;
}

static bool load(exporter *x) {
    x->tokenizer = qr_tokenizer_of_store(x->store, x->err);
    qr_tokenizer_config settings = {0};
    if (x->tokenizer && qr_tokenizer_config_load(&settings, x->store, x->err))
        x->description = qr_describe_tokenizer(x->store, &settings, x->err);
    qr_tokenizer_config_release(&settings);
    x->model = json_object_get(x->description, "model");
    return x->description != NULL;
}

static bool describe(exporter *x) {
    if (!qf_store_has_tokenizer(x->store)) {
        set(x, KEY("model"), json_string("none"));
        warn(x, "the model has no tokenizer.json, so the GGUF has no tokenizer");
        return true;
    }
    if (!load(x)) return false;
    if (!(has_flag(x, "byte_fallback") ? name_sentencepiece(x) : name_byte_level(x)))
        return qf_fail(x->err, "GGUF has only a name for how text is cut into words, and none that qquant "
                               "knows fits the normalizer and pre_tokenizer of this tokenizer.json");
    if (!set_tokens(x)) return false;
    set_merges(x);
    return set_roles(x) && set_chat_template(x);
}

json_t *qq_tokenizer_to_gguf(const qf_store *store, size_t vocab, json_t *warnings, qf_error *err) {
    exporter x = {store, vocab, .keys = json_object(), warnings, err};
    bool ok = describe(&x) && (x.keys || qf_fail(err, "out of memory"));
    qr_tokenizer_close(x.tokenizer);
    json_decref(x.description);
    if (ok) return x.keys;
    json_decref(x.keys);
    return NULL;
}
