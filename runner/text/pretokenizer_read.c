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

/* Takes the pattern over. It is NULL when making it has set the component's error. */
static void add_split(qr_pretokenizer *pretokenizer, qf_settings *component, qr_pattern *pattern,
                      qr_split_behavior behavior, bool invert) {
    add_step(pretokenizer, (qr_pretokenizer_step){
                               .kind = QR_SPLIT, .pattern = pattern, .behavior = behavior, .invert = invert});
    component->failed |= !pattern;
}

static qr_split_behavior read_behavior(qf_settings *component) {
    static const char *const names[] = {"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext",
                                        "Contiguous"};
    return qf_setting_choice(component, "behavior", QR_ISOLATED, names, QF_COUNT(names));
}

static void read_split(void *pretokenizer, qf_settings *component) {
    qr_split_behavior behavior = read_behavior(component);
    bool invert = qf_setting_flag(component, "invert", false);
    add_split(pretokenizer, component, qr_pattern_read(component), behavior, invert);
}

static void read_punctuation(void *pretokenizer, qf_settings *component) {
    qr_split_behavior behavior = read_behavior(component);
    add_split(pretokenizer, component, qr_pattern_regex(punctuation, component->err), behavior, false);
}

static void read_digits(void *pretokenizer, qf_settings *component) {
    qr_split_behavior behavior =
        qf_setting_flag(component, "individual_digits", false) ? QR_ISOLATED : QR_CONTIGUOUS;
    add_split(pretokenizer, component, qr_pattern_regex("\\p{N}", component->err), behavior, false);
}

static void read_byte_level(void *pretokenizer, qf_settings *component) {
    if (qf_setting_flag(component, "add_prefix_space", true))
        add_step(pretokenizer, (qr_pretokenizer_step){.kind = QR_ENSURE_PREFIX, .content = {" ", 1}});
    if (qf_setting_flag(component, "use_regex", true))
        add_split(pretokenizer, component, qr_pattern_regex(byte_level_words, component->err), QR_ISOLATED,
                  false);
    add_step(pretokenizer, (qr_pretokenizer_step){.kind = QR_SPELL_BYTES});
}

static void read_metaspace(void *pretokenizer, qf_settings *component) {
    qr_metaspace metaspace = qr_read_metaspace(component);
    qr_span mark = metaspace.replacement;
    add_step(pretokenizer, (qr_pretokenizer_step){.kind = QR_REPLACE_SPACES, .content = mark});
    if (metaspace.scheme != QR_PREPEND_NEVER)
        add_step(pretokenizer, (qr_pretokenizer_step){.kind = QR_ENSURE_PREFIX,
                                                      .content = mark,
                                                      .first_only = metaspace.scheme == QR_PREPEND_FIRST});
    if (metaspace.split)
        add_split(pretokenizer, component, qr_pattern_literal(mark, component->err), QR_MERGED_WITH_NEXT,
                  false);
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
