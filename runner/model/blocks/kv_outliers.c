#include "runner/model/blocks/kv_outliers.h"

#include <math.h>

/* Under this, a key's bias costs f16 too little to be worth a second product. */
#define LARGE_IN_F16 16.0F

/* After a norm, a key's bias is no longer a constant. */
bool qr_load_uncached_bias(const qr_engine *engine, const qf_modules *modules, qr_kv_half half,
                           size_t kv_head, float *bias) {
    const qf_config *c = engine->config;
    const qf_module *fused = &modules->role[QF_ROLE_QKV],
                    *own = fused->weight ? fused : &modules->role[half == QR_KEYS ? QF_ROLE_K : QF_ROLE_V];
    bool is_integer = qr_kv_is_integer(engine->options.kv);
    if (engine->options.kv == QR_KV_F32 || !c->qkv_bias || !own->bias) return false;
    if (half == QR_KEYS ? modules->role[QF_ROLE_K_NORM].weight != NULL : !is_integer) return false;
    size_t first = own == fused ? qr_qkv_width(c) - (half == QR_KEYS ? 2 : 1) * c->kv_heads * c->head_dim : 0;
    qf_decode_span(&own->bias->tensor, 0, first + kv_head * c->head_dim, c->head_dim, bias);
    return is_integer || qr_peak_of(bias, c->head_dim) >= LARGE_IN_F16;
}

void qr_find_bias_factors(float *factors, const float *query, const float *bias, size_t pairs, float scale) {
    for (size_t a = 0, b = pairs; a < pairs; a++, b++) {
        factors[a] = (query[a] * bias[a] + query[b] * bias[b]) * scale;
        factors[b] = (query[b] * bias[a] - query[a] * bias[b]) * scale;
    }
}

/* A score's error goes as the length of the query times that of the key, which is least when each channel is
 * as large in one as in the other. A channel that either lacks is dropped from both. */
static void balance_channels(float *query_gains, float *key_gains, size_t a, size_t b) {
    float query = fabsf(query_gains[a]) + fabsf(query_gains[b]),
          key = fabsf(key_gains[a]) + fabsf(key_gains[b]), shared = sqrtf(query) * sqrtf(key);
    float to_query = shared == 0 ? 0 : shared / query, to_key = shared == 0 ? 0 : shared / key;
    query_gains[a] *= to_query;
    key_gains[a] *= to_key;
    if (a == b) return;
    query_gains[b] *= to_query;
    key_gains[b] *= to_key;
}

void qr_balance_gains(float *query_gains, float *key_gains, size_t head_dim, size_t pairs) {
    for (size_t i = 0; i < pairs; i++) balance_channels(query_gains, key_gains, i, i + pairs);
    for (size_t i = 2 * pairs; i < head_dim; i++) balance_channels(query_gains, key_gains, i, i);
}
