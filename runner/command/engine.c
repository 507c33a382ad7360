#include "runner/command/commands.h"

#include <math.h>

bool engine_open(engine *e, const cli_common *common, qf_error *err) {
    e->options.threads = common->threads;
    e->model = qr_model_open(common->operands.items[0], err);
    return e->model != NULL;
}

bool engine_open_tokenizer(engine *e, qf_error *err) {
    e->tokenizer = qr_tokenizer_open(engine_directory(e), err);
    return e->tokenizer != NULL;
}

bool engine_start_session(engine *e, size_t context, qf_error *err) {
    e->options.context = context;
    e->session = qr_session_new(e->model, &e->options, err);
    return e->session != NULL;
}

void engine_close(engine *e) {
    if (e->session) qr_session_free(e->session);
    if (e->tokenizer) qr_tokenizer_close(e->tokenizer);
    if (e->model) qr_model_close(e->model);
    *e = (engine){0};
}

const char *engine_directory(const engine *e) {
    return qr_model_store(e->model)->directory.text;
}

size_t engine_threads(const engine *e) {
    return qr_pool_size(qr_session_pool(e->session));
}

json_t *json_figure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

double token_rate(size_t tokens, double seconds) {
    return tokens ? (double)tokens / seconds : NAN;
}
