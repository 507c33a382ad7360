#include "runner/text/stages.h"

json_t *qr_append(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0) return list;
    json_decref(list);
    return NULL;
}

json_t *qr_split_stage(const char *regex) {
    return json_pack("{ss s{ss} ss sb}", "type", "Split", "pattern", "Regex", regex, "behavior", "Isolated",
                     "invert", false);
}

json_t *qr_replace_stage(const char *kind, const char *pattern, const char *content) {
    return json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", kind, pattern, "content", content);
}

static json_t *byte_level(bool adds_space, bool uses_regex) {
    return json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", adds_space, "trim_offsets",
                     true, "use_regex", uses_regex);
}

json_t *qr_byte_level_pre_tokenizer(const qr_word_rule *rule) {
    json_t *bytes = byte_level(rule->adds_space, !rule->pattern);
    if (!rule->pattern && !rule->splits_digits) return bytes;
    json_t *first = rule->pattern ? qr_split_stage(rule->pattern)
                                  : json_pack("{ss sb}", "type", "Digits", "individual_digits", true);
    return json_pack("{ss s[oo]}", "type", "Sequence", "pretokenizers", first, bytes);
}

json_t *qr_byte_level_stages(const qr_word_rule *rule, json_t *vocab, json_t *merges) {
    return json_pack("{so so so s{ss sb sO so}}", "normalizer",
                     rule->composes ? json_pack("{ss}", "type", "NFC") : json_null(), "pre_tokenizer",
                     qr_byte_level_pre_tokenizer(rule), "decoder", byte_level(true, true), "model", "type",
                     "BPE", "ignore_merges", rule->ignores_merges, "vocab", vocab, "merges", merges);
}

json_t *qr_space_normalizer(bool adds_prefix) {
    json_t *replace = qr_replace_stage("String", " ", QR_SPACE_MARK);
    return adds_prefix ? json_pack("{ss s[{ss ss} o]}", "type", "Sequence", "normalizers", "type", "Prepend",
                                   "prepend", QR_SPACE_MARK, replace)
                       : replace;
}

json_t *qr_space_decoder(bool adds_prefix) {
    return json_pack("{ss s[o {ss} {ss} {ss ss si si}]}", "type", "Sequence", "decoders",
                     qr_replace_stage("String", QR_SPACE_MARK, " "), "type", "ByteFallback", "type", "Fuse",
                     "type", "Strip", "content", " ", "start", (int)adds_prefix, "stop", 0);
}

json_t *qr_metaspace_stage(const char *scheme) {
    return json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", QR_SPACE_MARK, "prepend_scheme",
                     scheme, "split", false);
}
