/* Parts of a tokenizer.json, for tokenizers that come in other forms. Without memory they are NULL. */
#ifndef RUNNER_TEXT_STAGES_H
#define RUNNER_TEXT_STAGES_H

#include "formats/base/json.h"

#define QR_SPACE_MARK "\xE2\x96\x81"

#define QR_SPACES_PATTERN "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define QR_WORDS_PATTERN(word, letters, digits)                                                              \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?" word "+|" digits "| ?[^\\s" letters                \
    "\\p{N}]+[\\r\\n]*" QR_SPACES_PATTERN
#define QR_LLAMA3_PATTERN QR_WORDS_PATTERN("\\p{L}", "\\p{L}", "\\p{N}{1,3}")
#define QR_QWEN2_PATTERN QR_WORDS_PATTERN("\\p{L}", "\\p{L}", "\\p{N}")
#define QR_QWEN35_PATTERN QR_WORDS_PATTERN("[\\p{L}\\p{M}]", "\\p{L}\\p{M}", "\\p{N}")

/* How byte-level BPE cuts a text into words. */
typedef struct {
    const char *pattern; /* NULL for GPT-2's */
    bool splits_digits, composes /* NFC */, ignores_merges, adds_space;
} qr_word_rule;

json_t *qr_byte_level_pre_tokenizer(const qr_word_rule *rule);

/* A whole description but for added tokens and the post-processor. Takes the merges over. */
json_t *qr_byte_level_stages(const qr_word_rule *rule, json_t *vocab, json_t *merges);

json_t *qr_split_stage(const char *regex);

/* `kind` is "String" or "Regex". */
json_t *qr_replace_stage(const char *kind, const char *pattern, const char *content);

/* SentencePiece's, which spells a space as QR_SPACE_MARK and may put one before the text. */
json_t *qr_space_normalizer(bool adds_prefix);
json_t *qr_space_decoder(bool adds_prefix);
json_t *qr_metaspace_stage(const char *scheme);

/* Appends to a list, taking both over. Either may be NULL, and then so is the result. */
json_t *qr_append(json_t *list, json_t *item);

#endif
