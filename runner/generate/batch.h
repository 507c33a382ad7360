/* Many requests through one engine. Those that run share each pass, and a prefix that they have in common is
 * computed once. Each gets the tokens that it would get alone. */
#ifndef RUNNER_GENERATE_BATCH_H
#define RUNNER_GENERATE_BATCH_H

#include "runner/generate/generation.h"

enum { QR_DEFAULT_PARALLEL = 16 };

typedef struct qr_batch qr_batch;

typedef struct {
    size_t parallel; /* requests at once, up to QR_MAX_SEQUENCES; 0 for the default */
    /* For all caches; 0 for half of the memory that the weights leave. Past it, the latest requests give up
     * theirs and wait, but the earliest always runs. */
    size_t cache_bytes;
    void (*ended)(qr_request *request); /* may be NULL; the batch is then done with the request */
} qr_batch_options;

/* Borrows the engine and the tokenizer. */
qr_batch *qr_batch_new(qr_engine *engine, const qr_tokenizer *tokenizer, qr_batch_options options,
                       qf_error *err);

/* Ends the requests that are left, as cancelled. */
void qr_batch_free(qr_batch *batch);

/* Queues a request, whose results must be zeros. It is borrowed until it has ended. */
void qr_batch_add(qr_batch *batch, qr_request *request);

/* The requests that haven't ended, and whether one more would run at once. */
size_t qr_batch_count(const qr_batch *batch);
bool qr_batch_has_room(const qr_batch *batch);

/* One pass: a token for each request that is writing, and some of the prompts that are being read. */
void qr_batch_step(qr_batch *batch);

#endif
