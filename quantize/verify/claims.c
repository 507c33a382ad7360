/* What report.json claims against what is there. */
#include "formats/store/manifest.h"
#include "quantize/base/json_build.h"
#include "quantize/source/converted.h"
#include "quantize/source/inspect.h"
#include "quantize/verify/checks.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Relative. It allows for summing in another order. */
#define TOLERANCE 1e-6

/* The keys that follow from the manifest alone, and those that need the source. Lists end with NULL. */
static const char *const size_keys[] = {"shape",       "encoding",        "type",   "weights", "bytes",
                                        "total_bytes", "bits_per_weight", "source", "recipe",  "files",
                                        NULL};
static const char *const measured_keys[] = {"architecture",
                                            "source_bytes",
                                            "source_encoding",
                                            "role",
                                            "layer",
                                            "relative_error",
                                            "max_error",
                                            "cosine",
                                            "zero_share",
                                            "trained_ternary",
                                            "types",
                                            "roles",
                                            NULL};

typedef struct {
    qq_audit *audit;
    const char *const *keys;
    const char *witness; /* where the true values come from */
    const char *tensor;  /* NULL for the totals */
} comparison;

typedef struct {
    char text[256];
} phrase;

static phrase show(const json_t *value) {
    phrase shown;
    char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9)) : NULL;
    snprintf(shown.text, sizeof shown.text, "%s", text ? text : "nothing");
    free(text);
    return shown;
}

static bool agree(const json_t *claimed, const json_t *actual) {
    if (!json_is_number(claimed) || !json_is_number(actual)) return json_equal(claimed, actual);
    double value = json_number_value(actual);
    return fabs(json_number_value(claimed) - value) <= (json_is_real(actual) ? TOLERANCE * fabs(value) : 0);
}

static void compare_value(const comparison *c, const char *path, json_t *claimed, json_t *actual);

static void compare_member(const comparison *c, const char *path, const char *key, json_t *claimed,
                           json_t *actual) {
    phrase inner;
    snprintf(inner.text, sizeof inner.text, "%.120s.%.120s", path, key);
    compare_value(c, inner.text, json_object_get(claimed, key), json_object_get(actual, key));
}

static void compare_value(const comparison *c, const char *path, json_t *claimed, json_t *actual) {
    if (!json_is_object(claimed) || !json_is_object(actual)) {
        if (!agree(claimed, actual))
            qq_audit_say(c->audit, QQ_PROBLEM, QQ_REPORT_NAME, c->tensor, "for %s it has %s, but %s %s", path,
                         show(claimed).text, c->witness, show(actual).text);
        return;
    }
    const char *key;
    json_t *member;
    json_object_foreach (actual, key, member) {
        compare_member(c, path, key, claimed, actual);
    }
    json_object_foreach (claimed, key, member) {
        if (!json_object_get(actual, key)) compare_member(c, path, key, claimed, actual);
    }
}

static void compare_keys(const comparison *c, const json_t *claimed, const json_t *actual) {
    for (const char *const *key = c->keys; *key; key++) {
        json_t *value = json_object_get(actual, *key);
        if (value) compare_value(c, *key, json_object_get(claimed, *key), value);
    }
}

/* Both list their tensors in the order of the names. Returns whether they list the same ones. */
static bool compare_reports(comparison c, const json_t *claimed, const json_t *actual) {
    const json_t *claimed_rows = json_object_get(claimed, "tensors"),
                 *rows = json_object_get(actual, "tensors");
    compare_keys(&c, claimed, actual);
    for (size_t i = 0; i < qf_max(json_array_size(rows), json_array_size(claimed_rows)); i++) {
        const json_t *claimed_row = json_array_get(claimed_rows, i), *row = json_array_get(rows, i);
        const json_t *claimed_name = json_object_get(claimed_row, "name"),
                     *name = json_object_get(row, "name");
        if (!json_equal(claimed_name, name))
            return qq_audit_say(c.audit, QQ_PROBLEM, QQ_REPORT_NAME, NULL,
                                "as tensor number %zu it has %s, but %s %s", i, show(claimed_name).text,
                                c.witness, show(name).text);
        c.tensor = json_string_value(name);
        compare_keys(&c, claimed_row, row);
    }
    return true;
}

static json_t *file_sizes(const json_t *manifest) {
    json_t *sizes = json_object(), *record;
    const char *name;
    json_object_foreach (json_object_get(manifest, "files"), name, record) {
        if (!qq_is_left_out_of_report(name))
            sizes = qq_json_set(sizes, name, json_incref(json_object_get(record, "size")));
    }
    return sizes;
}

bool qq_check_reported_sizes(qq_audit *audit, const json_t *report) {
    json_t *tensors = json_array();
    size_t weights = 0, bytes = 0;
    for (size_t i = 0; i < audit->store.entry_count; i++) {
        const qf_entry *entry = &audit->store.entries[i];
        tensors = qq_json_append(tensors, qq_json_entry(entry));
        weights += entry->tensor.rows * entry->tensor.cols;
        bytes += entry->bytes;
    }
    json_t *actual = json_pack(
        "{sO? so so sO?}", "source", qf_json_get(qf_json_get(audit->manifest, "source"), "name"), "tensors",
        tensors, "files", file_sizes(audit->manifest), "recipe", json_object_get(audit->manifest, "recipe"));
    actual = qq_json_merge(actual, qq_json_amounts(weights, "total_bytes", bytes));
    audit->lost_findings |= !actual;
    bool same_tensors =
        actual && compare_reports((comparison){audit, size_keys, "the manifest gives", NULL}, report, actual);
    json_decref(actual);
    return same_tensors;
}

void qq_check_reported_errors(qq_audit *audit, const json_t *report, const json_t *measured) {
    compare_reports((comparison){audit, measured_keys, "measuring again gives", NULL}, report, measured);
}
