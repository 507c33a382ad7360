/* Counts the positions of a text at which the two-stage head and the whole head pick the same token. */
#include "runner/generate/scoring.h"
#include "runner/kernels/logits.h"

#include <stdio.h>
#include <stdlib.h>

enum { WINDOW = 512, WINDOWS = 40 };

static size_t top_token(const float *logits, size_t vocab) {
    float top = qr_largest(logits, vocab);
    size_t id = 0;
    while (logits[id] != top) id++;
    return id;
}

static bool compare(qr_session *const sessions[2], const qr_windows *windows, qf_error *err) {
    size_t vocab = qr_model_config(qr_session_model(sessions[0]))->vocab, same = 0, all = 0;
    float *logits = qf_alloc(2 * vocab * QR_CHUNK_ROWS, sizeof *logits, err);
    bool ok = logits != NULL;
    for (size_t i = 0; ok && i < qr_windows_chunk_count(windows); i++) {
        qr_chunk step;
        float *staged = logits + vocab * QR_CHUNK_ROWS;
        ok = qr_windows_run_chunk(windows, i, sessions[0], logits, &step, err) &&
             qr_windows_run_chunk(windows, i, sessions[1], staged, &step, err);
        for (size_t row = 0; ok && row < step.rows; row++, all++)
            same += top_token(logits + row * vocab, vocab) == top_token(staged + row * vocab, vocab);
    }
    if (ok) printf("the same top token at %zu of %zu positions\n", same, all);
    free(logits);
    return ok;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: head_agreement MODEL TEXT\nThe model must be converted with --head-sketch.\n", stderr);
        return 2;
    }
    qf_error err;
    qr_windows windows = {0};
    qr_session *sessions[2] = {0};
    qr_model *model = qr_model_open(argv[1], &err);
    qr_tokenizer *tokenizer = model ? qr_tokenizer_open(argv[1], &err) : NULL;
    bool ok = tokenizer && qr_windows_load(&windows, argv[2], tokenizer, WINDOW, WINDOWS, &err);
    for (size_t staged = 0; ok && staged < 2; staged++) {
        sessions[staged] =
            qr_session_new(model, &(qr_options){.context = WINDOW, .two_stage_head = staged}, &err);
        ok = sessions[staged] != NULL;
    }
    ok = ok && compare(sessions, &windows, &err);
    if (!ok) fprintf(stderr, "head_agreement: %s\n", err.text);
    for (size_t staged = 0; staged < 2; staged++) qr_session_free(sessions[staged]);
    qr_windows_release(&windows);
    qr_tokenizer_close(tokenizer);
    qr_model_close(model);
    return !ok;
}
