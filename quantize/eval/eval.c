/* The reference and the models go through the text together, a few rows of logits at a time. */
#include "quantize/eval/eval.h"

#include "formats/base/text.h"
#include "formats/open/open.h"
#include "quantize/base/json_build.h"
#include "quantize/eval/divergence.h"
#include "quantize/eval/layer_errors.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    qq_evaluated *outcome;
    qr_model *model;
    qr_session *session; /* NULL once the model has failed */
    qq_tally tally;
    qq_layer_errors *layer_errors;
} candidate;

typedef struct {
    const qq_evaluation *evaluation;
    qq_reference reference;
    candidate *candidates;
    size_t count, running;
    float *logits[2]; /* the reference's and a candidate's; [QR_CHUNK_ROWS][vocab] each */
    size_t chunks_done;
} eval_job;

static void close_candidate(candidate *c) {
    free(c->layer_errors);
    qq_tally_release(&c->tally);
    qr_session_free(c->session);
    qr_model_close(c->model);
    *c = (candidate){.outcome = c->outcome};
}

static bool is_intact(const qq_evaluation *evaluation, const qr_model *model, qf_error *err) {
    return evaluation->no_verify || qr_model_check(model, evaluation->options.threads, err);
}

/* The adapter and the tokenizer are the reference's alone. */
static qr_model *open_model(const char *path, qf_amendments amendments, qf_error *err) {
    qf_store store;
    amendments.adapter = amendments.tokenizer = NULL;
    if (!qf_store_open(&store, path, err)) return NULL;
    if (store.manifest || qf_store_amend(&store, &amendments, err)) return qr_model_of_store(&store, err);
    qf_store_close(&store);
    return NULL;
}

static bool open_candidate(candidate *c, const eval_job *job) {
    qf_error *err = &c->outcome->err;
    const qr_windows *windows = &job->reference.windows;
    c->model = open_model(c->outcome->model, job->evaluation->amendments, err);
    if (!c->model || !is_intact(job->evaluation, c->model, err) ||
        !qq_reference_fits(&job->reference, c->model, err) ||
        !qq_tally_init(&c->tally, qr_windows_scored_count(windows), err))
        return false;
    qr_options options = job->evaluation->options;
    options.context = windows->length;
    c->layer_errors = qq_layer_errors_new(qr_model_config(c->model)->layers, err);
    if (c->layer_errors) c->session = qr_session_new(c->model, &options, err);
    return c->session || qf_fail_in(err, "%s", c->outcome->model);
}

static bool open_job(eval_job *job, qq_evaluated *models, size_t count, qf_error *err) {
    if (!qq_reference_open(&job->reference, job->evaluation, err)) return false;
    if (!is_intact(job->evaluation, job->reference.model, err)) return qf_fail_in(err, "the reference");
    size_t row_bytes = qr_model_config(job->reference.model)->vocab * sizeof(float);
    for (size_t i = 0; i < QF_COUNT(job->logits); i++)
        job->logits[i] = qf_alloc(QR_CHUNK_ROWS, row_bytes, err);
    job->candidates = qf_alloc(count, sizeof *job->candidates, err);
    if (!job->logits[0] || !job->logits[1] || !job->candidates) return false;
    for (; job->count < count; job->count++) {
        candidate *c = &job->candidates[job->count];
        c->outcome = &models[job->count];
        if (open_candidate(c, job))
            job->running++;
        else
            close_candidate(c);
    }
    return true;
}

static void close_job(eval_job *job) {
    for (size_t i = 0; i < job->count; i++) close_candidate(&job->candidates[i]);
    free(job->candidates);
    for (size_t i = 0; i < QF_COUNT(job->logits); i++) free(job->logits[i]);
    qq_reference_close(&job->reference);
}

/* Going by layer takes about as long again. */
static bool report_progress(eval_job *job, size_t more_chunks, qf_error *err) {
    size_t chunks = qr_windows_chunk_count(&job->reference.windows) * (job->evaluation->by_layer ? 2 : 1);
    job->chunks_done += more_chunks;
    return qq_report_progress(job->evaluation->progress, (double)job->chunks_done / (double)chunks, err);
}

static bool compare_chunk(const eval_job *job, candidate *c, size_t index) {
    qr_chunk chunk;
    if (!qr_windows_run_chunk(&job->reference.windows, index, c->session, job->logits[1], &chunk,
                              &c->outcome->err))
        return qf_fail_in(&c->outcome->err, "%s", c->outcome->model);
    qq_predictions predictions = {job->logits[0], job->logits[1], chunk.targets, chunk.rows,
                                  qr_model_config(c->model)->vocab};
    qq_divergence divergences[QR_CHUNK_ROWS];
    qq_compare_rows(qr_session_pool(c->session), &predictions, divergences);
    qq_tally_add(&c->tally, divergences, chunk.rows);
    return true;
}

