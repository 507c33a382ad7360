#include "runner/template/interpreter.h"

#include "runner/template/spelling.h"

#include <string.h>

typedef enum { GO_ON, NEXT_ROUND, LEAVE_LOOP } flow;

static flow execute_body(qt_scope *s, const qt_node *body, qt_builder *out);

static qt_scope inner_scope(const qt_scope *outer) {
    return (qt_scope){outer->budget, outer, .names.kind = QT_MAP};
}

static void assign(qt_scope *s, const qt_node *target, qt_value value) {
    qt_budget *b = s->budget;
    if (target->type == QT_ATTRIBUTE) {
        qt_value owner = qt_evaluate(s, target->part[0]);
        if (owner.kind == QT_NAMESPACE)
            *owner.map = qt_with(b, *owner.map, target->value, value);
        else
            qt_fail(b, "only a namespace's attributes can be set");
        return;
    }
    qt_value values = target->next ? qt_to_list(b, value) : (qt_value){QT_LIST, 1, .items = &value};
    size_t count = 0;
    for (; target && count < values.count; target = target->next)
        s->names = qt_with(b, s->names, target->value, values.items[count++]);
    if (target || count < values.count) qt_fail(b, "there must be as many names as values");
}

static qt_value items_of(const qt_scope *s, const qt_node *loop) {
    qt_value all = qt_to_list(s->budget, qt_evaluate(s, loop->part[1]));
    if (!loop->part[4]) return all;
    qt_builder kept = {s->budget, .value.kind = QT_LIST};
    for (size_t i = 0; i < all.count && !s->budget->failed; i++) {
        qt_scope trial = inner_scope(s);
        assign(&trial, loop->part[0], all.items[i]);
        if (qt_is_true(qt_evaluate(&trial, loop->part[4]))) qt_append(&kept, all.items[i]);
    }
    return kept.value;
}

static flow execute_loop(const qt_scope *s, const qt_node *loop, qt_builder *out) {
    qt_value items = items_of(s, loop);
    for (size_t i = 0; i < items.count && qt_spend(s->budget, 1); i++) {
        qt_scope round = {s->budget, s, {.kind = QT_MAP}, i, items.count, items.items};
        assign(&round, loop->part[0], items.items[i]);
        if (execute_body(&round, loop->part[2], out) == LEAVE_LOOP) break;
    }
    qt_scope otherwise = inner_scope(s);
    return items.count ? GO_ON : execute_body(&otherwise, loop->part[3], out);
}

static void print(const qt_scope *s, const qt_node *expression, qt_builder *out) {
    qt_value text = qt_to_text(s->budget, qt_evaluate(s, expression));
    if (out->value.count + text.count > QR_MAX_RENDERED)
        qt_fail(s->budget, "it prints more characters than the limit of %d", QR_MAX_RENDERED);
    qt_append_all(out, text);
}

static flow execute(qt_scope *s, const qt_node *node, qt_builder *out) {
    switch (node->type) {
    case QT_IF: return execute_body(s, node->part[qt_is_true(qt_evaluate(s, node->part[0])) ? 1 : 2], out);
    case QT_FOR: return execute_loop(s, node, out);
    case QT_BREAK: return LEAVE_LOOP;
    case QT_CONTINUE: return NEXT_ROUND;
    case QT_SET: assign(s, node->part[0], qt_evaluate(s, node->part[1])); break;
    case QT_DEFINE:
        if (s->outer) qt_fail(s->budget, "a macro inside a macro or a loop is not supported");
        s->names = qt_with(s->budget, s->names, node->value, (qt_value){QT_MACRO, .macro = node});
        break;
    default: print(s, node->part[0], out);
    }
    return GO_ON;
}

static flow execute_body(qt_scope *s, const qt_node *body, qt_builder *out) {
    flow next = GO_ON;
    for (qt_descend(s->budget); body && next == GO_ON && qt_spend(s->budget, 1); body = body->next)
        next = execute(s, body, out);
    s->budget->depth--;
    return next;
}

static qt_value collect(qt_scope *s, const qt_node *body) {
    qt_builder out = {s->budget, .value.kind = QT_TEXT};
    if (execute_body(s, body, &out) != GO_ON) qt_fail(s->budget, "break and continue belong in a loop");
    return out.value;
}

qt_value qt_capture(const qt_scope *s, const qt_node *body) {
    qt_scope own = inner_scope(s);
    return collect(&own, body);
}

/* In and out */

static qt_value import(qt_budget *b, json_t *json, qt_char mark);

/* A role is one of a few words, and some templates make a special token of it. */
static qt_value import_members(qt_budget *b, json_t *json, qt_char mark) {
    qt_builder all = {b, .value.kind = json_is_array(json) ? QT_LIST : QT_MAP};
    for (size_t i = 0; i < json_array_size(json) && !b->failed; i++)
        qt_append(&all, import(b, json_array_get(json, i), mark));
    for (void *at = json_object_iter(json); at && !b->failed; at = json_object_iter_next(json, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        bool is_role =
            strcmp(key, "role") == 0 && json_is_string(value) &&
            strspn(json_string_value(value), "abcdefghijklmnopqrstuvwxyz_") == json_string_length(value);
        qt_append(&all, qt_decode(b, (qr_span){key, strlen(key)}, mark));
        qt_append(&all, import(b, value, is_role ? 0 : strcmp(key, "messages") == 0 ? QT_TYPED : mark));
    }
    return all.value;
}

static qt_value import(qt_budget *b, json_t *json, qt_char mark) {
    if (json_is_string(json))
        return qt_decode(b, (qr_span){json_string_value(json), json_string_length(json)}, mark);
    if (json_is_integer(json)) return qt_integer(json_integer_value(json));
    if (json_is_boolean(json)) return qt_boolean(json_is_true(json));
    if (json_is_real(json)) return qt_real(b, json_real_value(json));
    if (json_is_null(json)) return (qt_value){.kind = QT_NONE};
    qt_value value = qt_descend(b) ? import_members(b, json, mark) : QT_NOTHING;
    b->depth--;
    return value;
}

static bool export(qt_value text, qr_rendered *rendered, qf_error *err) {
    for (size_t i = 0; i < text.count; i++) {
        const char *marks = text.chars[i] & QT_TYPED ? "\1\1\1\1" : "\0\0\0\0";
        if (!qr_bytes_append_character(&rendered->text, (int32_t)qt_code(text.chars[i]), err) ||
            !qr_bytes_append(&rendered->is_typed,
                             (qr_span){marks, rendered->text.size - rendered->is_typed.size}, err))
            return false;
    }
    return true;
}

bool qr_template_render(const qr_template *template, const json_t *variables, qr_rendered *rendered,
                        qf_error *err) {
    qt_budget budget = {.line = 1, .err = err};
    qt_scope top = {&budget, .names = import(&budget, (json_t *)variables, 0)};
    qt_value text = budget.failed ? QT_NOTHING : collect(&top, template->body);
    bool ok = !budget.failed && export(text, rendered, err);
    qt_budget_release(&budget);
    return ok;
}
