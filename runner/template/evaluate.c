#include "runner/template/builtins.h"
#include "runner/template/interpreter.h"
#include "runner/template/operators.h"

#include "runner/template/spelling.h"

static qt_value describe_round(const qt_scope *s) {
    int64_t index = (int64_t)s->round, count = (int64_t)s->rounds;
    const struct {
        const char *name;
        qt_value value;
    } facts[] = {
        {"index0", qt_integer(index)},
        {"index", qt_integer(index + 1)},
        {"depth0", qt_integer(0)},
        {"depth", qt_integer(1)},
        {"first", qt_boolean(index == 0)},
        {"last", qt_boolean(index + 1 == count)},
        {"length", qt_integer(count)},
        {"revindex", qt_integer(count - index)},
        {"revindex0", qt_integer(count - index - 1)},
        {"previtem", index > 0 ? s->items[index - 1] : QT_NOTHING},
        {"nextitem", index + 1 < count ? s->items[index + 1] : QT_NOTHING},
    };
    size_t size = 2 * QF_COUNT(facts);
    qt_builder map = {s->budget, {QT_MAP, .items = qt_alloc(s->budget, size, sizeof(qt_value))}, size};
    for (size_t i = 0; i < QF_COUNT(facts); i++) {
        qt_append(&map, qt_text(s->budget, facts[i].name));
        qt_append(&map, facts[i].value);
    }
    return map.value;
}

/* A built-in function is a macro without a body. */
static qt_value find_name(const qt_scope *s, qt_value name) {
    for (; s; s = s->outer) {
        for (size_t i = 0; i < s->names.count; i += 2)
            if (qt_equal(s->budget, s->names.items[i], name)) return s->names.items[i + 1];
        if (s->rounds && qt_is(name, "loop")) return describe_round(s);
    }
    return qt_is_function(name) ? (qt_value){.kind = QT_MACRO} : QT_NOTHING;
}

static qt_value evaluate_list(const qt_scope *s, const qt_node *node) {
    qt_builder list = {s->budget, .value = {QT_LIST, .is_tuple = qt_is_true(node->value)}};
    for (const qt_node *item = node->part[0]; item; item = item->next) qt_append(&list, qt_evaluate(s, item));
    return list.value;
}

static qt_value evaluate_map(const qt_scope *s, const qt_node *key) {
    qt_value map = {.kind = QT_MAP};
    for (; key; key = key->next->next)
        map = qt_with(s->budget, map, qt_evaluate(s, key), qt_evaluate(s, key->next));
    return map;
}

static qt_value evaluate_member(const qt_scope *s, const qt_node *node) {
    qt_value owner = qt_evaluate(s, node->part[0]),
             key = node->type == QT_ITEM ? qt_evaluate(s, node->part[1]) : node->value;
    if (node->type == QT_ATTRIBUTE && qt_is_method(owner, key))
        return qt_fail(s->budget, "the method '%s' is not supported as a value", qt_quote(key).text);
    if (owner.kind != QT_UNDEFINED) return qt_look_up(s->budget, owner, key);
    return qt_fail(s->budget, "'%s' is asked of an undefined value",
                   qt_quote(qt_to_text(s->budget, key)).text);
}

static qt_call prepare_call(const qt_scope *s, qt_value name, const qt_node *subject,
                            const qt_node *argument) {
    qt_call call = {s->budget, name, subject ? qt_evaluate(s, subject) : QT_NOTHING, .keywords.kind = QT_MAP};
    qt_builder given = {s->budget, .value.kind = QT_LIST};
    for (; argument; argument = argument->next) {
        if (argument->type == QT_KEYWORD)
            call.keywords =
                qt_with(s->budget, call.keywords, argument->value, qt_evaluate(s, argument->part[0]));
        else
            qt_append(&given, qt_evaluate(s, argument));
    }
    call.given = given.value;
    return call;
}

