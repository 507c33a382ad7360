#include "quantize/page/sheet.h"

#include "quantize/base/json_build.h"
#include "quantize/eval/saved.h"
#include "quantize/source/converted.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* eval.json has no checksum, so whatever is shown or drawn from it is checked first. */
typedef struct {
    const char *key;
    double least, most;
} figure_range;

#define HUGE_FIGURE 1e100
#define ROUNDING_SLACK 1e-6

static const figure_range eval_figures[] = {
    {"kl_mean", -ROUNDING_SLACK, HUGE_FIGURE},
    {"kl_standard_error", 0, HUGE_FIGURE},
    {"kl_median", -ROUNDING_SLACK, HUGE_FIGURE},
    {"kl_p99", -ROUNDING_SLACK, HUGE_FIGURE},
    {"kl_max", -ROUNDING_SLACK, HUGE_FIGURE},
    {"top1_agreement", 0, 1},
    {"perplexity", 1 - ROUNDING_SLACK, DBL_MAX},
    {"reference_perplexity", 1 - ROUNDING_SLACK, DBL_MAX},
    {"tokens", 1, 1e15},
    {"windows", 1, 1e15},
    {"context", 1, 1e15},
    {"embedding_error", 0, HUGE_FIGURE},
    {"head_kl", -ROUNDING_SLACK, HUGE_FIGURE},
};
static const figure_range layer_figures[] = {{"own_error", 0, HUGE_FIGURE},
                                             {"accumulated_error", 0, HUGE_FIGURE}};

/* Absent and null figures pass: qq_eval_load has seen to those that must be there. */
static bool check_figures(const json_t *object, const figure_range *ranges, size_t count, qf_error *err) {
    for (const figure_range *range = ranges; range < ranges + count; range++) {
        const json_t *figure = qf_json_get(object, range->key);
        double value = json_number_value(figure);
        if (figure && !json_is_number(figure)) return qf_fail(err, "%s is not a number", range->key);
        if (figure && (value < range->least || value > range->most))
            return qf_fail(err, "%s cannot be %g", range->key, value);
    }
    return true;
}

static bool check_eval(const json_t *eval, qf_error *err) {
    const json_t *layers = qf_json_get(eval, "layers"), *layer;
    if (layers && !json_is_array(layers)) return qf_fail(err, "layers is not a list");
    size_t i, number;
    json_array_foreach (layers, i, layer) {
        if (!qf_json_to_size(qf_json_get(layer, "layer"), &number) || number != i)
            return qf_fail(err, "layers has no layer %zu in its place", i);
        if (!check_figures(layer, layer_figures, QF_COUNT(layer_figures), err))
            return qf_fail_in(err, "layer %zu", i);
    }
    return check_figures(eval, eval_figures, QF_COUNT(eval_figures), err);
}

static void load_eval(qq_sheet *sheet) {
    sheet->eval_state = qq_eval_load(sheet->directory, &sheet->eval, &sheet->eval_problem);
    qf_error why;
    if (!sheet->eval || check_eval(sheet->eval, &why)) return;
    qf_set_error(&sheet->eval_problem, "%s/" QQ_EVAL_NAME ": %s; run qquant eval again", sheet->directory,
                 why.text);
    json_decref(sheet->eval);
    sheet->eval = NULL;
    sheet->eval_state = QQ_EVAL_UNREADABLE;
}

static void label_by_directory(qq_sheet *sheet) {
    qf_path path;
    const char *name = realpath(sheet->directory, path.text) ? basename(path.text) : "model";
    snprintf(sheet->label, sizeof sheet->label, "%.*s", NAME_MAX, name);
}

/* A batch names its outputs by their types alone, so these are told apart by their sources. */
static void label_sheets(qq_sheets *sheets) {
    bool has_namesakes = false;
    for (size_t i = 0; i < sheets->count; i++) {
        label_by_directory(&sheets->items[i]);
        for (size_t j = 0; j < i; j++)
            has_namesakes |= strcmp(sheets->items[i].label, sheets->items[j].label) == 0;
    }
    for (qq_sheet *sheet = sheets->items; has_namesakes && sheet < sheets->items + sheets->count; sheet++) {
        const qq_sheet before = *sheet;
        const char *source = json_string_value(json_object_get(sheet->report, "source"));
        snprintf(sheet->label, sizeof sheet->label, "%.*s/%.*s", NAME_MAX, source ? source : "model",
                 NAME_MAX, before.label);
    }
}

bool qq_sheets_load(qq_sheets *sheets, const char *const *directories, size_t count, qf_error *err) {
    *sheets = (qq_sheets){.items = qf_alloc(count, sizeof *sheets->items, err)};
    if (!sheets->items) return false;
    for (size_t i = 0; i < count; i++) {
        qq_sheet *sheet = &sheets->items[sheets->count++];
        sheet->directory = directories[i];
        sheet->report = qq_report_load(sheet->directory, err);
        if (!sheet->report) return false;
        load_eval(sheet);
        sheet->verdict = qq_judge(sheet->report, sheet->eval, sheet->eval_state);
    }
    label_sheets(sheets);
    return true;
}

void qq_sheets_release(qq_sheets *sheets) {
    for (size_t i = 0; i < sheets->count; i++) {
        json_decref(sheets->items[i].report);
        json_decref(sheets->items[i].eval);
    }
    free(sheets->items);
    *sheets = (qq_sheets){0};
}

json_t *qq_sheet_json(const qq_sheet *sheet) {
    static const char *const states[] = {[QQ_EVAL_CURRENT] = "current",
                                         [QQ_EVAL_ABSENT] = "absent",
                                         [QQ_EVAL_STALE] = "stale",
                                         [QQ_EVAL_UNREADABLE] = "damaged"};
    const qq_verdict *verdict = &sheet->verdict;
    return qq_json_merge(json_copy(sheet->report),
                         json_pack("{s{ss ss ss ss} ss sO?}", "verdict", "level", verdict->level, "headline",
                                   verdict->headline, "reason", verdict->reason, "thresholds",
                                   verdict->thresholds, "eval_state", states[sheet->eval_state], "eval",
                                   sheet->eval));
}
