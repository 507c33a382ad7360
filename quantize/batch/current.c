#include "quantize/batch/current.h"

#include "quantize/report.h"
#include "quantize/verify/verify.h"

#include <stdlib.h>
#include <string.h>

/* Compared as a report spells them, which rounds numbers. */
static bool same_member(const json_t *a, const json_t *b, const char *key) {
    const size_t flags = JSON_SORT_KEYS | JSON_REAL_PRECISION(15);
    char *text_a = json_dumps(json_object_get(a, key), flags);
    char *text_b = json_dumps(json_object_get(b, key), flags);
    bool same = text_a && text_b && strcmp(text_a, text_b) == 0;
    free(text_a);
    free(text_b);
    return same;
}

/* The one place that compares what was asked with what was done. An option that changes a conversion's
 * bytes must show in the "recipe" of a dry run's report, as it does in the saved one. */
static bool has_same_recipe(const json_t *saved, const json_t *planned, qf_error *why_not) {
    return same_member(saved, planned, "recipe") || qf_fail(why_not, "the recipe has changed");
}

/* A dry run only guesses the sizes that a target leads to. */
static bool has_same_files(const json_t *saved, const json_t *planned, qf_error *why_not) {
    return qf_json_get(qf_json_get(planned, "recipe"), "target") || same_member(saved, planned, "files") ||
           qf_fail(why_not, "the source's files have changed");
}

static bool has_same_source(const qq_conversion *conversion, qf_error *why_not) {
    qq_source *source = qq_source_open(conversion->source, conversion->recipe->tokenizer, why_not);
    bool same = source && qq_is_same_source(source, conversion->output, conversion->threads, why_not);
    qq_source_close(source);
    return same;
}

json_t *qq_load_if_current(const qq_conversion *conversion, const json_t *planned, qf_error *why_not) {
    json_t *saved = qq_report_load(conversion->output, why_not);
    if (saved && has_same_recipe(saved, planned, why_not) && has_same_files(saved, planned, why_not) &&
        qq_verify_files(conversion->output, conversion->threads, why_not) &&
        has_same_source(conversion, why_not))
        return saved;
    json_decref(saved);
    return NULL;
}
