#include "runner/template/builtins.h"

#include "runner/template/operators.h"
#include "runner/template/spelling.h"

#include <math.h>
#include <time.h>
#include <utf8proc.h>

enum { MOST_IN_RANGE = 100000 }; /* as in Jinja's sandbox */

static qt_value given(const qt_call *c, size_t index) {
    return index < c->given.count ? c->given.items[index] : QT_NOTHING;
}

static qt_value keyword(const qt_call *c, const char *name) {
    for (size_t i = 0; i < c->keywords.count; i += 2)
        if (qt_is(c->keywords.items[i], name)) return c->keywords.items[i + 1];
    return QT_NOTHING;
}

static qt_value argument(const qt_call *c, size_t index, const char *name) {
    return index < c->given.count ? given(c, index) : keyword(c, name);
}

static qt_value text_at(const qt_call *c, size_t index) {
    if (given(c, index).kind != QT_TEXT) qt_fail(c->budget, "'%s' needs a string", qt_quote(c->name).text);
    return qt_to_text(c->budget, given(c, index));
}

static int64_t integer_at(const qt_call *c, size_t index, int64_t fallback) {
    if (index >= c->given.count) return fallback;
    if (!qt_is_number(given(c, index))) qt_fail(c->budget, "'%s' needs an integer", qt_quote(c->name).text);
    return c->budget->failed ? fallback : given(c, index).number;
}

/* Texts */

static qt_value strip(const qt_call *c) {
    return qt_strip(c->budget, c->subject, given(c, 0), !qt_is(c->name, "rstrip"), !qt_is(c->name, "lstrip"));
}

static qt_value split(const qt_call *c) {
    return qt_split(c->budget, c->subject, given(c, 0), integer_at(c, 1, -1));
}

static qt_value replace(const qt_call *c) {
    return qt_join(c->budget, qt_split(c->budget, c->subject, text_at(c, 0), integer_at(c, 2, -1)),
                   text_at(c, 1));
}

static qt_value has_end(const qt_call *c) {
    qt_value text = c->subject, ends = given(c, 0).kind == QT_LIST ? given(c, 0) : c->given;
    for (size_t i = 0; i < ends.count && qt_spend(c->budget, 1); i++) {
        size_t size = ends.items[i].count, first = qt_is(c->name, "startswith") ? 0 : text.count - size;
        if (size <= text.count && qt_equal(c->budget, qt_slice(text, first, first + size), ends.items[i]))
            return qt_boolean(true);
    }
    return qt_boolean(false);
}

static qt_value change_case(const qt_call *c) {
    qt_char *chars = qt_alloc(c->budget, c->subject.count, sizeof *chars);
    if (!chars) return QT_NOTHING;
    size_t upper = qt_is(c->name, "upper") ? SIZE_MAX : qt_is(c->name, "capitalize"); /* characters */
    for (size_t i = 0; i < c->subject.count; i++) {
        int32_t code = (int32_t)qt_code(c->subject.chars[i]);
        chars[i] = (qt_char)(i < upper ? utf8proc_toupper(code) : utf8proc_tolower(code)) |
                   (c->subject.chars[i] & QT_TYPED);
    }
    return (qt_value){QT_TEXT, c->subject.count, .chars = chars};
}

static qt_value unchanged(const qt_call *c) {
    return c->subject;
}

static qt_value make_list(const qt_call *c) {
    return (qt_value){QT_LIST, c->subject.count, .items = c->subject.items};
}

static qt_value to_json(const qt_call *c) {
    if (keyword(c, "indent").kind > QT_INTEGER)
        return qt_fail(c->budget, "an indent other than a number is not supported");
    qt_value pair = keyword(c, "separators");
    if (pair.kind > QT_NONE && (pair.kind != QT_LIST || pair.count != 2 || pair.items[0].kind != QT_TEXT ||
                                pair.items[1].kind != QT_TEXT))
        return qt_fail(c->budget, "separators must be two strings");
    return qt_to_json(c->budget, c->subject,
                      (qt_json_style){keyword(c, "indent"), pair, qt_is_true(keyword(c, "sort_keys")),
                                      qt_is_true(keyword(c, "ensure_ascii"))});
}

/* Only with plain {} for its fields. */
static qt_value format(const qt_call *c) {
    qt_budget *b = c->budget;
    qt_value parts = qt_split(b, c->subject, qt_text(b, "{}"), -1);
    qt_builder out = {b, .value.kind = QT_TEXT};
    for (size_t i = 0; i < parts.count && !b->failed; i++) {
        if (i > c->given.count || qt_find(b, parts.items[i], qt_text(b, "{"), 0) != SIZE_MAX ||
            qt_find(b, parts.items[i], qt_text(b, "}"), 0) != SIZE_MAX)
            return qt_fail(b, "'format' is not supported but with an argument for each {}");
        if (i) qt_append_all(&out, qt_to_text(b, given(c, i - 1)));
        qt_append_all(&out, parts.items[i]);
    }
    return out.value;
}

