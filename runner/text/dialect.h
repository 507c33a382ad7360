/* tokenizer.json's regular expressions are Oniguruma's, in its Ruby syntax. We run them on PCRE2. */
#ifndef RUNNER_TEXT_DIALECT_H
#define RUNNER_TEXT_DIALECT_H

#include "runner/text/bytes.h"

/* Appends a PCRE2 pattern that, in UTF, UCP and multiline mode, means what `regex` means to Oniguruma.
 * A construct that the two may read differently is translated or else refused by name. */
bool qr_translate_regex(const char *regex, qr_bytes *out, qf_error *err);

#endif
