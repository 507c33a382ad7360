/* Questions about an open tokenizer's tokens. */
#include "runner/text/tokenizer.h"

#include "runner/text/pipeline.h"

#include <string.h>

bool qr_tokenizer_fits(const qr_tokenizer *tokenizer, size_t vocab, qf_error *why_not) {
    size_t ids = tokenizer->own_size;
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

json_t *qr_tokenizer_names(const qr_tokenizer *tokenizer) {
    return tokenizer->names;
}

int32_t qr_tokenizer_named(const qr_tokenizer *tokenizer, const char *name) {
    const char *spelling = json_string_value(json_object_get(tokenizer->names, name));
    return spelling ? qr_tokenizer_find(tokenizer, spelling) : -1;
}

const qr_added_tokens *qr_tokenizer_added(const qr_tokenizer *tokenizer) {
    return &tokenizer->added;
}

bool qr_tokenizer_has(const qr_tokenizer *tokenizer, int32_t id) {
    return qr_vocabulary_spelling(&tokenizer->model.vocabulary, id).data ||
           qr_added_by_id(&tokenizer->added, id);
}

bool qr_tokenizer_is_special(const qr_tokenizer *tokenizer, int32_t id) {
    const qr_added_token *added = qr_added_by_id(&tokenizer->added, id);
    return added && added->special;
}
