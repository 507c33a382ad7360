#include "runner/model/layers.h"

#include "runner/model/blocks/head.h"
#include "runner/model/blocks/rope.h"
#include "runner/model/forward.h"

#include <string.h>

void qr_run_embedding(qr_session *session, const qf_modules *shared, const int32_t *ids, size_t count,
                      float *hidden) {
    qr_embed(qr_session_engine(session), shared, ids, NULL, count, hidden);
}

void qr_enter_visit(qr_session *session, size_t visit, float *hidden, size_t count) {
    qr_begin_visit(qr_session_engine(session), visit, hidden, count);
}

static void clear_lone_cache(qr_engine *e, const qf_layer_traits *traits, size_t count) {
    size_t pages = qf_ceil_div(count, QR_KV_SIDE), page_bytes = qr_page_bytes(e->config, e->options.kv);
    for (size_t page = 0; page < pages; page++) e->lone_pages[page] = e->lone_memory + page * page_bytes;
    memset(e->lone_memory, 0,
           traits->mixer == QF_DELTA_NET ? qr_state_bytes(&e->config->delta) : pages * page_bytes);
}

void qr_run_block(qr_session *session, size_t layer, qr_block block, const qf_modules *modules, float *hidden,
                  size_t count, const qr_observer *observer) {
    qr_engine *e = qr_session_engine(session);
    const qf_config *c = e->config;
    if (block == QR_ATTENTION_BLOCK) clear_lone_cache(e, &c->layer[layer], count);
    e->observer = observer;
    for (size_t first = 0; first < count; first += e->span) {
        size_t tokens = qf_min(e->span, count - first);
        qr_segment all = {e->lone_pages, first, c->prefix_lm ? (count + 1) / 2 : 0, .tokens = tokens};
        for (size_t row = 0; row < tokens; row++) e->positions[row] = first + row;
        qr_prepare_ropes(e, tokens);
        e->first_observed = first;
        qr_apply_block(e, block, &(qr_layer_pass){modules, &c->layer[layer], {all}, 1, tokens, tokens},
                       hidden + first * c->hidden);
    }
    e->observer = NULL;
}

void qr_run_layer(qr_session *session, size_t layer, const qf_modules *modules, float *hidden, size_t count,
                  const qr_observer *observer) {
    for (qr_block block = 0; block < QR_BLOCK_COUNT; block++)
        qr_run_block(session, layer, block, modules, hidden, count, observer);
}

void qr_run_head(qr_session *session, const qf_modules *shared, const float *hidden, size_t count,
                 float *logits, const qr_observer *observer) {
    qr_engine *e = qr_session_engine(session);
    const qf_config *c = e->config;
    e->observer = observer;
    for (size_t first = 0; first < count; first += QR_MAX_BATCH) {
        e->first_observed = first;
        qr_apply_head(e, shared, hidden + first * c->hidden, qf_min(QR_MAX_BATCH, count - first),
                      logits + first * c->vocab);
    }
    e->observer = NULL;
}
