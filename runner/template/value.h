/* A template's values, and the budget that they are made from. */
#ifndef RUNNER_TEMPLATE_VALUE_H
#define RUNNER_TEMPLATE_VALUE_H

#include "runner/template/template.h"

/* Owns all memory of a parse or a render. The first failure sticks: all that follows gives empty values. */
typedef struct {
    struct qt_chunk *chunks;
    size_t bytes, steps, depth;
    size_t line; /* that is being worked on */
    bool failed;
    qf_error *err;
} qt_budget;

void qt_budget_release(qt_budget *b);

/* Zeroed, or NULL. */
void *qt_alloc(qt_budget *b, size_t count, size_t size);

/* These return whether work may go on. Pair each qt_descend, whatever it returns, with `depth--`. */
bool qt_spend(qt_budget *b, size_t steps);
bool qt_descend(qt_budget *b);

/* A code point, plus QT_TYPED if it came from a message. */
typedef uint32_t qt_char;
#define QT_TYPED 0x80000000U

typedef enum {
    QT_UNDEFINED,
    QT_NONE,
    QT_BOOLEAN,
    QT_INTEGER,
    QT_REAL,
    QT_TEXT,
    QT_LIST,
    QT_MAP,
    QT_NAMESPACE,
    QT_MACRO
} qt_kind;

/* Only a namespace ever changes. */
typedef struct qt_value {
    qt_kind kind;
    size_t count; /* of characters or items */
    union {
        int64_t number;
        double real;
        const qt_char *chars;
        const struct qt_value *items; /* a map's keys and values take turns, and both are counted */
        struct qt_value *map;         /* of a namespace */
        const struct qt_node *macro;
    };
    bool is_tuple; /* a list that Python would print in another way */
    bool is_lazy;  /* a list that is a generator in Jinja, and so true even when empty */
} qt_value;

#define QT_NOTHING ((qt_value){0})

/* Returns QT_NOTHING. */
qt_value qt_fail(qt_budget *b, const char *format, ...) QF_PRINTF(2, 3);

static inline qt_value qt_boolean(bool value) {
    return (qt_value){QT_BOOLEAN, .number = value};
}

static inline qt_value qt_integer(int64_t value) {
    return (qt_value){QT_INTEGER, .number = value};
}

/* Whether it is a whole one, in `number`. */
static inline bool qt_is_number(qt_value v) {
    return v.kind == QT_BOOLEAN || v.kind == QT_INTEGER;
}

static inline bool qt_is_numeric(qt_value v) {
    return qt_is_number(v) || v.kind == QT_REAL;
}

static inline double qt_to_double(qt_value numeric) {
    return numeric.kind == QT_REAL ? numeric.real : (double)numeric.number;
}

/* Fails unless it is finite. */
qt_value qt_real(qt_budget *b, double value);

/* Such as "a list". */
const char *qt_kind_name(qt_value v);

bool qt_is_true(qt_value v);
bool qt_equal(qt_budget *b, qt_value x, qt_value y);

/* Items `first` to `end` - 1 of a text or a list, which share its memory. */
qt_value qt_slice(qt_value v, size_t first, size_t end);

/* A growing text, list or map. Start from {budget, kind}. */
typedef struct {
    qt_budget *budget;
    qt_value value;
    size_t capacity;
} qt_builder;

void qt_append_all(qt_builder *to, qt_value more); /* of the same kind */
void qt_append(qt_builder *list, qt_value item);

/* What a loop would visit: characters, items or keys. */
qt_value qt_to_list(qt_budget *b, qt_value v);

/* The value of a key in a map or namespace, or the item at an index, or else QT_NOTHING. */
qt_value qt_look_up(qt_budget *b, qt_value container, qt_value key);

/* A copy of the map with that key set. */
qt_value qt_with(qt_budget *b, qt_value map, qt_value key, qt_value value);

#endif