/* A macro sees its arguments and the template's own names, but not its caller's. */
static qt_value call_macro(const qt_scope *s, const qt_node *macro, const qt_call *call) {
    while (s->outer) s = s->outer;
    qt_scope own = {s->budget, s, .names.kind = QT_MAP};
    size_t index = 0, named = 0;
    for (const qt_node *parameter = macro->part[0]; parameter; parameter = parameter->next, index++) {
        qt_value value = index < call->given.count ? call->given.items[index]
                                                   : qt_look_up(s->budget, call->keywords, parameter->value);
        bool is_given = index < call->given.count ||
                        qt_test(s->budget, qt_text(s->budget, "in"), parameter->value, call->keywords);
        named += is_given && index >= call->given.count;
        if (!is_given && parameter->type == QT_KEYWORD) value = qt_evaluate(&own, parameter->part[0]);
        own.names = qt_with(s->budget, own.names, parameter->value, value);
    }
    if (call->given.count > index || 2 * named != call->keywords.count)
        return qt_fail(s->budget, "the macro '%s' doesn't take these arguments", qt_quote(macro->value).text);
    return qt_evaluate(&own, macro->part[1]);
}

static qt_value evaluate_call(const qt_scope *s, const qt_node *node) {
    const qt_node *callee = node->part[0];
    bool is_method = callee->type == QT_ATTRIBUTE;
    qt_call call = prepare_call(s, callee->value, is_method ? callee->part[0] : NULL, node->part[1]);
    qt_value found = is_method ? QT_NOTHING : qt_evaluate(s, callee);
    if (found.kind == QT_MACRO && found.macro) return call_macro(s, found.macro, &call);
    return qt_call_builtin(is_method ? QT_AS_METHOD : QT_AS_FUNCTION, &call);
}

static qt_value evaluate_filter(const qt_scope *s, const qt_node *node) {
    qt_call call = prepare_call(s, node->value, node->part[0], node->part[1]);
    if (node->type == QT_FILTER) return qt_call_builtin(QT_AS_FILTER, &call);
    return qt_boolean(
        qt_test(s->budget, call.name, call.subject, qt_look_up(s->budget, call.given, qt_integer(0))));
}

static qt_value evaluate_operator(const qt_scope *s, const qt_node *node) {
    qt_value left = qt_evaluate(s, node->part[0]);
    if (qt_is(node->value, "and") || qt_is(node->value, "or"))
        return qt_is_true(left) == qt_is(node->value, "or") ? left : qt_evaluate(s, node->part[1]);
    return qt_operate(s->budget, node->value, left, qt_evaluate(s, node->part[1]));
}

static qt_value evaluate(const qt_scope *s, const qt_node *node) {
    qt_node *const *part = node->part;
    switch (node->type) {
    case QT_NAME: return find_name(s, node->value);
    case QT_MAKE_LIST: return evaluate_list(s, node);
    case QT_MAKE_MAP: return evaluate_map(s, part[0]);
    case QT_ATTRIBUTE:
    case QT_ITEM: return evaluate_member(s, node);
    case QT_SLICE: return qt_take_slice(s->budget, qt_evaluate(s, part[0]), qt_evaluate(s, part[1]));
    case QT_CALL: return evaluate_call(s, node);
    case QT_FILTER:
    case QT_TEST: return evaluate_filter(s, node);
    case QT_OPERATOR: return evaluate_operator(s, node);
    case QT_NOT: return qt_boolean(!qt_is_true(qt_evaluate(s, part[0])));
    case QT_CONDITIONAL: return qt_evaluate(s, part[qt_is_true(qt_evaluate(s, part[0])) ? 1 : 2]);
    case QT_CAPTURE: return qt_capture(s, part[0]);
    default: return node->value;
    }
}

qt_value qt_evaluate(const qt_scope *s, const qt_node *node) {
    qt_budget *b = s->budget;
    if (!b->failed) b->line = node->line;
    qt_value value = qt_descend(b) ? evaluate(s, node) : QT_NOTHING;
    b->depth--;
    return b->failed ? QT_NOTHING : value;
}
