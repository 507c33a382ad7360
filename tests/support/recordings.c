#include "tests/support/recordings.h"

#include "formats/open/open.h"
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

static const qf_entry *find_entry(const qf_store *store, const char *name, const char *dtype) {
    const qf_entry *entry = qf_store_find(store, name);
    ck_assert_msg(entry && strcmp(entry->dtype, dtype) == 0, "the recording has no %s %s", dtype, name);
    return entry;
}

static void *copy_values(const qf_entry *entry) {
    return memcpy(test_alloc(entry->bytes, 1), entry->tensor.part[QF_PART_VALUES], entry->bytes);
}

recording load_recording(const char *directory) {
    qf_error err;
    qf_store store;
    assert_ok(qf_store_open(&store, format_text("%s/expected.safetensors", directory), &err), err);
    const qf_entry *ids = find_entry(&store, "ids", "I32"), *logits = find_entry(&store, "logits", "F32");
    ck_assert_uint_eq(ids->shape[0], logits->shape[0]);
    const qf_entry *prompt = qf_store_find(&store, "prompt");
    recording r = {directory,        logits->shape[0],    logits->shape[1],
                   copy_values(ids), copy_values(logits), prompt ? prompt->shape[0] : 0};
    qf_store_close(&store);
    return r;
}

qr_options exact_options(const char *isa) {
    return (qr_options){.threads = 1, .isa = isa, .kv = QR_KV_F32, .exact_activations = true};
}

float *replay(const recording *r, const char *path, qr_options options, size_t batch) {
    qf_error err;
    qr_model *model = qr_model_open(path, &err);
    assert_ok(model, err);
    return replay_model(r, model, options, batch);
}

float *replay_model(const recording *r, qr_model *model, qr_options options, size_t batch) {
    qf_error err;
    ck_assert_uint_eq(qr_model_config(model)->vocab, r->vocab);
    qr_session *session = qr_session_new(model, &options, &err);
    assert_ok(session, err);
    float *logits = test_alloc(r->tokens * r->vocab, sizeof *logits);
    for (size_t first = 0, count; first < r->tokens; first += count) {
        count = first < r->prompt ? r->prompt : qf_min(batch, r->tokens - first);
        assert_ok(qr_session_feed(session, r->ids + first, count, logits + first * r->vocab, count, &err),
                  err);
    }
    qr_session_free(session);
    qr_model_close(model);
    return logits;
}

void assert_logits_near(const float *logits, const float *expected, size_t rows, size_t vocab,
                        double tolerance, const char *label) {
    float largest = 0;
    for (size_t i = 0; i < rows * vocab; i++) largest = fmaxf(largest, fabsf(expected[i]));
    ck_assert_msg(largest > 0, "%s: the expected logits are all zero", label);
    for (size_t i = 0; i < rows * vocab; i++) {
        double difference = fabsf(logits[i] - expected[i]) / largest;
        if (difference <= tolerance) continue; /* a NaN goes on to fail */
        ck_abort_msg("%s: row %zu, token %zu: %.9g is not %.9g; off by %.3g of the largest logit, over %g",
                     label, i / vocab, i % vocab, logits[i], expected[i], difference, tolerance);
    }
}
