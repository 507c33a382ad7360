#include "quantize/source/open.h"

#include "formats/open/open.h"
#include "formats/store/gguf_signs.h"
#include "quantize/source/gguf/import.h"

#include <fnmatch.h>

/* A damaged file that is named like a GGUF is told what it lacks as one. */
bool qq_open_store(qf_store *store, const char *path, const qf_amendments *amendments, qf_error *err) {
    bool is_gguf = qf_is_gguf(path) || (fnmatch("*.gguf", path, FNM_CASEFOLD) == 0 && !qf_is_directory(path));
    if (!(is_gguf ? qq_gguf_open(store, path, amendments, err) : qf_store_open(store, path, err)))
        return false;
    if (qf_store_amend(store, amendments, err)) return true;
    qf_store_close(store);
    return false;
}

qr_model *qq_open_model(const char *path, const qf_amendments *amendments, qf_error *err) {
    qf_store store;
    return qq_open_store(&store, path, amendments, err) ? qr_model_of_store(&store, err) : NULL;
}
