/* The manifest's own checksum would stop every change, so it is passed over. */
#include "formats/store/manifest.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    qf_error err;
    qf_store store = {QF_STORE_CONVERTED,
                      {"testdata/frozen/v1-calibrated/model"},
                      .manifest = qf_json_parse(data, size, 0, &err)};
    if (store.manifest && qf_manifest_read_tensors(&store, &err) && qf_store_sort(&store, &err))
        use_store(&store);
    qf_store_close(&store);
    return 0;
}