/* Numbers */

static qt_value to_number(const qt_call *c) {
    qt_budget *b = c->budget;
    bool is_whole = qt_is(c->name, "int");
    qt_value v = c->subject.kind == QT_TEXT ? qt_parse_real(b, c->subject) : c->subject,
             fallback = argument(c, 0, "default");
    if (c->subject.kind == QT_UNDEFINED) return qt_fail(b, "an undefined value is no number");
    if (!qt_is_numeric(v)) return fallback.kind ? fallback : is_whole ? qt_integer(0) : qt_real(b, 0);
    if (!is_whole) return qt_real(b, qt_to_double(v));
    if (qt_is_number(v)) return qt_integer(v.number);
    return fabs(v.real) < 0x1p53 ? qt_integer((int64_t)v.real) : qt_fail(b, "a number is too large");
}

/* Collections */

static qt_value length(const qt_call *c) {
    qt_value v = c->subject;
    return qt_integer((int64_t)(v.kind == QT_TEXT ? v : qt_to_list(c->budget, v)).count);
}

static qt_value first_or_last(const qt_call *c) {
    return qt_look_up(c->budget, c->subject, qt_integer(qt_is(c->name, "first") ? 0 : -1));
}

static qt_value reverse(const qt_call *c) {
    const qt_value backwards[] = {{.kind = QT_NONE}, {.kind = QT_NONE}, qt_integer(-1)};
    return qt_take_slice(c->budget, c->subject, (qt_value){QT_LIST, QF_COUNT(backwards), .items = backwards});
}

static qt_value join(const qt_call *c) {
    return qt_join(c->budget, c->subject, qt_to_text(c->budget, given(c, 0)));
}

static qt_value by_default(const qt_call *c) {
    bool is_missing = qt_is_true(given(c, 1)) ? !qt_is_true(c->subject) : c->subject.kind == QT_UNDEFINED;
    return !is_missing ? c->subject : c->given.count ? given(c, 0) : (qt_value){.kind = QT_TEXT};
}

static qt_value get(const qt_call *c) {
    qt_value found = qt_look_up(c->budget, c->subject, given(c, 0));
    return found.kind != QT_UNDEFINED ? found
           : c->given.count > 1       ? given(c, 1)
                                      : (qt_value){.kind = QT_NONE};
}

static qt_value members(const qt_call *c) {
    qt_builder list = {c->budget, .value.kind = QT_LIST};
    bool gives_pairs = !qt_is(c->name, "keys") && !qt_is(c->name, "values");
    for (size_t i = 0; i < c->subject.count && !c->budget->failed; i += 2) {
        const qt_value *pair = c->subject.items + i;
        qt_append(&list, gives_pairs ? (qt_value){QT_LIST, 2, .items = pair, .is_tuple = true}
                                     : pair[qt_is(c->name, "values")]);
    }
    return list.value;
}

static qt_value find_attribute(qt_budget *b, qt_value item, qt_value name) {
    for (size_t i = 0; name.kind == QT_TEXT && i < name.count && qt_spend(b, 1); i++)
        if (qt_code(name.chars[i]) == '.')
            return qt_fail(b, "the path '%s' is not supported as an attribute", qt_quote(name).text);
    return qt_look_up(b, item, name);
}

static qt_value attributes(qt_budget *b, qt_value list, qt_value name) {
    qt_builder found = {b, .value.kind = QT_LIST};
    for (size_t i = 0; i < list.count && qt_spend(b, 1); i++)
        qt_append(&found, find_attribute(b, list.items[i], name));
    return found.value;
}

static qt_value sort_mapping(const qt_call *c) {
    qt_value pairs = members(c),
             keys = attributes(c->budget, pairs, qt_integer(qt_is(argument(c, 1, "by"), "value")));
    return qt_sort(c->budget, pairs, keys, !qt_is_true(argument(c, 0, "case_sensitive")),
                   qt_is_true(argument(c, 2, "reverse")));
}

static qt_value sort(const qt_call *c) {
    qt_value name = argument(c, 2, "attribute");
    return qt_sort(c->budget, c->subject,
                   name.kind > QT_NONE ? attributes(c->budget, c->subject, name) : c->subject,
                   !qt_is_true(argument(c, 1, "case_sensitive")), qt_is_true(argument(c, 0, "reverse")));
}

static qt_value extreme(const qt_call *c) {
    return qt_look_up(c->budget, qt_sort(c->budget, c->subject, c->subject, true, qt_is(c->name, "max")),
                      qt_integer(0));
}

