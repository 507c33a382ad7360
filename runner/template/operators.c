#include "runner/template/operators.h"

#include "runner/template/spelling.h"

static bool is_sequence(qt_value v) {
    return v.kind == QT_TEXT || v.kind == QT_LIST;
}

static qt_value refuse(qt_budget *b, qt_value spelling, qt_value x, qt_value y) {
    return qt_fail(b, "'%s' is not supported between %s and %s", qt_quote(spelling).text, qt_kind_name(x),
                   qt_kind_name(y));
}

static bool contains(qt_budget *b, qt_value container, qt_value item) {
    if (container.kind == QT_TEXT && item.kind != QT_TEXT)
        qt_fail(b, "%s can't be in a string", qt_kind_name(item));
    if (container.kind == QT_TEXT) return !b->failed && qt_find(b, container, item, 0) != SIZE_MAX;
    qt_value list = qt_to_list(b, container);
    for (size_t i = 0; i < list.count && !b->failed; i++)
        if (qt_equal(b, list.items[i], item)) return true;
    return false;
}

static qt_value concatenate(qt_budget *b, qt_value x, qt_value y) {
    size_t count = x.count + y.count;
    qt_builder sum = {
        b,
        {x.kind, .items = qt_alloc(b, count, x.kind == QT_TEXT ? sizeof(qt_char) : sizeof(qt_value))},
        count};
    qt_append_all(&sum, x);
    qt_append_all(&sum, y);
    return sum.value;
}

static qt_value repeat(qt_budget *b, qt_value sequence, int64_t times) {
    qt_builder all = {b, .value.kind = sequence.kind};
    for (int64_t i = 0; i < times && qt_spend(b, 1); i++) qt_append_all(&all, sequence);
    return all.value;
}

/* Division rounds down, so a remainder has the sign of the divisor. */
static qt_value divide(qt_budget *b, int64_t x, int64_t y, bool wants_remainder) {
    if (y == 0 || (x == INT64_MIN && y == -1)) return qt_fail(b, "a division by zero, or one that overflows");
    bool was_rounded_up = x % y != 0 && (x < 0) != (y < 0);
    return qt_integer(wants_remainder ? x % y + (was_rounded_up ? y : 0) : x / y - was_rounded_up);
}

static qt_value calculate(qt_budget *b, qt_value spelling, qt_value left, qt_value right) {
    int64_t x = left.number, y = right.number, result;
    if (qt_is(spelling, "//") || qt_is(spelling, "%")) return divide(b, x, y, qt_is(spelling, "%"));
    if (!qt_is(spelling, "+") && !qt_is(spelling, "-") && !qt_is(spelling, "*"))
        return refuse(b, spelling, left, right);
    bool overflows = qt_is(spelling, "+")   ? __builtin_add_overflow(x, y, &result)
                     : qt_is(spelling, "-") ? __builtin_sub_overflow(x, y, &result)
                                            : __builtin_mul_overflow(x, y, &result);
    return overflows ? qt_fail(b, "a number is too large") : qt_integer(result);
}

static qt_value calculate_reals(qt_budget *b, qt_value spelling, qt_value left, qt_value right) {
    double x = qt_to_double(left), y = qt_to_double(right);
    if (qt_is(spelling, "+")) return qt_real(b, x + y);
    if (qt_is(spelling, "-")) return qt_real(b, x - y);
    if (qt_is(spelling, "*")) return qt_real(b, x * y);
    return qt_is(spelling, "/") ? qt_real(b, x / y) : refuse(b, spelling, left, right);
}

qt_value qt_operate(qt_budget *b, qt_value spelling, qt_value x, qt_value y) {
    if (qt_is(spelling, "==") || qt_is(spelling, "!="))
        return qt_boolean(qt_equal(b, x, y) == qt_is(spelling, "=="));
    if (qt_is(spelling, "in") || qt_is(spelling, "not"))
        return qt_boolean(contains(b, y, x) == qt_is(spelling, "in"));
    if (qt_is(spelling, "~")) return concatenate(b, qt_to_text(b, x), qt_to_text(b, y));
    if (qt_is(spelling, "<") || qt_is(spelling, ">="))
        return qt_boolean((qt_compare(b, x, y, false) < 0) == qt_is(spelling, "<"));
    if (qt_is(spelling, ">") || qt_is(spelling, "<="))
        return qt_boolean((qt_compare(b, x, y, false) > 0) == qt_is(spelling, ">"));
    if (qt_is_number(x) && qt_is_number(y) && !qt_is(spelling, "/")) return calculate(b, spelling, x, y);
    if (qt_is_numeric(x) && qt_is_numeric(y)) return calculate_reals(b, spelling, x, y);
    if (qt_is(spelling, "+") && is_sequence(x) && x.kind == y.kind) return concatenate(b, x, y);
    if (qt_is(spelling, "*") && is_sequence(x) && qt_is_number(y)) return repeat(b, x, y.number);
    return refuse(b, spelling, x, y);
}

