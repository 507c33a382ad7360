/* The verdict and the evaluation in every form of `qquant report`, and the page's figures. */
#include "quantize/page/page.h"
#include "tests/support/conversion.h"
#include "tests/support/inputs.h"
#include "tests/support/word_model.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char suite_name[] = "page";

#define LLAMA "testdata/models/llama"

typedef enum { TABLE, MARKDOWN, HTML, JSON, FORM_COUNT } form;
static const char *const form_options[] = {"--quiet", "--markdown", "--html=-", "--json"};

/* `other` may be NULL. */
static run_result report(form as, const char *model, const char *other) {
    return RUN("qquant", "report", form_options[as], model, other);
}

static char *converted(const char *source, const char *name, const char *type) {
    output_of(RUN("qquant", "convert", source, "-o", scratch_path(name), "-t", type));
    return scratch_path(name);
}

static char *evaluated(const char *name, const char *type) {
    const char *source = word_model(format_text("source of %s", type), WORD_MODEL_VOCAB, false);
    char *model = converted(source, name, type), *text = scratch_path("words.txt");
    write_text(text, "ab ba é aab bé éa abba b a bb éé ab ba é aab bé éa abba b a bb éé");
    output_of(RUN("qquant", "eval", model, "--reference", source, "--text", text, "--context", "16",
                  "--windows", "2", "--by-layer", "--threads", "1"));
    return model;
}

static char *eval_path(const char *model) {
    return format_text("%s/eval.json", model);
}

static void edit_eval(const char *model, const char *changes) {
    update_json_file(eval_path(model), requote(changes));
}

static const char *level_of(const char *model) {
    json_t *shown = parse_json(output_of(report(JSON, model, NULL)));
    return text_at(json_object_get(shown, "verdict"), "level");
}

static void assert_lacks(const char *text, const char *part) {
    ck_assert_msg(!strstr(text, part), "found \"%s\"", part);
}