static qt_value select_items(const qt_call *c) {
    size_t by_attribute = qt_is(c->name, "selectattr") || qt_is(c->name, "rejectattr");
    bool wanted = qt_is(c->name, "select") || qt_is(c->name, "selectattr");
    qt_value test = given(c, by_attribute);
    qt_builder kept = {c->budget, .value.kind = QT_LIST};
    for (size_t i = 0; i < c->subject.count && qt_spend(c->budget, 1); i++) {
        qt_value item = c->subject.items[i],
                 tested = by_attribute ? find_attribute(c->budget, item, given(c, 0)) : item;
        if ((test.kind ? qt_test(c->budget, test, tested, given(c, by_attribute + 1)) : qt_is_true(tested)) ==
            wanted)
            qt_append(&kept, item);
    }
    kept.value.is_lazy = true;
    return kept.value;
}

static qt_value map(const qt_call *c) {
    qt_value attribute = keyword(c, "attribute");
    qt_call each = {c->budget, given(c, 0), .given = qt_slice(c->given, 1, c->given.count)};
    qt_builder results = {c->budget, .value.kind = QT_LIST};
    qt_descend(c->budget);
    for (size_t i = 0; i < c->subject.count && qt_spend(c->budget, 1); i++) {
        each.subject = c->subject.items[i];
        qt_append(&results, attribute.kind ? find_attribute(c->budget, each.subject, attribute)
                                           : qt_call_builtin(QT_AS_FILTER, &each));
    }
    c->budget->depth--;
    results.value.is_lazy = true;
    return results.value;
}

/* Functions */

static qt_value raise_exception(const qt_call *c) {
    return qt_fail(c->budget, "it refuses this conversation: %s", qt_quote(given(c, 0)).text);
}

static qt_value make_namespace(const qt_call *c) {
    qt_value *map = qt_alloc(c->budget, 1, sizeof *map);
    if (!map) return QT_NOTHING;
    *map = c->keywords;
    return (qt_value){QT_NAMESPACE, .map = map};
}

static qt_value range(const qt_call *c) {
    bool has_start = c->given.count > 1;
    int64_t at = has_start ? integer_at(c, 0, 0) : 0, stop = integer_at(c, has_start, 0),
            step = integer_at(c, 2, 1);
    qt_builder list = {c->budget, .value.kind = QT_LIST};
    while ((step < 0 ? at > stop : at < stop) && !c->budget->failed) {
        if (list.value.count == MOST_IN_RANGE)
            return qt_fail(c->budget, "a range is longer than the limit of %d", MOST_IN_RANGE);
        qt_append(&list, qt_integer(at));
        if (__builtin_add_overflow(at, step, &at)) break;
    }
    return list.value;
}

static qt_value format_now(const qt_call *c) {
    char text[256];
    struct tm local;
    qt_excerpt format = qt_quote(text_at(c, 0));
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    size_t size = strftime(text, sizeof text, format.text, localtime_r(&(time_t){time(NULL)}, &local));
#pragma GCC diagnostic pop
    return qt_decode(c->budget, (qr_span){text, size}, 0);
}

enum { FILTER = 1 << QT_AS_FILTER, METHOD = 1 << QT_AS_METHOD, FUNCTION = 1 << QT_AS_FUNCTION };

