/* utf8proc decomposes and composes, but we order the marks: its own sort is quadratic in their number. */
#include "runner/text/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { LONGEST_DECOMPOSITION = 18, CHARACTER_BITS = 21 };

typedef struct {
    int32_t *items;
    size_t count, capacity;
} characters;

static bool decompose(characters *list, qr_span text, unsigned form, qf_error *err) {
    utf8proc_option_t options = UTF8PROC_DECOMPOSE | (form & QR_FORM_COMPATIBLE ? UTF8PROC_COMPAT : 0);
    for (size_t at = 0; at < text.size;) {
        if (!QR_RESERVE(list->items, list->capacity, list->count + LONGEST_DECOMPOSITION, err)) return false;
        list->count += (size_t)utf8proc_decompose_char(
            qr_next_character(text, &at), list->items + list->count, LONGEST_DECOMPOSITION, options, NULL);
    }
    return true;
}

static uint64_t combining_class(int32_t character) {
    return (uint64_t)utf8proc_get_property(character)->combining_class;
}

static int compare_keys(const void *first, const void *second) {
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

/* A stable sort by combining class: each key is the class, then the position, then the mark. */
static bool sort_marks(int32_t *marks, size_t count, qf_error *err) {
    uint64_t *keys = qf_alloc(count, sizeof *keys, err);
    if (!keys) return false;
    for (size_t i = 0; i < count; i++)
        keys[i] = (combining_class(marks[i]) << 32 | i) << CHARACTER_BITS | (uint64_t)marks[i];
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 0; i < count; i++) marks[i] = (int32_t)(keys[i] & ((1 << CHARACTER_BITS) - 1));
    free(keys);
    return true;
}

static bool order_marks(characters *list, qf_error *err) {
    for (size_t start = 0; start < list->count;) {
        size_t end = start;
        while (end < list->count && combining_class(list->items[end]) != 0) end++;
        if (end - start > 1 && !sort_marks(list->items + start, end - start, err)) return false;
        start = end + 1;
    }
    return true;
}

/* The vowel U+11A7 composes with nothing, but utf8proc drops it after a syllable, as if it were an empty
 * final consonant. So we compose in stretches that each such vowel starts anew. */
static bool append_characters(qr_bytes *out, characters *list, unsigned form, qf_error *err) {
    for (size_t start = 0, end; start < list->count; start = end) {
        for (end = start + 1; end < list->count && list->items[end] != 0x11A7;) end++;
        utf8proc_ssize_t count = (utf8proc_ssize_t)(end - start);
        if (form & QR_FORM_COMPOSED)
            count = utf8proc_normalize_utf32(list->items + start, count, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        for (utf8proc_ssize_t i = 0; i < count; i++) {
            if (!qr_bytes_append_character(out, list->items[start + (size_t)i], err)) return false;
        }
    }
    return true;
}

bool qr_append_normal_form(qr_bytes *out, qr_span text, unsigned form, qf_error *err) {
    characters list = {0};
    bool ok = decompose(&list, text, form, err) && order_marks(&list, err) &&
              append_characters(out, &list, form, err);
    free(list.items);
    return ok;
}

bool qr_append_lowercase(qr_bytes *out, qr_span text, qf_error *err) {
    /* The one capital whose lower case is two characters. */
    const int32_t dotted_capital_i = 0x130, dot_above = 0x307;
    for (size_t at = 0; at < text.size;) {
        int32_t character = qr_next_character(text, &at);
        if (!qr_bytes_append_character(out, utf8proc_tolower(character), err)) return false;
        if (character == dotted_capital_i && !qr_bytes_append_character(out, dot_above, err)) return false;
    }
    return true;
}
