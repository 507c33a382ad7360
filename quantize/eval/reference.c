#include "quantize/eval/reference.h"

#include "formats/model/visits.h"
#include "formats/store/manifest.h"
#include "quantize/source/open.h"
#include "quantize/source/provenance.h"
#include "quantize/source/source.h"

#include <string.h>

static const char *directory_of(const qr_model *model) {
    return qr_model_store(model)->directory.text;
}

static const char *source_name(const json_t *manifest) {
    const char *name = json_string_value(json_object_get(json_object_get(manifest, "source"), "name"));
    return name ? name : "model";
}

static json_t *name_reference(const qq_reference *reference) {
    const qf_store *store = qr_model_store(reference->model);
    if (store->manifest) return json_sprintf("%s (converted)", source_name(store->manifest));
    return json_string(qq_name_store(store, reference->evaluation->reference).text);
}

static bool load_windows(qr_windows *windows, const qq_reference *reference, const qr_model *model,
                         qf_error *err) {
    const qq_evaluation *evaluation = reference->evaluation;
    qr_tokenizer *tokenizer = qr_tokenizer_of_store(qr_model_store(model), err);
    if (!tokenizer) return false;
    bool ok = qr_windows_load(windows, evaluation->text, tokenizer, qr_session_context(reference->session),
                              evaluation->windows, err);
    qr_tokenizer_close(tokenizer);
    return ok;
}

static bool open_as_converted(qf_store *store, const qq_evaluation *e, qf_error *err) {
    json_t *manifest = e->model ? qf_manifest_peek(e->model) : NULL;
    qf_amendments amendments = qq_amend_as_converted(e->amendments, manifest);
    amendments.tokenizer = NULL;
    bool ok = qq_open_store(store, e->reference, &amendments, err);
    json_decref(manifest);
    return ok;
}

/* A reference without a tokenizer takes the one that it was given for its conversion. */
static qr_model *open_model(const qq_evaluation *e, qf_error *err) {
    qf_store store;
    if (!open_as_converted(&store, e, err)) return NULL;
    const char *given = e->amendments.tokenizer;
    const char *lent = given ? given : e->model && qf_has_tokenizer(e->model) ? e->model : NULL;
    if (qf_store_has_tokenizer(&store) || qf_store_adopt_tokenizer(&store, lent, err))
        return qr_model_of_store(&store, err);
    qf_store_close(&store);
    return NULL;
}

bool qq_reference_open(qq_reference *reference, const qq_evaluation *evaluation, qf_error *err) {
    *reference = (qq_reference){.evaluation = evaluation, .model = open_model(evaluation, err)};
    if (!reference->model) return qf_fail_in(err, "the reference");
    qr_options exact = {
        .threads = evaluation->options.threads,
        .context = evaluation->context ? evaluation->context : qr_default_window(reference->model),
        .kv = QR_KV_F32,
        .exact_activations = true,
    };
    reference->session = qr_session_new(reference->model, &exact, err);
    if (!reference->session || !load_windows(&reference->windows, reference, reference->model, err))
        return false;
    reference->name = name_reference(reference);
    reference->tensor_crcs = json_object();
    return (reference->name && reference->tensor_crcs) || qf_fail(err, "out of memory");
}

void qq_reference_close(qq_reference *reference) {
    json_decref(reference->tensor_crcs);
    json_decref(reference->name);
    qr_windows_release(&reference->windows);
    qr_session_free(reference->session);
    qr_model_close(reference->model);
    *reference = (qq_reference){0};
}

static bool check_shape(const qf_config *model, const qf_config *reference, qf_error *err) {
    const struct {
        const char *name;
        size_t model, reference;
    } sizes[] = {
        {"vocabulary size", model->vocab, reference->vocab},
        {"number of layers", model->layers, reference->layers},
        {"hidden size", model->hidden, reference->hidden},
        {"MLP size", model->inner, reference->inner},
        {"number of heads", model->heads, reference->heads},
        {"number of key heads", model->kv_heads, reference->kv_heads},
        {"number of layer visits", qf_visit_count(model), qf_visit_count(reference)},
        {"head size", model->head_dim, reference->head_dim},
    };
    for (size_t i = 0; i < QF_COUNT(sizes); i++)
        if (sizes[i].model != sizes[i].reference)
            return qf_fail(err, "its %s is %zu, but the reference's is %zu", sizes[i].name, sizes[i].model,
                           sizes[i].reference);
    return true;
}

/* Files that differ may still mean the same, so their tokens decide. */
static bool check_tokens(const qq_reference *reference, const qr_model *model, qf_error *err) {
    if (!qf_store_has_tokenizer(qr_model_store(model))) return true;
    const qr_windows *wanted = &reference->windows;
    qr_windows own = {0};
    size_t bytes = wanted->count * wanted->length * sizeof(int32_t);
    bool ok = load_windows(&own, reference, model, err) &&
              ((own.count == wanted->count && memcmp(own.tokens.ids, wanted->tokens.ids, bytes) == 0) ||
               qf_fail(err, "its tokenizer and the reference's give different tokens for this text"));
    qr_windows_release(&own);
    return ok;
}

bool qq_reference_fits(const qq_reference *reference, const qr_model *model, qf_error *err) {
    const json_t *manifest = qr_model_store(model)->manifest;
    return ((!manifest || qq_check_same_adapter(qr_model_store(reference->model), manifest, err)) &&
            check_shape(qr_model_config(model), qr_model_config(reference->model), err) &&
            check_tokens(reference, model, err)) ||
           qf_fail_in(err, "%s cannot be compared with %s", directory_of(model),
                      reference->evaluation->reference);
}

static const json_t *tensor_crc(qq_reference *reference, const char *name) {
    const qf_entry *entry = qf_store_find(qr_model_store(reference->model), name);
    if (entry && entry->dtype && !json_object_get(reference->tensor_crcs, name))
        json_object_set_new(reference->tensor_crcs, name,
                            json_integer(qf_crc32(entry->tensor.part[QF_PART_VALUES], entry->bytes)));
    return json_object_get(reference->tensor_crcs, name);
}

static bool has_source_config(const qq_reference *reference, const json_t *manifest) {
    const json_t *copy = json_object_get(json_object_get(manifest, "files"), "config.json");
    qq_companion file;
    qf_error unreadable;
    bool same = qq_companion_open(&file, qr_model_store(reference->model), "config.json", &unreadable) &&
                qq_companion_is_recorded(&file, copy);
    qq_companion_close(&file);
    return same;
}

static bool find_no_difference(qq_reference *reference, const json_t *manifest, qf_error *why) {
    json_t *crcs = json_object_get(json_object_get(manifest, "source"), "tensor_crc32"), *crc;
    const char *name;
    if (qr_model_store(reference->model)->manifest) return qf_fail(why, "it is a conversion itself");
    if (!json_object_size(crcs)) return qf_fail(why, "the manifest has no checksums of the source");
    json_object_foreach (crcs, name, crc) {
        if (!json_equal(crc, tensor_crc(reference, name))) return qf_fail(why, "tensor %s differs", name);
    }
    return has_source_config(reference, manifest) || qf_fail(why, "config.json differs");
}

bool qq_reference_is_source(qq_reference *reference, const json_t *manifest, qf_error *why) {
    return find_no_difference(reference, manifest, why) ||
           qf_fail_in(why,
                      "the reference is not the %s that was converted, so the figures may hold more than "
                      "the conversion's cost",
                      source_name(manifest));
}