static bool score_text(eval_job *job, qf_error *err) {
    const qq_reference *reference = &job->reference;
    for (size_t index = 0; job->running && index < qr_windows_chunk_count(&reference->windows); index++) {
        qr_chunk chunk;
        if (!qr_windows_run_chunk(&reference->windows, index, reference->session, job->logits[0], &chunk,
                                  err))
            return qf_fail_in(err, "the reference %s", job->evaluation->reference);
        for (candidate *c = job->candidates; c < job->candidates + job->count; c++) {
            if (!report_progress(job, c == job->candidates, err)) return false;
            if (!c->session || compare_chunk(job, c, index)) continue;
            close_candidate(c);
            job->running--;
        }
    }
    return true;
}

/* After score_text, which has checked the ids. */
static bool trace_layers(eval_job *job, qf_error *err) {
    const qr_windows *windows = &job->reference.windows;
    qq_layer_trace trace;
    bool ok = qq_layer_trace_init(&trace, &job->reference, job->logits, err);
    for (size_t window = 0; ok && job->running && window < windows->count; window++) {
        qq_layer_trace_run(&trace, window);
        for (candidate *c = job->candidates; c < job->candidates + job->count; c++)
            if (c->session) qq_layer_errors_add(c->layer_errors, &trace, c->session);
        ok = report_progress(job, qr_windows_chunk_count(windows) / windows->count, err);
    }
    qq_layer_trace_release(&trace);
    return ok;
}

static json_t *statistics_json(qq_tally *tally) {
    qq_statistics s = qq_tally_statistics(tally);
    return json_pack("{sf sf sf sf sf sf sf sf so}", "kl_mean", s.kl_mean, "kl_standard_error",
                     s.kl_standard_error, "kl_median", s.kl_median, "kl_p99", s.kl_p99, "kl_max", s.kl_max,
                     "top1_agreement", s.top1_agreement, "perplexity", s.perplexity, "reference_perplexity",
                     s.reference_perplexity, "tokens", qq_json_size(tally->count));
}

static json_t *method_json(const eval_job *job, const candidate *c) {
    const qq_evaluation *e = job->evaluation;
    const qr_windows *windows = &job->reference.windows;
    const char *text_name = basename(e->text);
    qf_error not_text;
    if (!qf_check_utf8(text_name, strlen(text_name), &not_text)) text_name = "text";
    return json_pack("{so so s{so so} s{ss so} sO ss ss ss}", "windows", qq_json_size(windows->count),
                     "context", qq_json_size(windows->length), "requested", "windows",
                     qq_json_size(e->windows), "context", qq_json_size(e->context), "text", "name", text_name,
                     "crc32", qq_json_size(windows->text_crc32), "reference", job->reference.name,
                     "activations", e->options.exact_activations ? "f32" : "int8", "kv",
                     qr_kv_type_names[e->options.kv], "isa", qr_session_isa(c->session));
}

/* The warnings and, for a converted model, which weights were measured against which. */
static json_t *standing_json(eval_job *job, const candidate *c) {
    const json_t *manifest = qr_model_store(c->model)->manifest;
    size_t filled = job->reference.windows.count, asked = job->evaluation->windows;
    json_t *warnings = json_array(), *standing = json_object();
    if (filled < asked)
        warnings = qq_json_append(
            warnings, json_sprintf("the text fills only %zu of the %zu windows asked for", filled, asked));
    if (!manifest && qr_model_store(job->reference.model)->manifest)
        warnings = qq_json_append(
            warnings, json_string("the reference is converted and the model is not; are they swapped?"));
    if (manifest) {
        qf_error why;
        bool is_source = qq_reference_is_source(&job->reference, manifest, &why);
        if (!is_source) warnings = qq_json_append(warnings, json_string(why.text));
        standing = qq_json_merge(standing, json_pack("{sb sO}", "reference_is_source", is_source,
                                                     "manifest_crc32", json_object_get(manifest, "crc32")));
    }
    return qq_json_set(standing, "warnings", warnings);
}

static void make_result(eval_job *job, candidate *c) {
    json_t *result = qq_json_merge(statistics_json(&c->tally), method_json(job, c));
    if (job->evaluation->by_layer) result = qq_json_merge(result, qq_layer_errors_json(c->layer_errors));
    c->outcome->result = qq_json_merge(result, standing_json(job, c));
    if (!c->outcome->result) qf_set_error(&c->outcome->err, "out of memory");
}

bool qq_evaluate(const qq_evaluation *evaluation, qq_evaluated *models, size_t count, qf_error *err) {
    for (size_t i = 0; i < count; i++) models[i].result = NULL;
    qq_evaluation with_first = *evaluation;
    with_first.model = count ? models[0].model : NULL;
    eval_job job = {.evaluation = &with_first};
    bool ok = open_job(&job, models, count, err) && score_text(&job, err) &&
              (!evaluation->by_layer || trace_layers(&job, err));
    for (size_t i = 0; ok && i < job.count; i++)
        if (job.candidates[i].session) make_result(&job, &job.candidates[i]);
    close_job(&job);
    return ok;
}