static size_t count_of(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

/* The number that follows the first `prefix`. */
static double number_after(const char *text, const char *prefix) {
    assert_contains(text, prefix);
    return strtod(strstr(text, prefix) + strlen(prefix), NULL);
}

/* The page of a report that convert would not write. */
static char *page_of(json_t *document, size_t copies) {
    qq_sheet sheet = {.directory = "model", .report = document, .eval_state = QQ_EVAL_ABSENT};
    sheet.verdict = qq_judge(document, NULL, sheet.eval_state);
    qq_sheet items[] = {sheet, sheet};
    qf_error err;
    size_t size;
    char *made = qq_make_html(&(qq_sheets){items, copies}, &size, &err);
    assert_ok(made, err);
    char *page = format_text("%s", made);
    free(made);
    return page;
}

START_TEST(every_form_shows_the_evaluation) {
    const char *model = evaluated("model", "int4");
    json_t *shown = parse_json(output_of(report(JSON, model, NULL)));
    json_t *eval = json_object_get(shown, "eval"), *saved = parse_json(read_file(eval_path(model), NULL));
    ck_assert_uint_eq(json_object_size(eval), json_object_size(saved));
    ck_assert_double_eq_tol(number_at(eval, "kl_mean") / number_at(saved, "kl_mean"), 1, 1e-14);
    ck_assert_str_eq(text_at(shown, "eval_state"), "current");

    edit_eval(model, "{'kl_mean': 0.0625, 'top1_agreement': 0.875, 'perplexity': 12.25,"
                     " 'layers': [{'layer': 0, 'own_error': 0.4375, 'accumulated_error': null}]}");
    for (form as = TABLE; as < JSON; as++) {
        const char *one = output_of(report(as, model, NULL)), *two = output_of(report(as, model, model));
        const char *const figures[] = {"Small loss", "0.0625", "87.5%", "12.25"};
        for (size_t i = 0; i < QF_COUNT(figures); i++) {
            assert_contains(one, figures[i]);
            assert_contains(two, figures[i]);
        }
        assert_contains(strstr(one, "Small loss"), "words.txt");
        assert_contains(two, "words.txt");
        assert_contains(one, "43.75%");
        assert_contains(one, "not finite");
    }
}
END_TEST

START_TEST(the_verdict_follows_the_kl) {
    static const struct {
        double kl;
        const char *level;
    } cases[] = {{0, "nearly-lossless"},   {0.0099, "nearly-lossless"}, {0.01, "small-loss"},
                 {0.1, "noticeable-loss"}, {0.5, "severe-loss"},        {2, "unusable"}};
    const char *model = evaluated("model", "int4");
    for (size_t i = 0; i < QF_COUNT(cases); i++) {
        edit_eval(model, format_text("{'kl_mean': %g}", cases[i].kl));
        ck_assert_str_eq(level_of(model), cases[i].level);
    }
    edit_eval(model, "{'kl_mean': 0.09, 'kl_standard_error': 0.004}");
    assert_lacks(output_of(report(HTML, model, NULL)), "more text may change");
    edit_eval(model, "{'kl_standard_error': 0.006}");
    assert_contains(output_of(report(HTML, model, NULL)), "more text may change");
}
END_TEST

START_TEST(weight_error_alone_promises_little) {
    const char *model = converted(LLAMA, "it's", "int4");
    ck_assert_str_eq(level_of(model), "not-measured");
    assert_contains(output_of(report(TABLE, model, NULL)), "/it'\\''s' --reference");
    ck_assert_str_eq(level_of(converted(LLAMA, "floats", "f32")), "exact");
    ck_assert_str_eq(level_of(converted(LLAMA, "trits", "ternary")), "probably-unusable");
}
END_TEST

START_TEST(a_comparison_says_what_does_not_compare) {
    const char *a = evaluated("a", "int4"), *b = copy_directory(a, "b");
    for (form as = TABLE; as < JSON; as++) assert_lacks(output_of(report(as, a, b)), "not all measured");
    edit_eval(b, "{'windows': 3, 'reference_is_source': false}");
    for (form as = TABLE; as < JSON; as++) {
        const char *text = output_of(report(as, a, b));
        assert_contains(text, "not all measured");
        assert_contains(text, "other than its source");
    }
}
END_TEST

START_TEST(a_stale_evaluation_is_left_out) {
    const char *model = evaluated("model", "int4"), *other = converted(LLAMA, "other", "int8");
    write_text(eval_path(other), read_file(eval_path(model), NULL));
    run_result result = report(JSON, other, NULL);
    assert_contains(result.err, "other weights");
    json_t *shown = parse_json(output_of(result));
    ck_assert_str_eq(text_at(shown, "eval_state"), "stale");
    ck_assert(json_is_null(json_object_get(shown, "eval")));
    ck_assert_str_eq(level_of(other), "not-measured");
}
END_TEST

static void assert_eval_is_refused(const char *model, const char *why) {
    for (form as = TABLE; as < FORM_COUNT; as++) {
        run_result result = report(as, model, NULL);
        ck_assert_int_eq(result.status, 1);
        assert_contains(result.err, "eval.json");
        assert_contains(result.err, why);
        assert_contains(result.out, "Quality not measured");
    }
}

START_TEST(a_damaged_evaluation_is_an_error) {
    static const char *const cases[][2] = {
        {"{'kl_mean': 'low'}", "kl_mean is missing or not a number"},
        {"{'kl_mean': -1}", "kl_mean cannot be -1"},
        {"{'kl_max': 1e308}", "kl_max cannot be"},
        {"{'top1_agreement': 95}", "top1_agreement cannot be 95"},
        {"{'layers': 3}", "layers is not a list"},
        {"{'layers': [{'layer': 1e18}]}", "no layer 0"},
        {"{'layers': [{'layer': 0, 'own_error': []}]}", "own_error is not a number"},
    };
    const char *model = evaluated("model", "int4"), *path = eval_path(model), *whole = read_file(path, NULL);
    const char *clean = output_of(report(HTML, model, NULL));
    save_as_on_windows(path);
    ck_assert(strcmp(output_of(report(HTML, model, NULL)), clean) == 0);
    for (size_t i = 0; i < QF_COUNT(cases); i++) {
        write_text(path, whole);
        edit_eval(model, cases[i][0]);
        assert_eval_is_refused(model, cases[i][1]);
    }
    write_file(path, whole, strlen(whole) / 2);
    assert_eval_is_refused(model, "line");
}
END_TEST

START_TEST(a_damaged_report_gives_no_page) {
    const char *model = converted(LLAMA, "model", "int4"), *page = scratch_path("page.html");
    write_text(scratch_path("model/report.json"), "{\"tensors\": [");
    run_result result = RUN("qquant", "report", model, "--html", page);
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err, "report.json");
    ck_assert_int_ne(access(page, F_OK), 0);
}
END_TEST

