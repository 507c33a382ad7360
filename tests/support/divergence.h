/* What `qquant eval` makes of one position. */
#ifndef TESTS_SUPPORT_DIVERGENCE_H
#define TESTS_SUPPORT_DIVERGENCE_H

#include "quantize/eval/divergence.h"
#include "tests/support/support.h"

static inline qq_divergence divergence_of_row(const float *reference, const float *logits, size_t vocab,
                                              int32_t target) {
    qf_error err;
    qr_pool *pool = qr_pool_new(1, &err);
    assert_ok(pool, err);
    qq_divergence divergence;
    qq_compare_rows(pool, &(qq_predictions){reference, logits, &target, 1, vocab}, &divergence);
    qr_pool_free(pool);
    return divergence;
}

#endif
