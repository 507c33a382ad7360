/* Tokens through all of a model. */
#ifndef RUNNER_MODEL_FORWARD_H
#define RUNNER_MODEL_FORWARD_H

#include "runner/model/state.h"

/* Appends up to session->span valid ids, and sets logits[scored][vocab] for the last of them. Appends
 * nothing and returns false if it is interrupted. */
bool qr_run_span(qr_session *session, const int32_t *ids, size_t tokens, float *logits, size_t scored);

#endif
