/* Turning pre-tokenizer components into steps. */
#include "runner/text/pretokenizer.h"

/* GPT-2's rule for words, which ByteLevel has built in. */
static const char byte_level_words[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

/* ASCII's symbols count as punctuation too. */
static const char punctuation[] = "[\\p{P}$+<=>^`|~]";

static void add_step(qr_pretokenizer *pretokenizer, qr_pretokenizer_step step) {
    pretokenizer->steps[pretokenizer->count++] = step;
}

/* Takes the pattern over, and is false when making it failed. */
static bool add_split(qr_pretokenizer *pretokenizer, qr_pattern *pattern, qr_split_behavior behavior,
                      bool invert) {
    add_step(pretokenizer, (qr_pretokenizer_step){
                               .kind = QR_SPLIT, .pattern = pattern, .behavior = behavior, .invert = invert});
    return pattern != NULL;
}

static bool read_behavior(const json_t *component, qr_split_behavior *behavior, qf_error *err) {
    static const char *const names[] = {"Isolated",       "Removed",    "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous", NULL};
    int choice;
    if (!qr_read_choice(component, "behavior", names, QR_ISOLATED, &choice, err)) return false;
    *behavior = (qr_split_behavior)choice;
    return true;
}

static bool read_split(void *pretokenizer, const json_t *component, qf_error *err) {
    qr_split_behavior behavior;
    bool invert;
    return read_behavior(component, &behavior, err) &&
           qr_read_flag(component, "invert", false, &invert, err) &&
           add_split(pretokenizer, qr_pattern_read(component, err), behavior, invert);
}

static bool read_punctuation(void *pretokenizer, const json_t *component, qf_error *err) {
    qr_split_behavior behavior;
    return read_behavior(component, &behavior, err) &&
           add_split(pretokenizer, qr_pattern_regex(punctuation, err), behavior, false);
}

static bool read_digits(void *pretokenizer, const json_t *component, qf_error *err) {
    bool individual;
    return qr_read_flag(component, "individual_digits", false, &individual, err) &&
           add_split(pretokenizer, qr_pattern_regex("\\p{N}", err), individual ? QR_ISOLATED : QR_CONTIGUOUS,
                     false);
}

static bool read_byte_level(void *pretokenizer, const json_t *component, qf_error *err) {
    bool add_prefix_space, use_regex;
    if (!qr_read_flag(component, "add_prefix_space", true, &add_prefix_space, err) ||
        !qr_read_flag(component, "use_regex", true, &use_regex, err))
        return false;
    if (add_prefix_space)
        add_step(pretokenizer, (qr_pretokenizer_step){.kind = QR_ENSURE_PREFIX, .content = {" ", 1}});
    if (use_regex && !add_split(pretokenizer, qr_pattern_regex(byte_level_words, err), QR_ISOLATED, false))
        return false;
    add_step(pretokenizer, (qr_pretokenizer_step){.kind = QR_SPELL_BYTES});
    return true;
}

static bool read_metaspace(void *pretokenizer, const json_t *component, qf_error *err) {
    qr_metaspace metaspace;
    if (!qr_read_metaspace(component, &metaspace, err)) return false;
    qr_span mark = metaspace.replacement;
    add_step(pretokenizer, (qr_pretokenizer_step){.kind = QR_REPLACE_SPACES, .content = mark});
    if (metaspace.scheme != QR_PREPEND_NEVER)
        add_step(pretokenizer, (qr_pretokenizer_step){.kind = QR_ENSURE_PREFIX,
                                                      .content = mark,
                                                      .first_only = metaspace.scheme == QR_PREPEND_FIRST});
    return !metaspace.split ||
           add_split(pretokenizer, qr_pattern_literal(mark, err), QR_MERGED_WITH_NEXT, false);
}

/* Once the first character has been rewritten as several and split, more than one piece may count as the
 * first. Telling which takes the origin of every character, which we don't keep. */
static bool check_first_is_known(const qr_pretokenizer *pretokenizer, bool rewritten, qf_error *err) {
    bool known = true;
    for (size_t i = 0; i < pretokenizer->count; i++) {
        const qr_pretokenizer_step *step = &pretokenizer->steps[i];
        if (step->first_only && !known)
            return qf_fail(err, "pre_tokenizer: Metaspace with prepend_scheme \"first\" is not supported "
                                "after text has been rewritten and then split");
        if (step->kind != QR_SPLIT) rewritten = true;
        if (step->kind == QR_SPLIT && rewritten) known = false;
    }
    return true;
}

bool qr_pretokenizer_read(qr_pretokenizer *pretokenizer, const json_t *root, bool has_normalizer,
                          qf_error *err) {
    static const qr_component_reader readers[] = {
        {"ByteLevel", read_byte_level},    {"Split", read_split},         {"Digits", read_digits},
        {"Punctuation", read_punctuation}, {"Metaspace", read_metaspace}, {0}};
    static const qr_stage_format format = {"pre_tokenizer", "pretokenizers", readers};
    return qr_read_stage(pretokenizer, root, &format, err) &&
           check_first_is_known(pretokenizer, has_normalizer, err);
}

void qr_pretokenizer_free(qr_pretokenizer *pretokenizer) {
    for (size_t i = 0; i < pretokenizer->count; i++) pcre2_code_free(pretokenizer->steps[i].pattern);
}
