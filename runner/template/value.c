#include "runner/template/value.h"

#include "pack/vectorize.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 64 << 10, CHARACTERS_A_STEP = 16 };

typedef struct qt_chunk {
    struct qt_chunk *next;
    size_t used, size;
    _Alignas(8) uint8_t bytes[];
} chunk;

qt_value qt_fail(qt_budget *b, const char *format, ...) {
    if (b->failed) return QT_NOTHING;
    b->failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(b->err->text, sizeof b->err->text, format, arguments);
    va_end(arguments);
    qf_add_context(b->err, "chat template, line %zu", b->line);
    return QT_NOTHING;
}

void qt_budget_release(qt_budget *b) {
    for (chunk *next; b->chunks; b->chunks = next) {
        next = b->chunks->next;
        free(b->chunks);
    }
}

/* A large span gets a chunk of its own, behind the one in use. */
static chunk *add_chunk(qt_budget *b, size_t needed) {
    bool is_own = needed > CHUNK_BYTES / 8;
    size_t size = is_own ? needed : CHUNK_BYTES;
    chunk *added = calloc(1, sizeof *added + size),
          **link = is_own && b->chunks ? &b->chunks->next : &b->chunks;
    if (!added) return NULL;
    *added = (chunk){*link, 0, size};
    return *link = added;
}

void *qt_alloc(qt_budget *b, size_t count, size_t size) {
    if (count > (QR_MAX_TEMPLATE_MEMORY - b->bytes) / size)
        qt_fail(b, "it needs more memory than the limit of %d MiB", QR_MAX_TEMPLATE_MEMORY >> 20);
    if (b->failed) return NULL;
    size_t needed = qf_round_up(count * size, 8);
    chunk *c = b->chunks && b->chunks->size - b->chunks->used >= needed ? b->chunks : add_chunk(b, needed);
    if (!c) {
        qt_fail(b, "out of memory");
        return NULL;
    }
    b->bytes += needed;
    c->used += needed;
    return c->bytes + c->used - needed;
}

bool qt_spend(qt_budget *b, size_t steps) {
    b->steps += steps;
    if (b->steps > QR_MAX_TEMPLATE_STEPS)
        qt_fail(b, "it takes more steps than the limit of %d", QR_MAX_TEMPLATE_STEPS);
    return !b->failed;
}

bool qt_descend(qt_budget *b) {
    if (++b->depth > QR_MAX_TEMPLATE_DEPTH)
        qt_fail(b, "it nests deeper than the limit of %d", QR_MAX_TEMPLATE_DEPTH);
    return qt_spend(b, 1);
}

qt_value qt_real(qt_budget *b, double value) {
    return isfinite(value) ? (qt_value){QT_REAL, .real = value}
                           : qt_fail(b, "a division by zero, or a number that is too large");
}

const char *qt_kind_name(qt_value v) {
    static const char *const names[] = {"an undefined value", "none",     "a boolean", "an integer",
                                        "a fraction",         "a string", "a list",    "a mapping",
                                        "a namespace",        "a macro"};
    return names[v.kind];
}

bool qt_is_true(qt_value v) {
    if (v.is_lazy) return true;
    if (v.kind == QT_REAL) return v.real != 0;
    return qt_is_number(v) ? v.number != 0 : v.count > 0 || v.kind >= QT_NAMESPACE;
}

static bool equal_texts(qt_budget *b, qt_value x, qt_value y) {
    size_t same = 0;
    while (same < x.count && !((x.chars[same] ^ y.chars[same]) & ~QT_TYPED)) same++;
    return qt_spend(b, same / CHARACTERS_A_STEP) && same == x.count;
}

static bool equal_items(qt_budget *b, qt_value x, qt_value y) {
    bool same = qt_descend(b), is_map = x.kind == QT_MAP;
    for (size_t i = is_map; same && i < x.count; i += 1 + is_map)
        same = qt_equal(b, x.items[i], is_map ? qt_look_up(b, y, x.items[i - 1]) : y.items[i]);
    b->depth--;
    return same;
}

bool qt_equal(qt_budget *b, qt_value x, qt_value y) {
    if (!qt_spend(b, 1)) return false;
    if (qt_is_number(x) && qt_is_number(y)) return x.number == y.number;
    if (qt_is_numeric(x) && qt_is_numeric(y)) return qt_to_double(x) == qt_to_double(y);
    if (x.kind != y.kind || x.count != y.count) return false;
    if (x.kind == QT_TEXT) return equal_texts(b, x, y);
    if (x.kind == QT_LIST || x.kind == QT_MAP) return equal_items(b, x, y);
    return x.map == y.map;
}

qt_value qt_slice(qt_value v, size_t first, size_t end) {
    if (first >= end) return (qt_value){.kind = v.kind};
    v.count = end - first;
    if (v.kind == QT_TEXT)
        v.chars += first;
    else
        v.items += first;
    return v;
}

void qt_append_all(qt_builder *to, qt_value more) {
    qt_value *v = &to->value;
    size_t size = v->kind == QT_TEXT ? sizeof(qt_char) : sizeof(qt_value), count = v->count + more.count;
    if (!more.count || to->budget->failed) return;
    if (count > to->capacity) {
        to->capacity = qf_max(count, 2 * to->capacity);
        void *grown = qt_alloc(to->budget, to->capacity, size);
        if (!grown) return;
        if (v->count) memcpy(grown, v->items, v->count * size);
        v->items = grown;
    }
    memcpy((uint8_t *)v->items + v->count * size, more.items, more.count * size);
    v->count = count;
}

void qt_append(qt_builder *list, qt_value item) {
    qt_append_all(list, (qt_value){QT_LIST, 1, .items = &item});
}

qt_value qt_to_list(qt_budget *b, qt_value v) {
    if (v.kind == QT_LIST) return v;
    if (v.kind != QT_UNDEFINED && v.kind != QT_TEXT && v.kind != QT_MAP)
        return qt_fail(b, "%s can't be looped over", qt_kind_name(v));
    qt_builder list = {b, .value.kind = QT_LIST};
    for (size_t i = 0; i < v.count && !b->failed; i += v.kind == QT_MAP ? 2 : 1)
        qt_append(&list, v.kind == QT_MAP ? v.items[i] : qt_slice(v, i, i + 1));
    return list.value;
}

/* The map's count if it has no such key. */
static size_t find_key(qt_budget *b, qt_value map, qt_value key) {
    size_t at = 0;
    while (at < map.count && !qt_equal(b, map.items[at], key)) at += 2;
    return at;
}

qt_value qt_look_up(qt_budget *b, qt_value container, qt_value key) {
    if (container.kind == QT_NAMESPACE) container = *container.map;
    if (container.kind == QT_MAP) {
        size_t at = find_key(b, container, key);
        return at < container.count ? container.items[at + 1] : QT_NOTHING;
    }
    if (!qt_is_number(key)) return QT_NOTHING;
    size_t at = (size_t)key.number + (key.number < 0 ? container.count : 0);
    if (at >= container.count) return QT_NOTHING;
    return container.kind == QT_TEXT ? qt_slice(container, at, at + 1) : container.items[at];
}

qt_value qt_with(qt_budget *b, qt_value map, qt_value key, qt_value value) {
    size_t at = find_key(b, map, key), count = qf_max(map.count, at + 2);
    qt_value *items = qt_alloc(b, count, sizeof *items);
    if (!items) return map;
    if (map.count) memcpy(items, map.items, map.count * sizeof *items);
    items[at] = key;
    items[at + 1] = value;
    return (qt_value){QT_MAP, count, .items = items};
}
