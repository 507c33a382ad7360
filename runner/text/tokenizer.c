/* Opening a tokenizer, and questions about its tokens. */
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
    return read_stages(tokenizer, err) && (has_tables || build_tables(tokenizer, err)) &&
           qr_added_read(&tokenizer->added, tokenizer->description, &tokenizer->model.vocabulary,
                         &tokenizer->normalizer, err) &&
           check_template_ids(tokenizer, err);
}

static bool load(qr_tokenizer *tokenizer, const char *directory, qf_error *err) {
    static const char name[] = "tokenizer.json";
    bool has_tables = qr_load_saved_tables(tokenizer, directory);
    if (!has_tables)
        tokenizer->description = qf_json_load(directory, name, QR_MAX_TOKENIZER_BYTES, QF_JSON_FOREIGN, err);
    if (!tokenizer->description) return false;
    return read_description(tokenizer, has_tables, err) || qf_fail_in(err, "%s/%s", directory, name);
}

qr_tokenizer *qr_tokenizer_open(const char *directory, qf_error *err) {
    qr_tokenizer *tokenizer = qf_alloc(1, sizeof *tokenizer, err);
    if (tokenizer && load(tokenizer, directory, err)) return tokenizer;
    qr_tokenizer_close(tokenizer);
    return NULL;
}

qr_tokenizer *qr_tokenizer_parse(const void *bytes, size_t size, qf_error *err) {
    qr_tokenizer *tokenizer = qf_alloc(1, sizeof *tokenizer, err);
    if (!tokenizer) return NULL;
    tokenizer->description = qf_json_parse(bytes, size, QF_JSON_FOREIGN, err);
    if (tokenizer->description && read_description(tokenizer, false, err)) return tokenizer;
    qr_tokenizer_close(tokenizer);
    return NULL;
}

qr_tokenizer *qr_tokenizer_of_store(const qf_store *store, qf_error *err) {
    static const char name[] = "tokenizer.json";
    if (store->kind != QF_STORE_GGUF && !json_object_get(store->implied_files, name)) {
        qr_tokenizer *own = qr_tokenizer_open(store->directory.text, err);
        if (!own && !qf_store_has_companion(store, name))
            qf_add_context(err, "there is no tokenizer; name one with --tokenizer");
        return own;
    }
    qf_mapping file;
    if (!qf_store_map_companion(store, name, &file, err)) return NULL;
    qr_tokenizer *tokenizer = qr_tokenizer_parse(file.data, file.size, err);
    if (!tokenizer) qf_add_context(err, "the tokenizer for %s", store->directory.text);
    qf_unmap_file(&file);
    return tokenizer;
}

void qr_tokenizer_close(qr_tokenizer *tokenizer) {
    if (!tokenizer) return;
    qr_added_free(&tokenizer->added);
    qr_normalizer_free(&tokenizer->normalizer);
    qr_pretokenizer_free(&tokenizer->pretokenizer);
    json_decref(tokenizer->description);
    free(tokenizer->tables);
    qf_unmap_file(&tokenizer->saved);
    free(tokenizer);
}

bool qr_tokenizer_fits(const qr_tokenizer *tokenizer, size_t vocab, qf_error *why_not) {
    size_t ids = qr_tokenizer_size(tokenizer);
    return ids <= vocab ||
           qf_fail(why_not, "it has %zu ids and the model only %zu, so it may be another model's", ids,
                   vocab);
}

size_t qr_tokenizer_size(const qr_tokenizer *tokenizer) {
    const qr_added_tokens *added = &tokenizer->added;
    size_t model_size = tokenizer->model.vocabulary.header.id_count;
    size_t added_size = added->count > 0 ? (size_t)added->tokens[added->count - 1].id + 1 : 0;
    return model_size > added_size ? model_size : added_size;
}

int32_t qr_tokenizer_find(const qr_tokenizer *tokenizer, const char *spelling) {
    int32_t id = qr_vocabulary_find(&tokenizer->model.vocabulary, (qr_span){spelling, strlen(spelling)});
    if (id >= 0) return id;
    const qr_added_token *added = qr_added_by_content(&tokenizer->added, spelling);
    return added ? added->id : -1;
}

bool qr_tokenizer_has(const qr_tokenizer *tokenizer, int32_t id) {
    return qr_vocabulary_spelling(&tokenizer->model.vocabulary, id).data ||
           qr_added_by_id(&tokenizer->added, id);
}

bool qr_tokenizer_is_special(const qr_tokenizer *tokenizer, int32_t id) {
    const qr_added_token *added = qr_added_by_id(&tokenizer->added, id);
    return added && added->special;
}
