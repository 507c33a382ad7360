#include "runner/model/blocks/rope.h"

#include "formats/model/rope.h"

#include <math.h>

void qr_lay_out_ropes(qr_engine *e, qr_arena *a) {
    size_t pages = qf_ceil_div(e->options.context, QR_KV_SIDE);
    e->rotated = qr_take(a, e->span, sizeof *e->rotated);
    for (size_t i = 0; i < QF_MAX_ROPES; i++) {
        const qf_rope *rope = &e->config->ropes[i];
        qr_rope_tables *t = &e->ropes[i];
        t->frequencies = qr_take(a, rope->width / 2, sizeof(double));
        t->rotations = qr_take(a, e->span * rope->width, sizeof(float));
        for (size_t pair = 0; t->frequencies && pair < rope->width / 2; pair++)
            t->frequencies[pair] = qf_rope_frequency(rope, pair);
        if (e->options.kv == QR_KV_F32 || !e->config->qkv_bias || !rope->width) continue;
        t->past_pages = qr_take(a, pages, sizeof *t->past_pages);
        t->past_memory = qr_take(a, pages, qr_kv_page_bytes(QR_KV_F32, rope->width));
    }
}

static void prepare_row(void *context, size_t row, size_t worker) {
    (void)worker;
    const qr_engine *e = context;
    if (e->rotated[row] == e->positions[row] + 1) return;
    e->rotated[row] = e->positions[row] + 1;
    for (size_t i = 0; i < QF_MAX_ROPES; i++) {
        const qf_rope *rope = &e->config->ropes[i];
        float *cosines = e->ropes[i].rotations + row * rope->width, *sines = cosines + rope->width / 2;
        for (size_t pair = 0; pair < rope->width / 2; pair++) {
            double angle = (double)e->positions[row] * e->ropes[i].frequencies[pair];
            cosines[pair] = (float)(cos(angle) * rope->amplitude);
            sines[pair] = (float)(sin(angle) * rope->amplitude);
        }
    }
}

static void record_past(qr_engine *e, size_t rope, size_t tokens) {
    qr_rope_tables *t = &e->ropes[rope];
    qr_kv_head past = qr_past_rotations(e, rope);
    for (size_t row = 0; row < tokens; row++) {
        if (e->positions[row] != t->past_count) continue;
        size_t page = t->past_count / QR_KV_SIDE;
        t->past_pages[page] = t->past_memory + page * qr_kv_page_bytes(QR_KV_F32, past.head_dim);
        qr_kv_store(&past, QR_KEYS, t->past_count++, t->rotations + row * past.head_dim);
    }
}

void qr_prepare_ropes(qr_engine *e, size_t tokens) {
    qr_pool_run(e->pool, tokens, prepare_row, e);
    for (size_t rope = 0; rope < QF_MAX_ROPES; rope++)
        if (e->ropes[rope].past_pages) record_past(e, rope, tokens);
}