static const struct {
    const char *name;
    unsigned uses;
    qt_kind subject; /* a filter turns others into a text or a list; QT_UNDEFINED takes any */
    size_t most_given;
    qt_value (*run)(const qt_call *call);
    const char *keywords[4]; /* "*" takes any */
} builtins[] = {
    {"trim", FILTER, QT_TEXT, 1, .run = strip},
    {"strip", METHOD, QT_TEXT, 1, .run = strip},
    {"lstrip", METHOD, QT_TEXT, 1, .run = strip},
    {"rstrip", METHOD, QT_TEXT, 1, .run = strip},
    {"split", METHOD, QT_TEXT, 2, .run = split},
    {"replace", FILTER | METHOD, QT_TEXT, 3, .run = replace},
    {"startswith", METHOD, QT_TEXT, 1, .run = has_end},
    {"endswith", METHOD, QT_TEXT, 1, .run = has_end},
    {"lower", FILTER | METHOD, QT_TEXT, 0, .run = change_case},
    {"upper", FILTER | METHOD, QT_TEXT, 0, .run = change_case},
    {"capitalize", FILTER | METHOD, QT_TEXT, 0, .run = change_case},
    {"string", FILTER, QT_TEXT, 0, .run = unchanged},
    {"safe", FILTER, QT_TEXT, 0, .run = unchanged},
    {"tojson", FILTER, QT_UNDEFINED, 0, to_json, {"indent", "ensure_ascii", "separators", "sort_keys"}},
    {"format", METHOD, QT_TEXT, SIZE_MAX, .run = format},
    {"int", FILTER, QT_UNDEFINED, 1, to_number, {"default"}},
    {"float", FILTER, QT_UNDEFINED, 1, to_number, {"default"}},
    {"dictsort", FILTER, QT_MAP, 3, sort_mapping, {"case_sensitive", "by", "reverse"}},
    {"sort", FILTER, QT_LIST, 3, sort, {"reverse", "case_sensitive", "attribute"}},
    {"min", FILTER, QT_LIST, 0, .run = extreme},
    {"max", FILTER, QT_LIST, 0, .run = extreme},
    {"length", FILTER, QT_UNDEFINED, 0, .run = length},
    {"count", FILTER, QT_UNDEFINED, 0, .run = length},
    {"default", FILTER, QT_UNDEFINED, 2, .run = by_default},
    {"reverse", FILTER, QT_UNDEFINED, 0, .run = reverse},
    {"list", FILTER, QT_LIST, 0, .run = make_list},
    {"first", FILTER, QT_LIST, 0, .run = first_or_last},
    {"last", FILTER, QT_LIST, 0, .run = first_or_last},
    {"join", FILTER, QT_LIST, 1, .run = join},
    {"select", FILTER, QT_LIST, 2, .run = select_items},
    {"reject", FILTER, QT_LIST, 2, .run = select_items},
    {"selectattr", FILTER, QT_LIST, 3, .run = select_items},
    {"rejectattr", FILTER, QT_LIST, 3, .run = select_items},
    {"map", FILTER, QT_LIST, 3, map, {"attribute"}},
    {"get", METHOD, QT_MAP, 2, .run = get},
    {"items", FILTER | METHOD, QT_MAP, 0, .run = members},
    {"keys", METHOD, QT_MAP, 0, .run = members},
    {"values", METHOD, QT_MAP, 0, .run = members},
    {"raise_exception", FUNCTION, QT_UNDEFINED, 1, .run = raise_exception},
    {"namespace", FUNCTION, QT_UNDEFINED, 0, make_namespace, {"*"}},
    {"range", FUNCTION, QT_UNDEFINED, 3, .run = range},
    {"strftime_now", FUNCTION, QT_UNDEFINED, 1, .run = format_now},
};

static size_t find_builtin(qt_use use, qt_value name) {
    size_t i = 0;
    while (i < QF_COUNT(builtins) && !((builtins[i].uses >> use & 1) && qt_is(name, builtins[i].name))) i++;
    return i;
}

bool qt_is_function(qt_value name) {
    return find_builtin(QT_AS_FUNCTION, name) < QF_COUNT(builtins);
}

bool qt_is_method(qt_value owner, qt_value name) {
    size_t i = find_builtin(QT_AS_METHOD, name);
    return i < QF_COUNT(builtins) && builtins[i].subject == owner.kind;
}

static bool takes_arguments(size_t index, const qt_call *c) {
    const char *const *names = builtins[index].keywords;
    size_t known = 0;
    for (size_t i = 0; i < QF_COUNT(builtins->keywords) && names[i]; i++)
        known += keyword(c, names[i]).kind != QT_UNDEFINED;
    return c->given.count <= builtins[index].most_given &&
           (2 * known == c->keywords.count || (names[0] && names[0][0] == '*'));
}

qt_value qt_call_builtin(qt_use use, const qt_call *call) {
    static const char *const uses[] = {"filter", "method", "function"};
    qt_call c = *call;
    size_t i = find_builtin(use, c.name);
    if (i == QF_COUNT(builtins))
        return qt_fail(c.budget, "the %s '%s' is not supported", uses[use], qt_quote(c.name).text);
    qt_kind wanted = builtins[i].subject;
    if (use == QT_AS_FILTER && wanted == QT_TEXT) c.subject = qt_to_text(c.budget, c.subject);
    bool takes_none = builtins[i].run == select_items || builtins[i].run == map; /* as Jinja's happen to */
    if (takes_none && c.subject.kind == QT_NONE) c.subject = QT_NOTHING;
    if (use == QT_AS_FILTER && wanted == QT_LIST) c.subject = qt_to_list(c.budget, c.subject);
    if (wanted && c.subject.kind != wanted)
        return qt_fail(c.budget, "the %s '%s' is not supported for %s", uses[use], builtins[i].name,
                       qt_kind_name(c.subject));
    if (!takes_arguments(i, &c))
        return qt_fail(c.budget, "the %s '%s' is not supported with these arguments", uses[use],
                       builtins[i].name);
    return qt_spend(c.budget, 1 + i / 4) ? builtins[i].run(&c) : QT_NOTHING;
}