START_TEST(a_report_of_any_shape_makes_a_whole_page) {
    static const char *const documents[] = {
        "{}",
        "{'tensors': 3, 'roles': [], 'types': {'a': 1}, 'recipe': 'x', 'warnings': [1], 'total_bytes': -1}",
        "{'tensors': [null, {'layer': -1}, {'layer': 99999999999, 'shape': [1, 1], 'relative_error': 1},"
        " {'layer': 0, 'shape': [1, 1], 'relative_error': 1e308},"
        " {'layer': 2, 'shape': [1, 1], 'relative_error': 1e-308}], 'roles': {'a': {'bytes': 1e308}}}",
    };
    for (size_t i = 0; i < QF_COUNT(documents); i++)
        for (size_t copies = 1; copies <= 2; copies++)
            assert_contains(page_of(parse_json(requote(documents[i])), copies), "</html>");
}
END_TEST

START_TEST(awkward_names_stay_text) {
    const char *name = "<b>\"&|*_[x](y)`\033\n%s é";
    const char *const spelled[] = {
        [TABLE] = "<b>\"&|*_[x](y)`\\x1b\\x0a%s é",
        [MARKDOWN] = "\\<b\\>\"\\&\\|\\*\\_\\[x\\](y)\\`\\x1b\\x0a%s é",
        [HTML] = "&#60;b&#62;&#34;&#38;|*_[x](y)`\\x1b\\x0a%s é",
    };
    const char *source = scratch_path(format_text("%s.safetensors", name));
    const test_tensor tensor = {name, "F32", "[1, 32]", random_weights(32), 32 * sizeof(float)};
    write_safetensors(source, &tensor, 1);
    const char *named = converted(source, "named", "int4"), *measured = evaluated(name, "int8");
    const char *quoted = "\"<b>\\\"&|*_[x](y)`\\u001b\\n%s é\"";
    update_json_file(eval_path(measured),
                     format_text("{\"reference\": %s, \"text\": {\"name\": %s}}", quoted, quoted));
    for (form as = TABLE; as < JSON; as++) {
        const char *texts[] = {output_of(report(as, named, NULL)), output_of(report(as, measured, NULL)),
                               output_of(report(as, measured, named))};
        for (size_t i = 0; i < QF_COUNT(texts); i++) {
            assert_contains(texts[i], spelled[as]);
            assert_lacks(texts[i], "\033");
            assert_lacks(texts[i], "\n%s");
            if (as != TABLE) assert_lacks(texts[i], "<b>\"");
        }
    }
}
END_TEST

START_TEST(the_heat_map_shades_each_layer_and_role) {
    const char *page = page_of(
        parse_json(requote(
            "{'tensors': ["
            "{'name': 'a', 'type': 'int4-2of4', 'role': 'up', 'layer': 0, 'shape': [1, 1], 'relative_error': "
            "0.01},"
            "{'name': 'b', 'type': 'table4', 'role': 'down', 'layer': 0, 'shape': [1, 1], 'relative_error': "
            "0},"
            "{'name': 'c', 'type': 'int5', 'role': 'down', 'layer': 1, 'shape': [1, 1], 'relative_error': "
            "0.64},"
            "{'name': 'd', 'type': 'int6', 'role': 'down', 'layer': 1, 'shape': [1, 1], 'relative_error': "
            "0.02},"
            "{'name': 'e', 'type': 'f32', 'role': 'norm', 'layer': 1, 'shape': [1], 'relative_error': 0}]}")),
        1);
    assert_contains(page, requote("<th>Layer</th><th>up</th><th>down</th></tr>\n"
                                  "<tr><th>0</th><td class='s1' title='a, int4-2of4'>1.0</td>"
                                  "<td class='s0' title='b, table4'>0</td></tr>\n"
                                  "<tr><th>1</th><td></td><td class='s6' title='c, int5'>64.0</td></tr>"));
}
END_TEST

