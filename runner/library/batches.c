/* qrun.h's batches. */
#include "runner/generate/batch.h"
#include "runner/library/handles.h"

#include <stdlib.h>

struct qrun_batch {
    qrun_session *session;
    qr_batch *batch;
    qr_generation_config config, chat_config;
};

typedef struct {
    qr_request request;
    qrun_end_callback *end;
} text;

static void end_text(qr_request *request) {
    const text *t = (text *)request;
    t->end(request->sink.context, request->failed ? "none" : qr_stop_reason_name(request->outcome.reason),
           request->failed ? request->error.text : NULL);
    free(request->tokens.ids);
    free(request);
}

qrun_batch *qrun_batch_new(qrun_session *session, size_t parallel) {
    qrun_batch *b = qf_alloc(1, sizeof *b, &qr_last_error);
    if (!b) return NULL;
    *b = (qrun_batch){session, .config = session->config, .chat_config = qr_handle_chat_config(session)};
    b->batch = qr_batch_new(session->engine, session->model->tokenizer,
                            (qr_batch_options){parallel, .ended = end_text}, &qr_last_error);
    if (b->batch) return b;
    free(b);
    return NULL;
}

void qrun_batch_free(qrun_batch *batch) {
    if (batch) qr_batch_free(batch->batch);
    free(batch);
}

/* Takes the request's tokens over, even if they weren't encoded. */
static bool add(qrun_batch *b, bool is_encoded, const qr_request *request, qrun_end_callback *end) {
    text *t = is_encoded ? qf_alloc(1, sizeof *t, &qr_last_error) : NULL;
    if (!t) {
        free(request->tokens.ids);
        return false;
    }
    *t = (text){*request, end};
    t->request.seed = b->session->config.sampling.seed++;
    qr_batch_add(b->batch, &t->request);
    return true;
}

bool qrun_batch_generate(qrun_batch *batch, const char *prompt, qrun_callback *callback,
                         qrun_end_callback *end, void *user) {
    qr_request request = {&batch->config, .sink = {callback, user}};
    return add(batch, qr_handle_encode_text(batch->session->model, prompt, &request.tokens), &request, end);
}

bool qrun_batch_chat(qrun_batch *batch, const qrun_message *messages, size_t count, qrun_callback *callback,
                     qrun_end_callback *end, void *user) {
    qr_request request = {&batch->chat_config, .sink = {callback, user}};
    return add(batch, qr_handle_encode_chat(batch->session->model, messages, count, &request.tokens),
               &request, end);
}

size_t qrun_batch_step(qrun_batch *batch) {
    qr_batch_step(batch->batch);
    return qr_batch_count(batch->batch);
}
