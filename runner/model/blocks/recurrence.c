/* HRM-Text's recurrence: see formats/families/hrm_text.h. The first stream is what the running stack works
 * on, and the second holds the state of the other. */
#include "formats/model/gains.h"
#include "formats/model/visits.h"
#include "runner/model/blocks/own.h"

#include <string.h>

/* The embedding is the high state. The low stack runs first, on the sum of both. */
static void start_cycles(qr_engine *e, const qf_modules *shared, float *hidden, size_t tokens) {
    size_t width = e->config->hidden;
    memcpy(hidden + tokens * width, hidden, tokens * width * sizeof *hidden);
    qf_decode_row(&shared->role[QF_ROLE_START].tensor, 0, e->vectors[0]);
    for (size_t token = 0; token < tokens; token++)
        e->kernels->add_scaled(hidden + token * width, e->vectors[0], 1, width);
}

typedef struct {
    const qr_engine *engine;
    float *hidden, *held;
    bool changes_stack;
} handover;

/* A stack's result is its new state, and the next pass runs on the sum of both states. */
static void hand_over_token(void *context, size_t token, size_t worker) {
    const handover *h = context;
    const qr_engine *e = h->engine;
    size_t width = e->config->hidden;
    float *hidden = h->hidden + token * width, *held = h->held + token * width,
          *result = e->workers[worker].scratch;
    e->kernels->normalize(result, hidden, e->vectors[0], width, e->config->norm_epsilon, false);
    e->kernels->add_scaled(memcpy(hidden, held, width * sizeof *held), result, 1, width);
    if (h->changes_stack) memcpy(held, result, width * sizeof *held);
}

static void hand_over(qr_engine *e, size_t visit, float *hidden, size_t tokens) {
    const qf_config *c = e->config;
    if (visit == 0 || visit % (c->layers / 2)) return;
    qf_load_gains(c, &qr_model_weights(e->model)->shared.role[QF_ROLE_FINAL_NORM], e->vectors[0]);
    bool changes_stack = qf_layer_of_visit(c, visit) != qf_layer_of_visit(c, visit - c->layers / 2);
    qr_pool_run(e->pool, tokens, hand_over_token,
                &(handover){e, hidden, hidden + tokens * c->hidden, changes_stack});
}

const qr_own_block qr_hrm_text_block = {"hrm_text", .start = start_cycles, .begin_visit = hand_over};
