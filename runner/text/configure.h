/* Applying the settings to an open tokenizer. They never reach its description, so saved tables don't depend
 * on them. */
#ifndef RUNNER_TEXT_CONFIGURE_H
#define RUNNER_TEXT_CONFIGURE_H

#include "runner/text/tokenizer.h"
#include "runner/text/tokenizer_config.h"

/* Adds the tokens and names of the settings. They also say what goes around a text, unless tokenizer.json
 * does. */
bool qr_tokenizer_configure(qr_tokenizer *tokenizer, const qr_tokenizer_config *settings, bool has_json,
                            qf_error *err);

#endif
