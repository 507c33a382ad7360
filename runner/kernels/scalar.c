/* The definition of every kernel, and what runs on a CPU that has none of the other levels. */
#include "runner/kernels/kernels.h"

#include "pack/half.h"
#include "pack/scales.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Vectorised, because a bit-linear module does this on every path. */
QF_VECTORIZED(void, round_activations,
              (float *y, const float *x, size_t count, float least, float largest_code),
              (y, x, count, least, largest_code)) {
    uint32_t bits = qf_float_bits(least); /* magnitudes order as their bits do */
    for (size_t i = 0; i < count; i++) {
        uint32_t magnitude = qf_float_bits(fabsf(x[i]));
        bits = magnitude > bits ? magnitude : bits;
    }
    float largest = qf_bits_float(bits), inverse = largest_code / largest, scale = largest / largest_code;
    for (size_t i = 0; i < count; i++) y[i] = rintf(x[i] * inverse) * scale;
}

void qr_round_activations(float *y, const float *x, size_t count, float least) {
    round_activations(y, x, count, least, QR_LARGEST_BYTE);
}

static void round_input(const qr_input *input, size_t token, int largest_code) {
    const float *x = input->values + token * input->cols;
    float *y = (float *)input->rounded + token * input->cols;
    for (size_t col = 0; col < input->cols; col += input->span)
        round_activations(y + col, x + col, qf_min(input->span, input->cols - col),
                          qr_least_magnitude(largest_code), (float)largest_code);
}

static void round_to_bytes(const qr_input *input, size_t token) {
    round_input(input, token, QR_LARGEST_BYTE);
}

static void round_to_words(const qr_input *input, size_t token) {
    round_input(input, token, QR_LARGEST_WORD);
}

static void multiply_decoded(const qr_product *p, const float *x) {
    size_t cols = p->input->cols;
    float *weights = p->scratch;
    for (size_t row = p->first; row < p->end; row++) {
        qf_decode_row(p->weights, row, weights);
        for (size_t token = 0; token < p->input->tokens; token++) {
            double sum = 0;
            for (size_t col = 0; col < cols; col++) sum += (double)weights[col] * x[token * cols + col];
            p->out[token * p->stride + row - p->first] = (float)sum;
        }
    }
}

static void multiply_exact(const qr_product *p) {
    multiply_decoded(p, p->input->values);
}

static void multiply_rounded(const qr_product *p) {
    multiply_decoded(p, p->input->rounded);
}

static double signed_sum(const int8_t *trits, const float *x, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += trits[i] > 0 ? x[i] : trits[i] < 0 ? -x[i] : 0;
    return sum;
}

/* Activations are only added and subtracted; each group's sum is then scaled. */
static void multiply_ternary_exact(const qr_product *p) {
    const qf_tensor *w = p->weights;
    size_t groups = qf_row_groups(w), group_cols = qf_group_cols(w);
    float *scales = p->scratch;
    int8_t *trits = (int8_t *)(scales + groups);
    for (size_t row = p->first; row < p->end; row++) {
        qf_load_scales(w, row, 0, groups, scales);
        w->encoding->load_codes(w, row, 0, w->cols, trits);
        for (size_t token = 0; token < p->input->tokens; token++) {
            const float *x = p->input->values + token * w->cols;
            double sum = 0;
            for (size_t col = 0; col < w->cols; col += group_cols)
                sum += scales[col / group_cols] *
                       signed_sum(trits + col, x + col, qf_min(group_cols, w->cols - col));
            p->out[token * p->stride + row - p->first] = (float)sum;
        }
    }
}

static qr_matmul choose_matmul(const qf_tensor *weights, size_t tokens, qr_precision precision) {
    (void)tokens;
    if (precision == QR_BYTES && qf_is_quantized(weights->encoding))
        return (qr_matmul){round_to_bytes, .multiply = multiply_rounded};
    if (precision == QR_WORDS && weights->encoding->id == QF_INT8)
        return (qr_matmul){round_to_words, .multiply = multiply_rounded};
    return (qr_matmul){NULL, .multiply = weights->encoding->id == QF_TERNARY ? multiply_ternary_exact
                                                                             : multiply_exact};
}

