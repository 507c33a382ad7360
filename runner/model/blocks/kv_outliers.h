/* Keeps a model's own outliers out of an integer cache, where they would set the step of every channel.
 * Neither method changes what attention computes.
 *
 * Keys and values are stored without their projection's bias, as are keys with a large one in f16. A value's
 * bias is added to the mix, whose weights add up to 1. A key's adds the same to every score, but for the
 * share that RoPE rotates. That is a sum of the position's cosines and sines, which the engine keeps in f32.
 *
 * The gains of the keys' norm share their size with those of the queries' norm. */
#ifndef RUNNER_MODEL_BLOCKS_KV_OUTLIERS_H
#define RUNNER_MODEL_BLOCKS_KV_OUTLIERS_H

#include "runner/model/state.h"

/* Sets bias[head_dim] to what the cache leaves out of one head, or returns false if it leaves out nothing. */
bool qr_load_uncached_bias(const qr_engine *engine, const qf_modules *modules, qr_kv_half half,
                           size_t kv_head, float *bias);

/* Sets factors[2 * pairs] to those of a position's cosines and sines in a rotated query's product with the
 * rotated bias. */
void qr_find_bias_factors(float *factors, const float *query, const float *bias, size_t pairs, float scale);

/* Moves a factor from each key's gain to the query's. The two channels that RoPE mixes get the same one. */
void qr_balance_gains(float *query_gains, float *key_gains, size_t head_dim, size_t pairs);

#endif
