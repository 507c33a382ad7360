#include "quantize/source/gguf/header.h"
#include "quantize/source/gguf/import.h"
#include "runner/text/tokenizer.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* The sanitizer can't see a read past a mapping, so the header is also parsed from the fuzzer's own bytes. */
static bool parse_in_place(const uint8_t *data, size_t size) {
    qf_error err;
    qf_store store = {0};
    json_t *metadata = qq_gguf_parse(&store, data, size, &err);
    for (size_t i = 0; metadata && i < store.entry_count; i++)
        qf_crc32(store.entries[i].tensor.part[QF_PART_VALUES], store.entries[i].bytes);
    bool ok = metadata != NULL;
    json_decref(metadata);
    qf_store_close(&store);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!parse_in_place(data, size)) return 0;
    char path[32];
    int file = memfd_create("gguf", 0);
    if (write(file, data, size) != (ssize_t)size) abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    qf_error err;
    qf_store store;
    if (qq_gguf_open(&store, path, &(qf_amendments){0}, &err)) {
        use_store(&store);
        qr_tokenizer_close(qr_tokenizer_of_store(&store, &err));
    }
    qf_store_close(&store);
    close(file);
    return 0;
}