static void normalize(float *y, const float *x, const float *weight, size_t count, float epsilon,
                      bool center) {
    double mean = 0, variance = 0;
    for (size_t i = 0; center && i < count; i++) mean += x[i] / (double)count;
    for (size_t i = 0; i < count; i++) variance += (x[i] - mean) * (x[i] - mean) / (double)count;
    double scale = 1 / sqrt(variance + epsilon);
    for (size_t i = 0; i < count; i++) y[i] = (float)((x[i] - mean) * scale * weight[i]);
}

static double activation(double x, qf_activation f) {
    switch (f) {
    case QF_SILU: return x / (1 + exp(-x));
    case QF_GELU_TANH: return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case QF_GELU_ERF: return x * (1 + erf(x / M_SQRT2)) / 2;
    case QF_SIGMOID: return 1 / (1 + exp(-x));
    default: return x < 0 ? 0 : x * x;
    }
}

static void activate(float *y, const float *x, const float *gated, size_t count, qf_activation f) {
    for (size_t i = 0; i < count; i++) y[i] = (float)(activation(x[i], f) * (gated ? gated[i] : 1));
}

static void rotate(float *x, const float *cosines, const float *sines, size_t pairs) {
    for (size_t i = 0; i < pairs; i++) {
        float a = x[i], b = x[i + pairs];
        x[i] = a * cosines[i] - b * sines[i];
        x[i + pairs] = b * cosines[i] + a * sines[i];
    }
}

static void add_scaled(float *y, const float *x, float factor, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] += x[i] * factor;
}

static float exponentiate(float *x, float peak, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        x[i] = expf(x[i] - peak);
        total += x[i];
    }
    return (float)total;
}

static float score_of(const qr_kv_head *cache, const float *query, size_t position) {
    double score = 0;
    for (size_t d = 0; d < cache->head_dim; d++)
        score += (double)query[d] * qr_kv_load(cache, QR_KEYS, position, d);
    return (float)score;
}

static void attend(const qr_attention *a, qr_attended *result) {
    size_t width = qr_kv_width(a->cache.head_dim);
    for (size_t row = 0; row < a->rows; row++) {
        float *mix = memset(result->mix + row * width, 0, width * sizeof(float)), peak = -FLT_MAX, total = 0;
        for (size_t position = a->first[row]; position < a->end[row]; position++) {
            float score = score_of(&a->cache, a->queries + row * width, position);
            if (a->extra_queries)
                score += score_of(&a->extra_keys,
                                  a->extra_queries + row * qr_kv_width(a->extra_keys.head_dim), position);
            float new_peak = fmaxf(peak, score);
            float fade = expf(peak - new_peak), weight = expf(score - new_peak);
            for (size_t d = 0; d < a->cache.head_dim; d++)
                mix[d] = mix[d] * fade + weight * qr_kv_load(&a->cache, QR_VALUES, position, d);
            total = total * fade + weight;
            peak = new_peak;
        }
        result->peak[row] = peak;
        result->total[row] = total;
    }
}

static void add_products(float *y, const float *x, const float *factors, size_t count) {
    for (size_t i = 0; i < count; i++) y[i] += x[i] * factors[i];
}

static void update_delta(float *state, const qr_delta *d, float *out) {
    for (size_t col = 0; col < d->value_dim; col++) {
        double recalled = 0, read = 0;
        for (size_t row = 0; row < d->key_dim; row++)
            recalled += (double)d->key[row] * d->decay * state[row * d->value_dim + col];
        for (size_t row = 0; row < d->key_dim; row++) {
            float *cell = &state[row * d->value_dim + col];
            *cell = (float)((double)*cell * d->decay +
                            (double)d->rate * d->key[row] * (d->value[col] - recalled));
            read += (double)*cell * d->query[row];
        }
        out[col] = (float)read;
    }
}

uint32_t qr_read_memory_scalar(const void *data, size_t size, bool prefetches) {
    (void)prefetches;
    uint32_t sum = 0;
    for (size_t at = 0; at < size; at += sizeof sum) {
        uint32_t word;
        memcpy(&word, (const uint8_t *)data + at, sizeof word);
        sum += word;
    }
    return sum;
}

const qr_kernels qr_kernels_scalar = {choose_matmul, normalize, activate,     rotate,      add_scaled,
                                      exponentiate,  attend,    add_products, update_delta};
