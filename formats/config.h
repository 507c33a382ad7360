/* config.json, reduced to the dimensions and traits that the forward pass tests. */
#ifndef FORMATS_CONFIG_H
#define FORMATS_CONFIG_H

#include "formats/json.h"

#include <stdint.h>

enum {
    QF_MAX_LAYERS = 1024,
    QF_MAX_DIMENSION = 1 << 24,
    QF_MAX_HEADS = 1024,
    QF_MAX_HEAD_DIM = 1024,
    QF_MAX_CONFIG_BYTES = 4 << 20
};

typedef enum { QF_SILU, QF_GELU_TANH, QF_GELU_ERF, QF_RELU2 } qf_activation;
typedef enum { QF_ROPE_DEFAULT, QF_ROPE_LINEAR, QF_ROPE_LLAMA3, QF_ROPE_YARN, QF_ROPE_DIVIDED } qf_rope_type;

typedef struct {
    qf_rope_type type;
    double theta, factor;
    double original_context;                  /* llama3 and YaRN */
    double low_freq_factor, high_freq_factor; /* llama3 */
    double beta_fast, beta_slow;              /* YaRN */
    bool truncate;                            /* YaRN: round the ramp's ends outwards */
    double amplitude;                         /* multiplies cosines and sines */
    float divisors[QF_MAX_HEAD_DIM / 2];      /* of each frequency, with QF_ROPE_DIVIDED */
} qf_rope;

typedef struct {
    bool rope;
    size_t window; /* positions a token sees, itself included; 0 for all */
    float score_scale;
} qf_layer_traits;

/* How a checkpoint holds the weights of its bit-linear modules: see formats/bitnet.h. */
typedef enum { QF_NOT_BITNET, QF_PACKED_DIVIDED, QF_PACKED_MULTIPLIED, QF_MASTER_WEIGHTS } qf_bitnet_form;

typedef struct {
    qf_bitnet_form form;
    bool input_norms; /* each bit-linear module has an RMS norm of its own */
    float input_norm_epsilon;
} qf_bitnet;

typedef struct qf_architecture qf_architecture;

typedef struct {
    const qf_architecture *architecture;
    size_t vocab, hidden, inner, layers, heads, kv_heads, head_dim;
    size_t context; /* the most positions that the model is meant for */
    float norm_epsilon;
    qf_activation activation;
    bool layer_norm;                   /* subtract the mean and add a bias, in place of RMS norm */
    bool qkv_bias, out_bias, mlp_bias; /* which projections have biases */
    bool tied;                         /* what the config says; the model has the last word */
    qf_rope rope;
    qf_bitnet bitnet;
    qf_layer_traits layer[QF_MAX_LAYERS];
} qf_config;

/* Fails, naming the key, on a missing or bad value and on any setting that changes the maths in a way
 * that we don't implement. config->architecture stays NULL if the family itself is unknown. */
bool qf_config_parse(qf_config *config, const json_t *json, qf_error *err);

#endif
