/* tokenizer.json's post_processor: the ids that go around a single text's. */
#ifndef RUNNER_TEXT_POSTPROCESSOR_H
#define RUNNER_TEXT_POSTPROCESSOR_H

#include "runner/text/component.h"

enum { QR_MAX_TEMPLATE_IDS = 64 };

typedef struct {
    int32_t ids[QR_MAX_TEMPLATE_IDS];
    size_t count;
    size_t text_position; /* how many of the ids come before the text */
    bool has_template;
} qr_postprocessor;

/* Fills a zeroed post-processor. */
bool qr_postprocessor_read(qr_postprocessor *postprocessor, const json_t *root, qf_error *err);

#endif