/* Going backwards, the range is one lower: from count - 1 to before 0. */
static int64_t place_bound(qt_value bound, int64_t count, bool goes_back, bool is_start) {
    int64_t lowest = -(int64_t)goes_back, highest = count - goes_back;
    if (bound.kind == QT_NONE) return is_start == goes_back ? highest : lowest;
    int64_t at = bound.number < 0 ? bound.number + count : bound.number;
    return at < lowest ? lowest : at > highest ? highest : at;
}

qt_value qt_take_slice(qt_budget *b, qt_value sequence, qt_value bounds) {
    if (!is_sequence(sequence)) qt_fail(b, "%s can't be sliced", qt_kind_name(sequence));
    for (size_t i = 0; i < bounds.count; i++)
        if (bounds.items[i].kind != QT_NONE && !qt_is_number(bounds.items[i]))
            qt_fail(b, "a slice needs integers");
    if (b->failed) return QT_NOTHING;
    int64_t step = bounds.items[2].kind == QT_NONE ? 1 : bounds.items[2].number,
            count = (int64_t)sequence.count;
    if (step == 0 || step > INT32_MAX || step < INT32_MIN)
        return qt_fail(b, "a slice's step is zero or too large");
    int64_t at = place_bound(bounds.items[0], count, step < 0, true),
            stop = place_bound(bounds.items[1], count, step < 0, false);
    if (step == 1) return qt_slice(sequence, (size_t)at, (size_t)stop);
    qt_builder taken = {b, .value.kind = sequence.kind};
    for (; (step < 0 ? at > stop : at < stop) && qt_spend(b, 1); at += step)
        qt_append_all(&taken, qt_slice(sequence, (size_t)at, (size_t)at + 1));
    return taken.value;
}

#define ONLY(kind) (1U << (kind))
#define COLLECTIONS (ONLY(QT_UNDEFINED) | ONLY(QT_TEXT) | ONLY(QT_LIST) | ONLY(QT_MAP))

static const struct {
    const char *name;
    unsigned kinds;
} kind_tests[] = {
    {"defined", ~ONLY(QT_UNDEFINED)}, {"undefined", ONLY(QT_UNDEFINED)},
    {"none", ONLY(QT_NONE)},          {"boolean", ONLY(QT_BOOLEAN)},
    {"integer", ONLY(QT_INTEGER)},    {"number", ONLY(QT_INTEGER) | ONLY(QT_BOOLEAN) | ONLY(QT_REAL)},
    {"float", ONLY(QT_REAL)},         {"string", ONLY(QT_TEXT)},
    {"mapping", ONLY(QT_MAP)},        {"iterable", COLLECTIONS},
    {"sequence", COLLECTIONS},
};

bool qt_test(qt_budget *b, qt_value name, qt_value subject, qt_value argument) {
    for (size_t i = 0; i < QF_COUNT(kind_tests); i++)
        if (qt_is(name, kind_tests[i].name)) return kind_tests[i].kinds & ONLY(subject.kind);
    if (qt_is(name, "true") || qt_is(name, "false"))
        return subject.kind == QT_BOOLEAN && subject.number == qt_is(name, "true");
    if (qt_is(name, "equalto") || qt_is(name, "eq") || qt_is(name, "=="))
        return qt_equal(b, subject, argument);
    if (qt_is(name, "ne") || qt_is(name, "!=")) return !qt_equal(b, subject, argument);
    if (qt_is(name, "in")) return contains(b, argument, subject);
    if (qt_is(name, "sameas") && argument.kind <= QT_BOOLEAN)
        return subject.kind == argument.kind && qt_equal(b, subject, argument);
    if ((qt_is(name, "odd") || qt_is(name, "even")) && qt_is_number(subject))
        return (subject.number % 2 != 0) == qt_is(name, "odd");
    qt_fail(b, "the test '%s' is not supported for %s", qt_quote(name).text, qt_kind_name(subject));
    return false;
}
