/* What llama.cpp knows of tokenizers beyond what a GGUF says. */
#include "quantize/source/gguf/tokenizer.h"

#include <string.h>

#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define TEKKEN                                                                                               \
    LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER                                                           \
               "*|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*" QR_SPACES_PATTERN

static const qq_word_rule rules[] = {
    {.names = "gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat a.x-4.0 mellum "
              "modern-bert jina-es jina-de "
              "jina-v2-es jina-v2-de"},
    {"smollm starcoder refact command-r codeshell exaone minerva-7b mellum2",
     .words = {.splits_digits = true}},
    {"llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2",
     {QR_LLAMA3_PATTERN, .ignores_merges = true},
     true},
    {"glm4 glm5", .words = {QR_LLAMA3_PATTERN, .ignores_merges = true}},
    {"smaug-bpe dbrx chatglm-bpe", .words = {.pattern = QR_LLAMA3_PATTERN}},
    {"qwen2 deepseek-r1-qwen", .words = {QR_QWEN2_PATTERN, .composes = true}},
    {"stablelm2 hunyuan solar-open grok-2 megrez kormo f2llmv2 domyn-edge",
     .words = {.pattern = QR_QWEN2_PATTERN}},
    {"qwen35", .words = {QR_QWEN35_PATTERN, .composes = true}},
    {"tekken pixtral nemotron-3.5-embed", {TEKKEN, .ignores_merges = true}, true},
};

static const char stop_spellings[] = "<|endoftext|> <|end_of_text|> <|im_end|> <|eot_id|> <|eom_id|> <|eot|> "
                                     "<|end|> <|return|> <|call|> <|calls|> <|flush|> "
                                     "<end_of_turn> <end_of_utterance> </s> <eos> <turn|> <|tool_response> "
                                     "<EOT> _<EOT> [EOT] [EOS] [e~[ <|ifm|im_end|> "
                                     "<\xEF\xBD\x9C"
                                     "end" QR_SPACE_MARK "of" QR_SPACE_MARK "sentence\xEF\xBD\x9C>";

static bool is_listed(const char *word, const char *list) {
    for (size_t size, length = strlen(word); *list; list += size + (list[size] == ' ')) {
        size = strcspn(list, " ");
        if (size == length && memcmp(list, word, size) == 0) return true;
    }
    return false;
}

const qq_word_rule *qq_word_rule_at(size_t index) {
    return index < QF_COUNT(rules) ? &rules[index] : NULL;
}

const qq_word_rule *qq_find_word_rule(const char *name) {
    size_t i = 0;
    while (i < QF_COUNT(rules) && !is_listed(name, rules[i].names)) i++;
    return qq_word_rule_at(i);
}

/* Beside certain other tokens, <|end|> ends only a part of an answer, and </s> is HTML. */
bool qq_is_stop_spelling(const char *text, const json_t *vocab) {
    if (strcmp(text, "<|end|>") == 0)
        return !(json_object_get(vocab, "<|call|>") || json_object_get(vocab, "<|calls|>")) ||
               !(json_object_get(vocab, "<|return|>") || json_object_get(vocab, "<|flush|>"));
    if (strcmp(text, "</s>") == 0) return !json_object_get(vocab, "<|tool_response>");
    return strpbrk(text, "<[") && is_listed(text, stop_spellings);
}
