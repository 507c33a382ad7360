#include "quantize/source/runnable.h"

#include "runner/generate/text_files.h"
#include "runner/text/tokenizer.h"

static bool check_given_tokenizer(const qq_source *source, qf_error *err) {
    qr_tokenizer *tokenizer = qr_tokenizer_of_store(&source->store, err);
    bool fits = tokenizer && qr_tokenizer_fits(tokenizer, source->model.config.vocab, err);
    qr_tokenizer_close(tokenizer);
    return fits || qf_fail_in(err, "--tokenizer");
}

bool qq_check_runnable(const qq_source *source, const qq_recipe *recipe, qf_error *lack, qf_error *err) {
    const qf_store *store = &source->store;
    lack->text[0] = '\0';
    if (!source->bound)
        return recipe->any_architecture || !qf_store_has_companion(store, "config.json") ||
               qf_fail(err, "%s; to quantize its tensors all the same, add --any-architecture",
                       source->why_unbound.text);
    qf_error refusal;
    if (!qr_check_text_files(store, &refusal, err)) return false;
    if (refusal.text[0] && qf_store_has_tokenizer(store))
        qf_set_error(lack,
                     "its tokenizer is not supported, so qrun will take only ids; `qrun tokenize` says why");
    return !recipe->amendments.tokenizer || check_given_tokenizer(source, err);
}
