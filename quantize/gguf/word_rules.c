#include "quantize/gguf/tokenizer.h"

#define CONTRACTIONS_AND_WORDS "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|"
#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define SYMBOLS "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*"
#define LLAMA3 CONTRACTIONS_AND_WORDS "\\p{N}{1,3}" SYMBOLS SPACES
#define QWEN2 CONTRACTIONS_AND_WORDS "\\p{N}" SYMBOLS SPACES

#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define TEKKEN                                                                                               \
    LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*" SPACES

static const qq_word_rule rules[] = {
    {.name = "gpt-2"},
    {"smollm", .splits_digits = true},
    {"llama-bpe", LLAMA3, .ignores_merges = true, .adds_bos = true},
    {"llama3", LLAMA3, .ignores_merges = true, .adds_bos = true},
    {"llama-v3", LLAMA3, .ignores_merges = true, .adds_bos = true},
    {"smaug-bpe", .pattern = LLAMA3},
    {"qwen2", QWEN2, .composes = true},
    {"deepseek-r1-qwen", QWEN2, .composes = true},
    {"tekken", TEKKEN, .ignores_merges = true, .adds_bos = true},
};

const qq_word_rule *qq_word_rule_at(size_t index) {
    return index < QF_COUNT(rules) ? &rules[index] : NULL;
}

json_t *qq_pre_tokenizer_of(const qq_word_rule *rule) {
    json_t *bytes = json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false, "trim_offsets",
                              true, "use_regex", !rule->pattern);
    if (!rule->pattern && !rule->splits_digits) return bytes;
    json_t *first = rule->pattern ? json_pack("{ss s{ss} ss sb}", "type", "Split", "pattern", "Regex",
                                              rule->pattern, "behavior", "Isolated", "invert", false)
                                  : json_pack("{ss sb}", "type", "Digits", "individual_digits", true);
    return json_pack("{ss s[oo]}", "type", "Sequence", "pretokenizers", first, bytes);
}

json_t *qq_space_normalizer(bool adds_prefix) {
    json_t *replace =
        json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", "String", " ", "content", QQ_SPACE_MARK);
    return adds_prefix ? json_pack("{ss s[{ss ss} o]}", "type", "Sequence", "normalizers", "type", "Prepend",
                                   "prepend", QQ_SPACE_MARK, replace)
                       : replace;
}
