/* Unicode's normal forms (UAX #15) and lower case. */
#ifndef RUNNER_TEXT_UNICODE_H
#define RUNNER_TEXT_UNICODE_H

#include "runner/text/bytes.h"

/* NFD is 0, and NFKC is both. */
enum { QR_FORM_COMPOSED = 1, QR_FORM_COMPATIBLE = 2 };

bool qr_append_normal_form(qr_bytes *out, qr_span text, unsigned form, qf_error *err);

/* Character by character, so a final sigma is like any other. */
bool qr_append_lowercase(qr_bytes *out, qr_span text, qf_error *err);

#endif
