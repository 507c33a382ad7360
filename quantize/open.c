#include "quantize/open.h"

#include "formats/gguf_signs.h"
#include "quantize/gguf/import.h"

#include <fnmatch.h>

/* A damaged file that is named like a GGUF is told what it lacks as one. */
bool qq_open_store(qf_store *store, const char *path, qf_error *err) {
    bool is_gguf = qf_is_gguf(path) || (fnmatch("*.gguf", path, FNM_CASEFOLD) == 0 && !qf_is_directory(path));
    return is_gguf ? qq_gguf_open(store, path, err) : qf_store_open(store, path, err);
}

qr_model *qq_open_model(const char *path, qf_error *err) {
    qf_store store;
    return qq_open_store(&store, path, err) ? qr_model_of_store(&store, err) : NULL;
}

qr_tokenizer *qq_open_tokenizer(const qf_store *store, qf_error *err) {
    if (!store->implied_files) return qr_tokenizer_open(store->directory.text, err);
    qf_mapping file;
    if (!qf_store_map_companion(store, "tokenizer.json", &file, err)) return NULL;
    qr_tokenizer *tokenizer = qr_tokenizer_parse(file.data, file.size, err);
    if (!tokenizer) qf_add_context(err, "the tokenizer of %s", store->files[0].name);
    qf_unmap_file(&file);
    return tokenizer;
}
