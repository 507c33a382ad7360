#include "quantize/source/gguf/tokenizer.h"

#include "formats/base/settings.h"
#include "quantize/base/json_build.h"
#include "runner/text/scored_merges.h"

#include <string.h>

#define KEY(name) "tokenizer.ggml." name

enum { NO_TOKEN = -1, DEFAULT_UNKNOWN = 0, DEFAULT_BOS = 1, DEFAULT_EOS = 2 /* of SentencePiece */ };

typedef struct {
    qf_settings settings;
    const qq_word_rule *rule; /* NULL for SentencePiece */
    const json_t *tokens, *kinds;
    json_int_t bos, eos, unknown;
    json_t *vocab, *ordinary; /* {spelling: id}, of all tokens and of those that merges make */
    json_t *added;
    json_t *stops; /* the ids that llama.cpp stops at for their spelling */
} importer;

static const json_t *read_list(importer *m, const char *key, json_type type, size_t count) {
    const json_t *list = qf_json_get(m->settings.json, key);
    if (!json_is_array(list)) qf_reject(&m->settings, "%s is missing or not a list", key);
    if (count && json_array_size(list) != count)
        qf_reject(&m->settings, "%s must have %zu values", key, count);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_typeof(json_array_get(list, i)) != type)
            qf_reject(&m->settings, "%s[%zu] must be %s", key, i,
                      type == JSON_STRING ? "UTF-8 text without NULs" : "a number of the usual kind");
    return list;
}

/* As in llama.cpp, an id outside the vocabulary counts as none. */
static json_int_t read_id(importer *m, const char *key, json_int_t fallback) {
    const json_t *value = qf_json_get(m->settings.json, key);
    if (value && !json_is_integer(value)) qf_reject(&m->settings, "%s must be the id of a token", key);
    size_t id = (size_t)json_integer_value(value);
    return value && id < json_array_size(m->tokens) ? (json_int_t)id : fallback;
}

/* NULL for NO_TOKEN. */
static const char *spelling(const importer *m, json_int_t id) {
    return json_string_value(json_array_get(m->tokens, (size_t)id));
}

static json_int_t kind_of(const importer *m, json_int_t id) {
    return m->kinds ? json_integer_value(json_array_get(m->kinds, (size_t)id)) : QQ_TOKEN_NORMAL;
}

/* An empty token gets llama.cpp's name for it. */
static void spell_token(importer *m, json_int_t id) {
    if (!*spelling(m, id) &&
        json_array_set_new((json_t *)m->tokens, (size_t)id, json_sprintf("[EMPTY_%lld]", id)))
        qf_reject(&m->settings, "out of memory");
    if (json_object_get(m->vocab, spelling(m, id)))
        qf_reject(&m->settings, "token %lld is spelled as an earlier one is", id);
    m->vocab = qq_json_set(m->vocab, spelling(m, id), json_integer(id));
}

static void classify_token(importer *m, json_int_t id) {
    const char *text = spelling(m, id);
    bool stops = qq_is_stop_spelling(text, m->vocab);
    json_int_t kind = stops ? QQ_TOKEN_CONTROL : kind_of(m, id);
    bool is_special = kind == QQ_TOKEN_CONTROL || kind == QQ_TOKEN_UNKNOWN;
    if (stops) m->stops = qq_json_append(m->stops, json_integer(id));
    if (kind == QQ_TOKEN_NORMAL && !m->rule) m->ordinary = qq_json_set(m->ordinary, text, json_integer(id));
    if (is_special || kind == QQ_TOKEN_ADDED)
        m->added = qq_json_append(m->added, json_pack("{sI ss sb sb sb sb sb}", "id", id, "content", text,
                                                      "single_word", false, "lstrip", false, "rstrip", false,
                                                      "normalized", false, "special", is_special));
}

