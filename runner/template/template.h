/* The part of Jinja that chat templates use, as transformers sets it up. docs/models.md lists it.
 *
 * Every character remembers whether it came from a message, whatever the template does with it. */
#ifndef RUNNER_TEMPLATE_TEMPLATE_H
#define RUNNER_TEMPLATE_TEMPLATE_H

#include "formats/base/json.h"
#include "runner/text/bytes.h"

enum {
    QR_MAX_TEMPLATE_BYTES = 1 << 20,
    QR_MAX_TEMPLATE_DEPTH = 200,
    QR_MAX_TEMPLATE_STEPS = 20000000,
    QR_MAX_TEMPLATE_MEMORY = 128 << 20,
    QR_MAX_RENDERED = 4000000, /* characters */
};

/* Read-only once parsed, so threads may share it. */
typedef struct qr_template qr_template;

/* The source is UTF-8. Unknown statements are refused here, and unknown functions where they are reached. */
qr_template *qr_template_parse(qr_span source, qf_error *err);
void qr_template_free(qr_template *template);

/* False if parsing fails at the very end of the source. */
bool qr_template_is_whole(qr_span source, qf_error *err);

/* Start from zeros; release the `data` of both with free. */
typedef struct {
    qr_bytes text;
    qr_bytes is_typed; /* for each byte of the text, whether it came from a message */
} qr_rendered;

/* `variables` is an object, in which the strings of "messages" count as typed, but for their roles. */
bool qr_template_render(const qr_template *template, const json_t *variables, qr_rendered *rendered,
                        qf_error *err);

#endif
