#include "runner/command/line_id.h"

#include "runner/command/prompt.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Moves past a value and the white space around it, and returns the value as it is spelled, or nothing. */
static qr_span skip_value(qr_span line, size_t *at) {
    json_error_t end;
    *at = qr_skip_space(line, *at);
    json_t *value =
        json_loadb(line.data + *at, line.size - *at,
                   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &end);
    qr_span spelled = {line.data + *at, value ? (size_t)end.position : 0};
    json_decref(value);
    *at = qr_skip_space(line, *at + spelled.size);
    return spelled;
}

static bool skip_mark(qr_span line, size_t *at, char mark) {
    return *at < line.size && line.data[(*at)++] == mark;
}

qr_span find_id(qr_span line) {
    size_t at = qr_skip_space(line, 0);
    for (char before = '{'; line.size <= MAX_PROMPT_BYTES && skip_mark(line, &at, before); before = ',') {
        qr_span key = skip_value(line, &at);
        if (!skip_mark(line, &at, ':')) break;
        qr_span value = skip_value(line, &at);
        json_t *name = json_loadb(key.data, key.size, JSON_DECODE_ANY, NULL);
        bool is_id = qf_json_is(name, "id");
        json_decref(name);
        if (is_id) return value;
    }
    return (qr_span){0};
}

json_t *parse_without_id(qr_span line, qr_span id, qf_error *err) {
    if (!id.size) return prompt_parse_json(line, err);
    char *copy = strndup(line.data, line.size);
    json_t *request = NULL;
    if (copy) {
        *(char *)memset(copy + (id.data - line.data), ' ', id.size) = '0';
        request = prompt_parse_json((qr_span){copy, line.size}, err);
    } else {
        qf_set_error(err, "out of memory");
    }
    free(copy);
    return request;
}

/* Characters beyond ASCII can only be within strings. */
void print_id(qr_span id) {
    for (size_t at = 0; at < id.size;) {
        int32_t c = qr_next_character(id, &at);
        if (c > 0xFFFF) printf("\\u%04X", (unsigned)(0xD7C0 + (c >> 10)));
        if (c > '~')
            printf("\\u%04X", (unsigned)(c > 0xFFFF ? 0xDC00 + (c & 0x3FF) : c));
        else
            putchar(c < ' ' ? ' ' : c);
    }
}
