#include "formats/families/topogpt2_config.h"
#include "formats/store/safetensors.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    qf_error err;
    qf_store store = {.directory = {"testdata/models/topogpt2"}};
    if (qf_safetensors_parse(&store, data, size, &err) && qf_store_sort(&store, &err) &&
        qf_imply_topogpt2_files(&store, &err))
        use_store(&store);
    qf_store_close(&store);
    return 0;
}
