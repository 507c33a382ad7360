/* What the readers of tokenizer.json's components share. Spans borrow from the JSON. */
#ifndef RUNNER_TEXT_COMPONENT_H
#define RUNNER_TEXT_COMPONENT_H

#include "formats/base/settings.h"
#include "runner/text/bytes.h"

/* The limits that docs/models.md states. */
enum {
    QR_MAX_TOKENIZER_BYTES = 64 << 20,
    QR_MAX_IDS = 1 << 20,
    QR_MAX_MERGES = 1 << 21,
    QR_MAX_ADDED_TOKENS = 1 << 16,
    QR_MAX_STRING_BYTES = 4096, /* a token, a pattern or a replacement */
    QR_MAX_COMPONENTS = 16,     /* in one stage */
    QR_MAX_TEXT_BYTES = 1 << 30,
};

typedef struct {
    const char *type;
    void (*read)(void *stage, qf_settings *component);
} qr_component_reader;

typedef struct {
    const char *key;                    /* in tokenizer.json */
    const char *list_key;               /* in a Sequence */
    const qr_component_reader *readers; /* ends with a zeroed row */
} qr_stage_format;

/* Hands each of a stage's components, at most QR_MAX_COMPONENTS, to the reader of its type, in order and
 * with Sequences flattened. A stage may be absent. Errors name the stage and the component. */
bool qr_read_stage(void *stage, const json_t *root, const qr_stage_format *format, qf_error *err);

/* The text of a JSON string. */
qr_span qr_json_span(const json_t *string);

/* A string that must be there, of at most QR_MAX_STRING_BYTES. Empty on failure. */
qr_span qr_read_string(qf_settings *s, const char *key);

/* The same, of exactly one character. */
qr_span qr_read_character(qf_settings *s, const char *key);

bool qr_read_id(const json_t *value, int32_t *id, qf_error *err);

typedef enum { QR_PREPEND_ALWAYS, QR_PREPEND_FIRST, QR_PREPEND_NEVER } qr_prepend_scheme;

/* Metaspace is both a pre-tokenizer and a decoder. */
typedef struct {
    qr_span replacement;
    qr_prepend_scheme scheme;
    bool split;
} qr_metaspace;

qr_metaspace qr_read_metaspace(qf_settings *component);

#endif