START_TEST(the_largest_role_has_the_first_and_longest_bar) {
    const char *roles =
        "{'total_bytes': 8, 'roles': {'v': {'bytes': 2}, 'up': {'bytes': 4}, 'k': {'bytes': 2}}}";
    const char *page = page_of(parse_json(requote(roles)), 1);
    const char *const in_order[] = {">up<",        "width:100.0%", ">50.0%<", ">k<",
                                    "width:50.0%", ">25.0%<",      ">v<"};
    for (size_t i = 0; i < QF_COUNT(in_order); i++) {
        assert_contains(page, in_order[i]);
        page = strstr(page, in_order[i]);
    }
}
END_TEST

START_TEST(the_page_stands_alone_and_plots_size_against_kl) {
    const char *small = evaluated("small", "int4"), *large = evaluated("large", "int8");
    const char *unmeasured = converted(LLAMA, "unmeasured", "f16");
    const char *page = output_of(RUN("qquant", "report", large, small, unmeasured, "--html", "-"));
    const char *const fetchers[] = {
        "<script", "<link", "src=", "href=", "url(", "@import", "http:", "https:"};
    for (size_t i = 0; i < QF_COUNT(fetchers); i++) assert_lacks(page, fetchers[i]);
    assert_contains(page, "1 of 3 models");
    ck_assert_uint_eq(count_of(page, "<circle"), 2);
    const char *worse = strstr(page, "<circle"), *better = strstr(worse + 1, "<circle");
    assert_contains(better, "<title>large</title>");
    ck_assert_double_lt(number_after(worse, "cx=\""), number_after(better, "cx=\""));
    ck_assert_double_lt(number_after(worse, "cy=\""), number_after(better, "cy=\""));
}
END_TEST

START_TEST(a_page_replaces_only_a_page) {
    const char *model = converted(LLAMA, "model", "int4"), *page = scratch_path("page.html");
    write_text(page, "<!DOCTYPE html>\nmine");
    assert_failed(RUN("qquant", "report", model, "--html", page), 1, "--force");
    ck_assert_str_eq(read_file(page, NULL), "<!DOCTYPE html>\nmine");
    output_of(RUN("qquant", "report", model, "--html", page, "--force"));
    write_text(page, format_text("%s<p>My remark", read_file(page, NULL)));
    assert_failed(RUN("qquant", "report", model, "--html", page), 1, "--force");
    write_text(page, output_of(report(HTML, model, model)));
    assert_contains(output_of(RUN("qquant", "report", model, "--html", page)), "Verdict: ");
    ck_assert(strcmp(read_file(page, NULL), output_of(report(HTML, model, NULL))) == 0);

    const char *before = copy_directory(model, "before");
    write_text(scratch_path("notes.txt"), "mine");
    const char *const refused[] = {"notes.txt", "model", "model/report.json", "model/eval.json",
                                   "no/page.html"};
    for (size_t i = 0; i < QF_COUNT(refused); i++)
        ck_assert_int_eq(RUN("qquant", "report", model, "--html", scratch_path(refused[i]), "--force").status,
                         1);
    ck_assert_str_eq(read_file(scratch_path("notes.txt"), NULL), "mine");
    assert_same_directories(model, before);
    ck_assert_int_eq(RUN("qquant", "report", model, "--json", "--markdown").status, 2);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, every_form_shows_the_evaluation);
    tcase_add_test(tests, the_verdict_follows_the_kl);
    tcase_add_test(tests, weight_error_alone_promises_little);
    tcase_add_test(tests, a_comparison_says_what_does_not_compare);
    tcase_add_test(tests, a_stale_evaluation_is_left_out);
    tcase_add_test(tests, a_damaged_evaluation_is_an_error);
    tcase_add_test(tests, a_damaged_report_gives_no_page);
    tcase_add_test(tests, a_report_of_any_shape_makes_a_whole_page);
    tcase_add_test(tests, awkward_names_stay_text);
    tcase_add_test(tests, the_heat_map_shades_each_layer_and_role);
    tcase_add_test(tests, the_page_stands_alone_and_plots_size_against_kl);
    tcase_add_test(tests, the_largest_role_has_the_first_and_longest_bar);
    tcase_add_test(tests, a_page_replaces_only_a_page);
}
