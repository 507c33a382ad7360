/* The template interpreter, against what tests/oracle/record_templates.py recorded from transformers' Jinja.
 */
#include "runner/template/template.h"
#include "tests/support/inputs.h"

#include <stdlib.h>
#include <string.h>

const char suite_name[] = "template";

static qf_error err;

/* With each byte that came from a message as ^, if `shows_marks`. NULL on failure. */
static char *render(const char *source, const json_t *variables, bool shows_marks) {
    qr_template *template = qr_template_parse((qr_span){source, strlen(source)}, &err);
    qr_rendered rendered = {0};
    char *text = NULL;
    if (template && qr_template_render(template, variables, &rendered, &err))
        text = test_alloc(rendered.text.size + 1, 1);
    for (size_t i = 0; text && i < rendered.text.size; i++)
        text[i] = (char)(shows_marks && rendered.is_typed.data[i] ? '^' : rendered.text.data[i]);
    free(rendered.text.data);
    free(rendered.is_typed.data);
    qr_template_free(template);
    return text;
}

START_TEST(it_renders_and_refuses_what_jinja_does) {
    const json_t *recorded = parse_json(read_file("testdata/templates.json", NULL)), *pair;
    const char *differences = "";
    size_t i;
    json_array_foreach (json_object_get(recorded, "cases"), i, pair) {
        const char *source = json_string_value(json_array_get(pair, 0)),
                   *expected = json_string_value(json_array_get(pair, 1));
        const char *text = render(source, json_object_get(recorded, "variables"), false);
        if (text && expected ? strcmp(text, expected) != 0 : text != expected)
            differences = format_text("%s\n%s gives %s, not %s", differences, source, text ? text : err.text,
                                      expected ? expected : "an error");
    }
    ck_assert_uint_gt(i, 100);
    ck_assert_msg(!*differences, "%.3000s", differences);
}
END_TEST

static const struct {
    const char *expression, *marked;
} marks[] = {
    {"m.role + ':' + m.content", "user:^^^^^^"},
    {"('<' ~ m.content ~ '>')[:3] | upper", "<^^"},
    {"m.content.replace(',', '|') | trim", "^|^^"},
    {"m.content.split(',') | reverse | join('-')", "^^^-^^"},
    {"[m.content] | tojson", "[\"^^^^^^^\"]"},
    {"messages[1].role", "^^^"},
    {"[m.content]", "['^^^^^^^']"},
    {"'<{}>'.format(m.content)", "<^^^^^^>"},
};

START_TEST(what_was_typed_stays_marked) {
    const json_t *variables =
        parse_json(requote("{'messages': [{'role': 'user', 'content': ' a,é\\n'}, {'role': '<s>'}]}"));
    const char *text =
        render(format_text("{%% set m = messages[0] %%}{{ %s }}", marks[_i].expression), variables, true);
    assert_ok(text, err);
    ck_assert_str_eq(text, marks[_i].marked);
}
END_TEST

#define LOOPS "{% set r = range(99999) %}{% for a in r %}{% for b in r %}"
#define END_LOOPS "{% endfor %}{% endfor %}"

static const struct {
    const char *source, *message;
} refusals[] = {
    {"\n\n{% include 'a' %}", "line 3: the statement 'include' is not supported"},
    {"a\n{{ 1 | wordwrap }}", "line 2: the filter 'wordwrap' is not supported"},
    {"{{ 'a'.zfill(2) }}", "the method 'zfill' is not supported"},
    {"{{ lipsum() }}", "the function 'lipsum' is not supported"},
    {"{{ 1 is callable }}", "the test 'callable' is not supported"},
    {"{{ [] | tojson(skipkeys=true) }}", "'tojson' is not supported with these arguments"},
    {"{{ [{}] | map(attribute='a.b') | join }}", "the path 'a.b' is not supported"},
    {"{{ 'a'.strip is defined }}", "the method 'strip' is not supported as a value"},
    {"{{ [] | tojson(indent=' ') }}", "an indent other than a number"},
    {"{% macro f() %}{% macro g() %}{% endmacro %}{% endmacro %}{{ f() }}", "a macro inside a macro"},
    {"{{ 2 ** 2 }}", "'**' is not supported"},
    {"{{ '{0}'.format(1) }}", "'format' is not supported"},
    {"{{ 1 < 2 < 3 }}", "chained comparisons"},
    {"{{ [1] | select }}", "printing a generator"},
    {"{{ 9223372036854775807 + 1 }}", "too large"},
    {"{{ raise_exception('Roles must alternate') }}", "refuses this conversation: Roles must alternate"},
    {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deeper than the limit"},
    {"{% set t = 'a' * 99999 %}{% for a in range(99999) %}{{ 'b' in t }}{% endfor %}", "more steps than"},
    {"{% set t = 'a' * 9999 %}" LOOPS "{{ t }}" END_LOOPS, "more characters than"},
    {"{% set n = namespace(t='a') %}" LOOPS "{% set n.t = n.t + n.t %}" END_LOOPS, "more memory than"},
    {"{% set n = namespace(t=[]) %}{% for a in range(999) %}{% set n.t = [n.t] %}{% endfor %}{{ n.t | tojson "
     "}}",
     "deeper than"},
};

START_TEST(what_it_does_not_know_or_cannot_afford_is_refused_by_name) {
    ck_assert_ptr_null(render(refusals[_i].source, parse_json("{}"), false));
    assert_contains(err.text, refusals[_i].message);
}
END_TEST

static const char *const nestings[][2] = {{"{{", "("},   {"{{", "not "},   {"", "{%if 1%}"},
                                          {"{{1", "+1"}, {"{{a", "|list"}, {"{{", "a is b("}};

START_TEST(deep_sources_do_not_overflow_the_stack) {
    enum { REPEATS = 100000 };
    char *source = test_alloc(REPEATS, 10), *end = stpcpy(source, nestings[_i][0]);
    for (size_t i = 0; i < REPEATS; i++) end = stpcpy(end, nestings[_i][1]);
    stpcpy(end, "}}");
    ck_assert_ptr_null(render(source, parse_json("{}"), false));
    assert_contains(err.text, "deeper than");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, it_renders_and_refuses_what_jinja_does);
    add_each(tests, what_was_typed_stays_marked, marks);
    add_each(tests, what_it_does_not_know_or_cannot_afford_is_refused_by_name, refusals);
    add_each(tests, deep_sources_do_not_overflow_the_stack, nestings);
}
