#include "quantize/export/gguf/header.h"

#include "pack/half.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void put_unsigned(FILE *out, uint64_t value, size_t size) {
    fwrite(&value, size, 1, out);
}

static void put_string(FILE *out, const char *text) {
    put_unsigned(out, strlen(text), 8);
    fputs(text, out);
}

/* An empty array, which has no first value, is one of strings. */
static qq_gguf_kind kind_of(const json_t *value, qq_gguf_kind integer) {
    if (json_is_array(value)) return QQ_GGUF_ARRAY;
    if (json_is_number(value)) return json_is_real(value) ? QQ_GGUF_F32 : integer;
    return json_is_boolean(value) ? QQ_GGUF_BOOL : QQ_GGUF_STRING;
}

static void put_scalar(FILE *out, const json_t *value) {
    if (json_is_string(value)) put_string(out, json_string_value(value));
    if (json_is_boolean(value)) put_unsigned(out, json_is_true(value), 1);
    if (json_is_integer(value)) put_unsigned(out, (uint64_t)json_integer_value(value), 4);
    if (json_is_real(value)) put_unsigned(out, qf_float_bits((float)json_real_value(value)), 4);
}

static void put_pair(FILE *out, const char *key, const json_t *value) {
    put_string(out, key);
    put_unsigned(out, kind_of(value, QQ_GGUF_U32), 4);
    put_scalar(out, value);
    if (!json_is_array(value)) return;
    put_unsigned(out, kind_of(json_array_get(value, 0), QQ_GGUF_I32), 4);
    put_unsigned(out, json_array_size(value), 8);
    for (size_t i = 0; i < json_array_size(value); i++) put_scalar(out, json_array_get(value, i));
}

static void put_header(FILE *out, json_t *metadata, const qq_gguf_listing *tensors, size_t count) {
    fputs(QF_GGUF_MAGIC, out);
    put_unsigned(out, QQ_GGUF_VERSION, 4);
    put_unsigned(out, count, 8);
    put_unsigned(out, json_object_size(metadata), 8);
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at))
        put_pair(out, json_object_iter_key(at), json_object_iter_value(at));
    for (size_t i = 0, offset = 0; i < count; i++) {
        put_string(out, tensors[i].name);
        put_unsigned(out, tensors[i].rank, 4);
        put_unsigned(out, tensors[i].cols, 8);
        if (tensors[i].rank > 1) put_unsigned(out, tensors[i].rows, 8);
        put_unsigned(out, tensors[i].type->id, 4);
        put_unsigned(out, offset, 8);
        offset += qf_round_up(qq_gguf_listed_bytes(&tensors[i]), QQ_GGUF_ALIGNMENT);
    }
    while (ftell(out) % QQ_GGUF_ALIGNMENT && !ferror(out)) fputc(0, out);
}

char *qq_gguf_spell_header(json_t *metadata, const qq_gguf_listing *tensors, size_t count, size_t *size,
                           qf_error *err) {
    char *bytes = NULL;
    FILE *out = open_memstream(&bytes, size);
    if (out) put_header(out, metadata, tensors, count);
    bool is_whole = out && !ferror(out);
    if (out && fclose(out) == 0 && is_whole) return bytes;
    free(bytes);
    qf_set_error(err, "out of memory");
    return NULL;
}
