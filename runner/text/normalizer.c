#include "runner/text/normalizer.h"

#include "runner/text/unicode.h"

#include <stdlib.h>
#include <string.h>

/* NFKD can make text 11 times as long. Replacements that go far beyond that only exhaust memory. */
enum { MAX_GROWTH = 32, GROWTH_ALLOWANCE = 1 << 16 };

static qr_normalizer_step *add_step(qr_normalizer *normalizer, qr_normalizer_step step) {
    normalizer->steps[normalizer->count] = step;
    return &normalizer->steps[normalizer->count++];
}

static void read_normal_form(void *normalizer, qf_settings *component) {
    const char *name = qf_setting_text(component, "type", "");
    unsigned form = (strchr(name, 'C') ? QR_FORM_COMPOSED : 0) | (strchr(name, 'K') ? QR_FORM_COMPATIBLE : 0);
    add_step(normalizer, (qr_normalizer_step){.kind = QR_NORMAL_FORM, .form = form});
}

static void read_lowercase(void *normalizer, qf_settings *component) {
    (void)component;
    add_step(normalizer, (qr_normalizer_step){.kind = QR_LOWERCASE});
}

static void read_prepend(void *normalizer, qf_settings *component) {
    add_step(normalizer,
             (qr_normalizer_step){.kind = QR_PREPEND, .content = qr_read_string(component, "prepend")});
}

static void read_replace(void *normalizer, qf_settings *component) {
    qr_normalizer_step *step = add_step(normalizer, (qr_normalizer_step){.kind = QR_REPLACE});
    step->pattern = qr_pattern_read(component);
    step->content = qr_read_string(component, "content");
}

static void read_strip(void *normalizer, qf_settings *component) {
    qr_normalizer_step *step = add_step(normalizer, (qr_normalizer_step){.kind = QR_STRIP});
    step->left = qf_setting_flag(component, "strip_left", true);
    step->right = qf_setting_flag(component, "strip_right", true);
}

bool qr_normalizer_read(qr_normalizer *normalizer, const json_t *root, qf_error *err) {
    static const qr_component_reader readers[] = {
        {"NFC", read_normal_form},  {"NFD", read_normal_form},     {"NFKC", read_normal_form},
        {"NFKD", read_normal_form}, {"Lowercase", read_lowercase}, {"Prepend", read_prepend},
        {"Replace", read_replace},  {"Strip", read_strip},         {0}};
    return qr_read_stage(normalizer, root, &(qr_stage_format){"normalizer", "normalizers", readers}, err);
}

void qr_normalizer_free(qr_normalizer *normalizer) {
    for (size_t i = 0; i < normalizer->count; i++) pcre2_code_free(normalizer->steps[i].pattern);
}

void qr_normalizer_scratch_free(qr_normalizer_scratch *scratch) {
    for (size_t i = 0; i < QF_COUNT(scratch->buffers); i++) free(scratch->buffers[i].data);
}

typedef struct {
    qr_piece *piece;
    qr_bytes *out;
    qr_matcher *matcher;
    size_t max_bytes;
} rewrite;

/* A replacement counts as coming from the last character that it replaces. */
static bool drops_first_character(const qr_search *match, qr_span content) {
    if (match->start > 0 || match->end == 0) return false;
    size_t first_end = 0;
    qr_next_character(match->text, &first_end);
    return content.size == 0 || match->end > first_end;
}

static bool replace(const qr_normalizer_step *step, const rewrite *job, qf_error *err) {
    qr_span text = job->piece->text;
    qr_search search = {.pattern = step->pattern, .matcher = job->matcher, .text = text};
    size_t done = 0;
    for (; qr_search_next(&search, err); done = search.end) {
        if (drops_first_character(&search, step->content)) job->piece->is_first = false;
        if (!qr_bytes_append(job->out, qr_span_slice(text, done, search.start), err) ||
            !qr_bytes_append(job->out, step->content, err))
            return false;
        if (job->out->size > job->max_bytes)
            return qf_fail(err, "the normalizer makes the text over %d times as long", MAX_GROWTH);
    }
    return !search.failed && qr_bytes_append(job->out, qr_span_slice(text, done, text.size), err);
}

static bool strip(const qr_normalizer_step *step, const rewrite *job, qf_error *err) {
    qr_piece *piece = job->piece;
    if (step->left) *piece = qr_piece_slice(*piece, qr_skip_space(piece->text, 0), piece->text.size);
    if (step->right) piece->text.size = qr_skip_space_back(piece->text, piece->text.size);
    return qr_bytes_append(job->out, piece->text, err);
}

static bool apply(const qr_normalizer_step *step, const rewrite *job, qf_error *err) {
    qr_span text = job->piece->text;
    switch (step->kind) {
    case QR_NORMAL_FORM: return qr_append_normal_form(job->out, text, step->form, err);
    case QR_LOWERCASE: return qr_append_lowercase(job->out, text, err);
    case QR_PREPEND:
        return qr_bytes_append(job->out, step->content, err) && qr_bytes_append(job->out, text, err);
    case QR_REPLACE: return replace(step, job, err);
    default: return strip(step, job, err);
    }
}

bool qr_normalize(const qr_normalizer *normalizer, qr_piece *piece, qr_matcher *matcher,
                  qr_normalizer_scratch *scratch, qf_error *err) {
    rewrite job = {piece, NULL, matcher, piece->text.size * MAX_GROWTH + GROWTH_ALLOWANCE};
    for (size_t i = 0; i < normalizer->count && piece->text.size > 0; i++) {
        job.out = &scratch->buffers[i % 2];
        job.out->size = 0;
        if (!apply(&normalizer->steps[i], &job, err)) return false;
        piece->text = qr_bytes_span(job.out);
    }
    return true;
}