/* Unused tokens at the end only pad the list to the embedding's rows. */
static void read_tokens(importer *m) {
    m->tokens = read_list(m, KEY("tokens"), JSON_STRING, 0);
    json_int_t count = (json_int_t)json_array_size(m->tokens);
    if (qf_json_get(m->settings.json, KEY("token_type")))
        m->kinds = read_list(m, KEY("token_type"), JSON_INTEGER, (size_t)count);
    m->bos = read_id(m, KEY("bos_token_id"), m->rule ? NO_TOKEN : DEFAULT_BOS);
    m->eos = read_id(m, KEY("eos_token_id"), m->rule ? NO_TOKEN : DEFAULT_EOS);
    m->unknown = read_id(m, KEY("unknown_token_id"), m->rule ? NO_TOKEN : DEFAULT_UNKNOWN);
    while (count > 0 && kind_of(m, count - 1) == QQ_TOKEN_UNUSED) count--;
    for (json_int_t id = 0; id < count && !m->settings.failed; id++) spell_token(m, id);
    for (json_int_t id = 0; id < count && !m->settings.failed; id++) classify_token(m, id);
}

/* Adds a token to the template if the key asks for it. */
static void add_to_template(importer *m, json_t *processor, const char *key, bool fallback, json_int_t id) {
    const char *text = spelling(m, id);
    if (!qf_setting_flag(&m->settings, key, fallback)) return;
    if (!text)
        qf_reject(&m->settings, "%s is set, but no token has that role", key);
    else if (json_array_append_new(json_object_get(processor, "single"),
                                   json_pack("{s{ss si}}", "SpecialToken", "id", text, "type_id", 0)) ||
             json_object_set_new(json_object_get(processor, "special_tokens"), text,
                                 json_pack("{ss s[I] s[s]}", "id", text, "ids", id, "tokens", text)))
        qf_reject(&m->settings, "out of memory");
}

static json_t *text_item(const char *name) {
    return json_pack("{s{ss si}}", "Sequence", "id", name, "type_id", 0);
}

static json_t *post_processor(importer *m) {
    json_t *processor = json_pack("{ss s[] s[oo] s{}}", "type", "TemplateProcessing", "single", "pair",
                                  text_item("A"), text_item("B"), "special_tokens");
    add_to_template(m, processor, KEY("add_bos_token"), !m->rule || m->rule->adds_bos, m->bos);
    if (json_array_append_new(json_object_get(processor, "single"), text_item("A")))
        qf_reject(&m->settings, "out of memory");
    add_to_template(m, processor, KEY("add_eos_token"), false, m->eos);
    return processor;
}

static json_t *byte_level_stages(importer *m) {
    if (qf_setting_flag(&m->settings, KEY("add_space_prefix"), false))
        qf_reject(&m->settings, KEY("add_space_prefix") " is not supported with byte-level BPE");
    return qr_byte_level_stages(&m->rule->words, m->vocab,
                                json_incref((json_t *)read_list(m, KEY("merges"), JSON_STRING, 0)));
}

static json_t *sentencepiece_stages(importer *m) {
    bool adds_prefix = qf_setting_flag(&m->settings, KEY("add_space_prefix"), true);
    const json_t *scores = read_list(m, KEY("scores"), JSON_REAL, json_array_size(m->tokens));
    json_t *merges = m->settings.failed ? NULL : qr_merges_from_scores(m->ordinary, scores, m->settings.err);
    m->settings.failed = !merges;
    return json_pack("{so sn so s{ss ss? sb sb sO so}}", "normalizer", qr_space_normalizer(adds_prefix),
                     "pre_tokenizer", "decoder", qr_space_decoder(adds_prefix), "model", "type", "BPE",
                     "unk_token", spelling(m, m->unknown), "fuse_unk", true, "byte_fallback", true, "vocab",
                     m->vocab, "merges", merges);
}

static json_t *add_stop(json_t *stops, json_int_t id) {
    for (size_t i = 0; i < json_array_size(stops); i++)
        if (json_integer_value(json_array_get(stops, i)) == id) return stops;
    return id == NO_TOKEN ? stops : qq_json_append(stops, json_integer(id));
}

