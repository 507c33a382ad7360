#include "formats/base/json.h"

#include "formats/base/file.h"
#include "formats/base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NON_FINITE_KEY "__float__"

/* The length of the string, number, word or other character that the text starts with. */
static size_t token_length(const char *text, size_t size) {
    size_t end = 1;
    if (text[0] == '"') {
        while (end < size && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
        return end < size ? end + 1 : size;
    }
    if (text[0] != '-' && !isalnum((unsigned char)text[0])) return 1;
    while (end < size && (isalnum((unsigned char)text[end]) || (text[end] && strchr("+-.", text[end]))))
        end++;
    return end;
}

static bool is_word(const char *token, size_t length, const char *word) {
    return length == strlen(word) && memcmp(token, word, length) == 0;
}

static bool is_long_integer(const char *token, size_t length) {
    enum { SAFE_DIGITS = 18 };
    size_t digits = 0;
    for (size_t i = token[0] == '-'; i < length; i++, digits++)
        if (!isdigit((unsigned char)token[i])) return false;
    return digits > SAFE_DIGITS;
}

static void respell_token(FILE *out, const char *token, size_t length) {
    if (is_word(token, length, "NaN") || is_word(token, length, "Infinity") ||
        is_word(token, length, "-Infinity")) {
        fprintf(out, "{\"" NON_FINITE_KEY "\":\"%.*s\"}", (int)length, token);
        return;
    }
    fwrite(token, 1, length, out);
    if (is_long_integer(token, length)) fputs(".0", out);
}

static json_t *load_respelled(const char *text, size_t size, size_t flags, json_error_t *problem) {
    char *respelled = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&respelled, &length);
    if (!out) return NULL;
    for (size_t at = 0, token; at < size; at += token)
        respell_token(out, text + at, token = token_length(text + at, size - at));
    bool is_whole = !ferror(out);
    json_t *root = fclose(out) == 0 && is_whole ? json_loadb(respelled, length, flags, problem) : NULL;
    free(respelled);
    return root;
}

json_t *qf_json_parse(const void *bytes, size_t size, size_t flags, qf_error *err) {
    size_t skip = qf_bom_length(bytes, size),
           strict = (flags & ~(size_t)QF_JSON_PYTHON) | JSON_REJECT_DUPLICATES;
    const char *text = (const char *)bytes + skip;
    json_error_t problem;
    json_t *root = json_loadb(text, size - skip, strict, &problem);
    if (!root && flags & QF_JSON_PYTHON &&
        (json_error_code(&problem) == json_error_invalid_syntax ||
         json_error_code(&problem) == json_error_numeric_overflow))
        root = load_respelled(text, size - skip, strict, &problem);
    if (json_is_object(root)) return root;
    if (root) {
        qf_set_error(err, "expected a JSON object");
    } else {
        qf_set_error(err, "not valid UTF-8 JSON: line %d: %s", problem.line, problem.text);
    }
    json_decref(root);
    return NULL;
}

json_t *qf_json_load(const char *directory, const char *name, size_t max_bytes, size_t flags, qf_error *err) {
    qf_path path;
    qf_mapping file;
    if (!qf_path_join(&path, directory, name, err) || !qf_map_file(&file, path.text, err)) return NULL;
    json_t *root = NULL;
    if (file.size > max_bytes) {
        qf_set_error(err, "%zu bytes, over the limit of %zu", file.size, max_bytes);
    } else {
        root = qf_json_parse(file.data, file.size, flags, err);
    }
    if (!root) qf_add_context(err, "%s", path.text);
    qf_unmap_file(&file);
    return root;
}

size_t qf_json_count(const void *text, size_t size, const char *mark) {
    size_t count = 0, length = strlen(mark);
    for (const char *at = text; size >= length; at++, size--)
        count += *at == *mark && memcmp(at, mark, length) == 0;
    return count;
}

json_t *qf_json_get(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

bool qf_json_to_size(const json_t *value, size_t *size) {
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number > 0x1p53 || number != floor(number)) return false;
    *size = (size_t)number;
    return true;
}

bool qf_json_is_off(const json_t *value) {
    return !json_is_true(value) && json_number_value(value) == 0 && !json_string_length(value) &&
           !json_array_size(value) && !json_object_size(value);
}

bool qf_json_is_non_finite(const json_t *value) {
    return json_object_size(value) == 1 && json_object_get(value, NON_FINITE_KEY);
}

bool qf_json_is(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}
