#include "tests/support/word_model.h"

#include "tests/support/support.h"

static const char *const first_tokens[] = {"<unk>", "<s>", "</s>", "▁", "a", "b", "\033", "é"};
enum { SPECIAL_TOKENS = 3 };

static const char frame[] =
    "{\"version\": \"1.0\", \"added_tokens\": [], \"pre_tokenizer\": null, \"post_processor\": null,"
    " \"normalizer\": {\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, \"content\": \"▁\"},"
    " \"decoder\": {\"type\": \"Sequence\", \"decoders\": ["
    "   {\"type\": \"Replace\", \"pattern\": {\"String\": \"▁\"}, \"content\": \" \"},"
    "   {\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"},"
    "   {\"type\": \"Strip\", \"content\": \" \", \"start\": 1, \"stop\": 0}]},"
    " \"model\": {\"type\": \"BPE\", \"unk_token\": \"<unk>\", \"vocab\": {}, \"merges\": []}}";

static const char add_bos[] =
    "{\"type\": \"TemplateProcessing\", \"pair\": [],"
    " \"single\": [{\"SpecialToken\": {\"id\": \"<s>\", \"type_id\": 0}},"
    "              {\"Sequence\": {\"id\": \"A\", \"type_id\": 0}}],"
    " \"special_tokens\": {\"<s>\": {\"id\": \"<s>\", \"ids\": [1], \"tokens\": [\"<s>\"]}}}";

char *word_model(const char *name, size_t tokens, bool adds_bos) {
    char *directory = copy_directory("testdata/models/llama", name);
    json_t *tokenizer = parse_json(frame);
    json_t *vocab = json_object_get(json_object_get(tokenizer, "model"), "vocab");
    for (size_t id = 0; id < tokens; id++) {
        const char *spelling = id < QF_COUNT(first_tokens) ? first_tokens[id] : format_text("▁w%zu", id);
        json_object_set_new(vocab, spelling, json_integer((json_int_t)id));
    }
    for (int id = 0; id < SPECIAL_TOKENS; id++)
        json_array_append_new(json_object_get(tokenizer, "added_tokens"),
                              json_pack("{si ss sb sb sb sb sb}", "id", id, "content", first_tokens[id],
                                        "special", true, "normalized", false, "single_word", false, "lstrip",
                                        false, "rstrip", false));
    if (adds_bos) json_object_set(tokenizer, "post_processor", parse_json(add_bos));
    ck_assert_int_eq(json_dump_file(tokenizer, format_text("%s/tokenizer.json", directory), 0), 0);
    return directory;
}
