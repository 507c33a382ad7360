/* Each fuzz_*.c is a libFuzzer target for one parser, and goes on to use what the parser accepted. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "formats/model/model.h"
#include "formats/open/bind.h"

#include <stdlib.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Reads the first and last rows, where a wrong extent would show. */
static inline void decode_ends(const qf_tensor *t) {
    enum { MOST_COLS = 1 << 16 };
    static float row[MOST_COLS];
    if (!t->encoding || !t->rows || !t->cols || t->cols > MOST_COLS) return;
    qf_decode_row(t, 0, row);
    qf_decode_row(t, t->rows - 1, row);
}

static inline void use_store(const qf_store *store) {
    static qf_model model;
    qf_error err;
    for (size_t i = 0; i < store->entry_count; i++) decode_ends(&store->entries[i].tensor);
    qf_model_bind(&model, store, &err);
    qf_model_release(&model);
}

#endif
