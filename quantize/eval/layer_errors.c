#include "quantize/eval/layer_errors.h"

#include "quantize/base/json_build.h"
#include "quantize/eval/divergence.h"
#include "runner/model/layers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Sums of squares. */
typedef struct {
    double error, scale;
} ratio;

typedef struct {
    ratio own, accumulated;
} layer_sums;

struct qq_layer_errors {
    ratio embedding;
    double head_kl;
    size_t tokens, layer_count;
    layer_sums layers[];
};

/* A window's last token is only ever a target. */
static size_t tokens_run(const qq_layer_trace *trace) {
    return trace->reference->windows.length - 1;
}

static size_t first_scored(const qq_layer_trace *trace) {
    return trace->reference->windows.length / 2;
}

static const qf_config *config_of(const qq_layer_trace *trace) {
    return qr_model_config(trace->reference->model);
}

static const qf_model *weights_of(const qr_session *session) {
    return qr_model_weights(qr_session_model(session));
}

static size_t state_size(const qq_layer_trace *trace) {
    return qr_stream_floats(config_of(trace), tokens_run(trace));
}

static float *state_before(const qq_layer_trace *trace, size_t visit) {
    return trace->states + visit * state_size(trace);
}

bool qq_layer_trace_init(qq_layer_trace *trace, const qq_reference *reference, float *const logits[2],
                         qf_error *err) {
    *trace = (qq_layer_trace){.reference = reference, .logits = {logits[0], logits[1]}};
    size_t bytes = state_size(trace) * sizeof(float);
    trace->states = qf_alloc(qf_visit_count(config_of(trace)) + 1, bytes, err);
    trace->input = qf_alloc(1, bytes, err);
    trace->own = qf_alloc(1, bytes, err);
    trace->real = qf_alloc(1, bytes, err);
    return trace->states && trace->input && trace->own && trace->real;
}

void qq_layer_trace_release(qq_layer_trace *trace) {
    free(trace->states);
    free(trace->input);
    free(trace->own);
    free(trace->real);
    *trace = (qq_layer_trace){0};
}

static void enter_visit(const qq_layer_trace *trace, qr_session *session, size_t visit, const float *before,
                        float *input) {
    if (input != before) memcpy(input, before, state_size(trace) * sizeof *input);
    qr_enter_visit(session, visit, input, tokens_run(trace));
}

static void run_visit(const qq_layer_trace *trace, qr_session *session, size_t visit, const float *before,
                      float *output) {
    size_t layer = qf_layer_of_visit(config_of(trace), visit);
    enter_visit(trace, session, visit, before, output);
    qr_run_layer(session, layer, &weights_of(session)->layers[layer], output, tokens_run(trace), NULL);
}

void qq_layer_trace_run(qq_layer_trace *trace, size_t window) {
    const qq_reference *reference = trace->reference;
    trace->ids = reference->windows.tokens.ids + window * reference->windows.length;
    qr_run_embedding(reference->session, &weights_of(reference->session)->shared, trace->ids,
                     tokens_run(trace), trace->states);
    for (size_t i = 0; i < qf_visit_count(config_of(trace)); i++)
        run_visit(trace, reference->session, i, state_before(trace, i), state_before(trace, i + 1));
}

qq_layer_errors *qq_layer_errors_new(size_t layers, qf_error *err) {
    qq_layer_errors *errors = qf_alloc(1, sizeof *errors + layers * sizeof *errors->layers, err);
    if (errors) errors->layer_count = layers;
    return errors;
}

/* Measures got - wanted against wanted - base. A NULL base is zeros. */
static void add_ratio(ratio *sums, const qq_layer_trace *trace, const float *got, const float *wanted,
                      const float *base) {
    size_t hidden = config_of(trace)->hidden;
    for (size_t i = first_scored(trace) * hidden; i < tokens_run(trace) * hidden; i++) {
        double error = (double)got[i] - wanted[i], scale = (double)wanted[i] - (base ? base[i] : 0);
        sums->error += error * error;
        sums->scale += scale * scale;
    }
}

static void add_head(qq_layer_errors *errors, const qq_layer_trace *trace, qr_session *session) {
    const qf_config *config = config_of(trace);
    qr_session *const sessions[] = {trace->reference->session, session};
    for (size_t first = first_scored(trace); first < tokens_run(trace); first += QR_CHUNK_ROWS) {
        size_t rows = qf_min(QR_CHUNK_ROWS, tokens_run(trace) - first);
        const float *hidden = state_before(trace, qf_visit_count(config)) + first * config->hidden;
        for (size_t i = 0; i < QF_COUNT(sessions); i++)
            qr_run_head(sessions[i], &weights_of(sessions[i])->shared, hidden, rows, trace->logits[i], NULL);
        qq_predictions predictions = {trace->logits[0], trace->logits[1], trace->ids + first + 1, rows,
                                      config->vocab};
        qq_divergence divergences[QR_CHUNK_ROWS];
        qq_compare_rows(qr_session_pool(session), &predictions, divergences);
        for (size_t row = 0; row < rows; row++) errors->head_kl += divergences[row].kl;
        errors->tokens += rows;
    }
}

void qq_layer_errors_add(qq_layer_errors *errors, const qq_layer_trace *trace, qr_session *session) {
    qr_run_embedding(session, &weights_of(session)->shared, trace->ids, tokens_run(trace), trace->real);
    add_ratio(&errors->embedding, trace, trace->real, trace->states, NULL);
    for (size_t visit = 0; visit < qf_visit_count(config_of(trace)); visit++) {
        layer_sums *sums = &errors->layers[qf_layer_of_visit(config_of(trace), visit)];
        const float *before = state_before(trace, visit), *output = state_before(trace, visit + 1);
        enter_visit(trace, session, visit, before, trace->input);
        run_visit(trace, session, visit, before, trace->own);
        add_ratio(&sums->own, trace, trace->own, output, trace->input);
        run_visit(trace, session, visit, trace->real, trace->real);
        add_ratio(&sums->accumulated, trace, trace->real, output, NULL);
    }
    add_head(errors, trace, session);
}

static json_t *figure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *relative_error(ratio sums) {
    return figure(sums.error == 0 ? 0 : sqrt(sums.error / sums.scale));
}

json_t *qq_layer_errors_json(const qq_layer_errors *errors) {
    json_t *layers = json_array();
    for (size_t i = 0; i < errors->layer_count; i++)
        layers = qq_json_append(layers, json_pack("{so so so}", "layer", qq_json_size(i), "own_error",
                                                  relative_error(errors->layers[i].own), "accumulated_error",
                                                  relative_error(errors->layers[i].accumulated)));
    return json_pack("{so so so}", "embedding_error", relative_error(errors->embedding), "layers", layers,
                     "head_kl", figure(errors->head_kl / (double)errors->tokens));
}
