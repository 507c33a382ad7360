#include "tests/support/calibration.h"

#include "tests/support/inputs.h"

static char letter(size_t id) {
    return (char)(id ? '@' + id : '\n');
}

char *letter_model(const char *model, const char *name) {
    char *directory = copy_directory(format_text("testdata/models/%s", model), name);
    json_t *tokenizer =
        parse_json(requote("{'version': '1.0', 'added_tokens': [], 'decoder': {'type': 'Fuse'}, "
                           "'model': {'type': 'BPE', 'vocab': {}, 'merges': []}}"));
    json_t *vocab = json_object_get(json_object_get(tokenizer, "model"), "vocab");
    for (size_t id = 0; id < LETTERS; id++)
        json_object_set_new(vocab, format_text("%c", letter(id)), json_integer((json_int_t)id));
    ck_assert_int_eq(json_dump_file(tokenizer, format_text("%s/tokenizer.json", directory), 0), 0);
    return directory;
}

char *letter_text(size_t length, uint64_t seed) {
    char *text = test_alloc(length + 1, 1);
    for (size_t i = 0; i < length; i++) text[i] = letter(i == 29 ? 0 : random_bits(&seed) % LETTERS);
    return text;
}

void write_calibration_inputs(void) {
    letter_model("llama", "source");
    write_text(TEXT, letter_text(FITTED_TOKENS + HELD_OUT_TOKENS, 1));
}

json_t *evaluate_output(const char *text) {
    write_text(scratch_path("scored"), text);
    return parse_json(output_of(RUN("qquant", "eval", OUT, "--reference", SOURCE, "--text",
                                    scratch_path("scored"), "--json", "--no-save")));
}

char *warnings_of(const json_t *report) {
    char *all = format_text("%s", "");
    const json_t *warning;
    size_t i;
    json_array_foreach (json_object_get(report, "warnings"), i, warning) {
        all = format_text("%s%s\n", all, json_string_value(warning));
    }
    return all;
}