static json_t *token_ids(importer *m) {
    static const char *const keys[] = {KEY("eot_token_id"), KEY("eom_token_id"), KEY("fim_pad_token_id"),
                                       KEY("fim_rep_token_id"), KEY("fim_sep_token_id")};
    json_t *stops = add_stop(json_array(), m->eos);
    for (size_t i = 0; i < QF_COUNT(keys); i++) stops = add_stop(stops, read_id(m, keys[i], NO_TOKEN));
    for (size_t i = 0; i < json_array_size(m->stops); i++)
        stops = add_stop(stops, json_integer_value(json_array_get(m->stops, i)));
    json_t *ids = json_pack("{so}", "bos_token_id", m->bos == NO_TOKEN ? json_null() : json_integer(m->bos));
    if (!stops || json_array_size(stops) > 1) return qq_json_set(ids, "eos_token_id", stops);
    ids = qq_json_merge(ids, json_pack("{sO?}", "eos_token_id", json_array_get(stops, 0)));
    json_decref(stops);
    return ids;
}

static json_t *tokenizer_json(importer *m) {
    json_t *tokenizer = json_pack("{ss sO so}", "version", "1.0", "added_tokens", m->added, "post_processor",
                                  post_processor(m));
    return qq_json_merge(tokenizer, m->rule ? byte_level_stages(m) : sentencepiece_stages(m));
}

static json_t *tokenizer_config(importer *m) {
    return json_pack("{ss ss* ss* ss* ss*}", "tokenizer_class", "PreTrainedTokenizerFast", "bos_token",
                     spelling(m, m->bos), "eos_token", spelling(m, m->eos), "unk_token",
                     spelling(m, m->unknown), "pad_token",
                     spelling(m, read_id(m, KEY("padding_token_id"), NO_TOKEN)));
}

static void describe(importer *m, json_t *files, json_t *config) {
    read_tokens(m);
    if (json_array_size(m->tokens) > (size_t)json_integer_value(json_object_get(config, "vocab_size")))
        qf_reject(&m->settings, "there are more tokens than token_embd.weight has rows");
    if (m->settings.failed) return;
    if (!m->ordinary || !m->stops || json_object_set_new(files, "tokenizer.json", tokenizer_json(m)) ||
        json_object_set_new(files, "tokenizer_config.json", tokenizer_config(m)) ||
        json_object_update_new(config, token_ids(m)))
        qf_reject(&m->settings, "out of memory");
}

/* Without a name for the rule llama.cpp guesses, and warns that the text will suffer. */
static bool choose_rule(importer *m, qf_error *omission) {
    const char *model = qf_setting_text(&m->settings, KEY("model"), "none");
    const char *name = qf_setting_text(&m->settings, KEY("pre"), "default");
    if (strcmp(model, "llama") == 0) return true;
    if (strcmp(model, "gpt2") != 0) return qf_fail(omission, KEY("model") " is \"%s\"", model);
    m->rule = qq_find_word_rule(name);
    return m->rule || qf_fail(omission, KEY("pre") " is \"%s\"", name);
}

bool qq_tokenizer_from_gguf(const json_t *metadata, json_t *files, json_t *config, qf_error *omission,
                            qf_error *err) {
    importer m = {
        {.json = metadata, .err = err}, .vocab = json_object(), json_object(), json_array(), json_array()};
    if (choose_rule(&m, omission)) describe(&m, files, config);
    const char *chat_template = qf_setting_text(&m.settings, "tokenizer.chat_template", NULL);
    if (chat_template && json_object_set_new(files, "chat_template.jinja", json_string(chat_template)))
        qf_reject(&m.settings, "out of memory");
    json_decref(m.vocab);
    json_decref(m.ordinary);
    json_decref(m.added);
    json_decref(m.stops);
    return !m.settings.failed;
}
