/* libqrun runs a language model on the CPU. Compile and link with `pkg-config --cflags --libs qrun`.
 *
 * A model is read-only, and any number of threads may share it. A session is for one thread at a time.
 * A function that fails returns false, NULL or -1, and qrun_error says why. Nothing prints or exits.
 * All text is UTF-8. A model's files are mapped, so they must not be overwritten in place while it is open:
 * its sessions fail from then on.
 */
#ifndef QRUN_H
#define QRUN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

const char *qrun_version(void);

/* Why the calling thread's last failed call failed. It may quote any bytes of a file. */
const char *qrun_error(void);

typedef struct qrun_model qrun_model;

/* Opens a directory that qquant converted, or an unconverted one. It needs a tokenizer only for the functions
 * that take text. A converted model's checksums are checked, on all cores. */
qrun_model *qrun_model_open(const char *path);

/* The same without that check, so a damaged model may give wrong results. */
qrun_model *qrun_model_open_unverified(const char *path);

/* Free its sessions first. Accepts NULL. */
void qrun_model_close(qrun_model *model);

/* The number of logits after a token, and of the tokens that the model is meant to hold. */
size_t qrun_model_vocabulary(const qrun_model *model);
size_t qrun_model_context(const qrun_model *model);

/* Returns the number of ids that qrun_generate would feed, and stores up to `capacity` of them. */
ptrdiff_t qrun_tokenize(const qrun_model *model, const char *text, int32_t *ids, size_t capacity);

/* Owns a cache and its threads. */
typedef struct qrun_session qrun_session;

/* A `context` of 0 is the model's; memory is used only as it fills. `threads` counts the caller, and 0 takes
 * all cores. */
qrun_session *qrun_session_new(const qrun_model *model, size_t context, size_t threads);

/* Accepts NULL. */
void qrun_session_free(qrun_session *session);

/* Sets one of max_new_tokens, min_new_tokens, temperature, top_k, top_p, min_p, typical_p, epsilon_cutoff,
 * eta_cutoff, repetition_penalty, no_repeat_ngram_size and seed. They start as the model's
 * generation_config.json has them, and mean what they do in transformers. Setting the temperature or a filter
 * turns sampling on; a temperature of 0 is greedy. The seed starts at 0, and goes up by 1 with each text. A
 * setting of that file that qrun refuses, such as num_beams, can be set to 0, which turns it off. */
bool qrun_set(qrun_session *session, const char *name, double value);

/* Gets new text as whole characters, with no NUL after them; `size` may be 0. Returning false ends the text.
 */
typedef bool qrun_callback(void *user, const char *text, size_t size);

/* Continues a prompt, in which a special token's spelling becomes that token. As much of the cache is reused
 * as the prompt has in common with what the session held. An HRM-Text model with condition tokens differs:
 * its prompt stays text, and goes in the frame of the condition `direct`. */
bool qrun_generate(qrun_session *session, const char *prompt, qrun_callback *callback, void *user);

typedef struct {
    const char *role; /* "system", "user" or "assistant" */
    const char *content;
} qrun_message;

/* Writes the assistant's next turn, in the model's chat template. Pass the whole conversation each time; the
 * cache is reused likewise. A special token's spelling in a message stays text. HRM-Text takes one message
 * only. */
bool qrun_chat(qrun_session *session, const qrun_message *messages, size_t count, qrun_callback *callback,
               void *user);

/* Why the last text ended: "stop_token", "max_new_tokens", "context_full", "no_token_left" or "cancelled".
 * It is "none" before the first text, and after one that failed. */
const char *qrun_stop_reason(const qrun_session *session);

/* Sets logits[qrun_model_vocabulary] to the prediction after `count` ids, reusing the cache likewise. Of a
 * model that reads its prompt in both directions, all the ids are the prompt. */
bool qrun_predict(qrun_session *session, const int32_t *ids, size_t count, float *logits);

/* Writes many texts at once on a session's threads, which is several times faster than one after another. A
 * prefix that prompts share is computed once. Each text is the one that qrun_generate or qrun_chat would
 * write with the same seed. A batch and its session are for one thread at a time. */
typedef struct qrun_batch qrun_batch;

/* Takes the session's settings as they are now, but each text takes the session's seed when it is added, and
 * raises it by 1. Up to `parallel` texts share a pass, fewer when memory is short; 0 is 16, and the limit
 * is 64. Free the batch before the session. */
qrun_batch *qrun_batch_new(qrun_session *session, size_t parallel);

/* Ends the texts that are left, as "cancelled". Accepts NULL. */
void qrun_batch_free(qrun_batch *batch);

/* Called once for each text that was added. `error` is NULL unless the text failed; the reason is then
 * "none". */
typedef void qrun_end_callback(void *user, const char *stop_reason, const char *error);

/* These add a text to the batch's queue, with a copy of its prompt. Callbacks may call them, except in
 * qrun_batch_free. */
bool qrun_batch_generate(qrun_batch *batch, const char *prompt, qrun_callback *callback,
                         qrun_end_callback *end, void *user);
bool qrun_batch_chat(qrun_batch *batch, const qrun_message *messages, size_t count, qrun_callback *callback,
                     qrun_end_callback *end, void *user);

/* Runs one pass, calls the callbacks, and returns the number of texts that haven't ended. */
size_t qrun_batch_step(qrun_batch *batch);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
