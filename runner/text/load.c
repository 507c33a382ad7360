/* Opening and closing a tokenizer. */
#include "runner/text/tokenizer.h"

#include "runner/text/configure.h"
#include "runner/text/description.h"
#include "runner/text/pipeline.h"
#include "runner/text/saved_tables.h"

#include <stdlib.h>
#include <string.h>

/* The stages that need no vocabulary. */
static bool read_stages(qr_tokenizer *tokenizer, qf_error *err) {
    const json_t *root = tokenizer->description;
    if (!qr_bpe_read(&tokenizer->model, json_object_get(root, "model"), err)) return qf_fail_in(err, "model");
    return qr_normalizer_read(&tokenizer->normalizer, root, err) &&
           qr_pretokenizer_read(&tokenizer->pretokenizer, root, tokenizer->normalizer.count > 0, err) &&
           qr_postprocessor_read(&tokenizer->postprocessor, root, err) &&
           qr_decoding_read(&tokenizer->decoding, root, err);
}

/* Moves the vocabulary and merges from the description into the tables. Nothing else reads them. */
static bool build_tables(qr_tokenizer *tokenizer, qf_error *err) {
    json_t *model = json_object_get(tokenizer->description, "model");
    tokenizer->tables = qr_vocabulary_build(model, err);
    if (!tokenizer->tables) return qf_fail_in(err, "model");
    tokenizer->model.vocabulary = qr_vocabulary_view(tokenizer->tables);
    json_object_del(model, "vocab");
    json_array_clear(json_object_get(model, "merges")); /* the key shows that the model is BPE */
    return true;
}

static bool check_template_ids(const qr_tokenizer *tokenizer, qf_error *err) {
    for (size_t i = 0; i < tokenizer->postprocessor.count; i++) {
        int32_t id = tokenizer->postprocessor.ids[i];
        if (!qr_tokenizer_has(tokenizer, id))
            return qf_fail(err, "post_processor: no token has the id %d", id);
    }
    return true;
}

static bool read_description(qr_tokenizer *tokenizer, bool has_tables, qf_error *err) {
    bool ok = read_stages(tokenizer, err) && (has_tables || build_tables(tokenizer, err)) &&
              qr_added_read(&tokenizer->added, qf_json_get(tokenizer->description, "added_tokens"),
                            &tokenizer->model.vocabulary, &tokenizer->normalizer, err);
    tokenizer->own_size = qr_tokenizer_size(tokenizer);
    return ok;
}

static bool load(qr_tokenizer *tokenizer, const qf_store *store, const qr_tokenizer_config *settings,
                 qf_error *err) {
    const char *name = qr_vocabulary_file(store, settings), *directory = store->directory.text;
    bool is_own = store->kind != QF_STORE_GGUF && !store->displacement,
         has_tables = is_own && qr_load_saved_tables(tokenizer, directory);
    if (!has_tables) tokenizer->description = qr_describe_tokenizer(store, settings, err);
    if (!tokenizer->description) return false;
    if (read_description(tokenizer, has_tables, err))
        return qr_tokenizer_configure(tokenizer, settings, strcmp(name, "tokenizer.json") == 0, err) &&
               (check_template_ids(tokenizer, err) || qf_fail_in(err, "%s", name));
    return qf_fail_in(err, is_own ? "%s/%s%s" : "the tokenizer for %s: %s%s", directory, name,
                      strcmp(name, "vocab.json") == 0 ? " and merges.txt" : "");
}

static bool check_present(const qf_store *store, qf_error *err) {
    if (qf_store_has_tokenizer(store)) return true;
    if (store->kind == QF_STORE_GGUF)
        return qf_fail(err, "%s has no tokenizer.json that can be used: %s", store->files[0].name,
                       store->omission.text);
    return qf_fail(err,
                   "there is no tokenizer; name one with --tokenizer: %s has no tokenizer.json, "
                   "tokenizer.model or vocab.json",
                   store->directory.text);
}

qr_tokenizer *qr_tokenizer_of_store(const qf_store *store, qf_error *err) {
    qr_tokenizer_config settings = {0};
    qr_tokenizer *tokenizer = check_present(store, err) ? qf_alloc(1, sizeof *tokenizer, err) : NULL;
    bool ok = tokenizer && qr_tokenizer_config_load(&settings, store, err) &&
              load(tokenizer, store, &settings, err);
    qr_tokenizer_config_release(&settings);
    if (ok) return tokenizer;
    qr_tokenizer_close(tokenizer);
    return NULL;
}

qr_tokenizer *qr_tokenizer_open(const char *directory, qf_error *err) {
    qf_store store;
    return qf_store_of_files(&store, directory, err) ? qr_tokenizer_of_store(&store, err) : NULL;
}

void qr_tokenizer_close(qr_tokenizer *tokenizer) {
    if (!tokenizer) return;
    qr_added_free(&tokenizer->added);
    qr_normalizer_free(&tokenizer->normalizer);
    qr_pretokenizer_free(&tokenizer->pretokenizer);
    json_decref(tokenizer->description);
    json_decref(tokenizer->added_list);
    json_decref(tokenizer->names);
    free(tokenizer->tables);
    qf_unmap_file(&tokenizer->saved);
    free(tokenizer);
}
