/* config.json, reduced to the dimensions and traits that the forward pass tests. */
#ifndef FORMATS_MODEL_CONFIG_H
#define FORMATS_MODEL_CONFIG_H

#include "formats/base/json.h"

#include <stdint.h>

enum {
    QF_MAX_LAYERS = 1024,
    QF_MAX_DIMENSION = 1 << 24,
    QF_MAX_HEADS = 1024,
    QF_MAX_HEAD_DIM = 1024,
    QF_MAX_TAPS = 16,
    QF_MAX_EXPERTS = 512,
    QF_MAX_ROPES = 2,
    QF_OWN_SETTINGS = 4,
};

typedef enum { QF_SILU, QF_GELU_TANH, QF_GELU_ERF, QF_SIGMOID, QF_RELU2 } qf_activation;
typedef enum { QF_ROPE_DEFAULT, QF_ROPE_LINEAR, QF_ROPE_LLAMA3, QF_ROPE_YARN, QF_ROPE_DIVIDED } qf_rope_type;

typedef struct {
    qf_rope_type type;
    size_t width; /* the first so many values of a head are rotated */
    double theta, factor;
    double original_context;                  /* llama3 and YaRN */
    double low_freq_factor, high_freq_factor; /* llama3 */
    double beta_fast, beta_slow;              /* YaRN */
    bool truncate;                            /* YaRN: round the ramp's ends outwards */
    double amplitude;                         /* multiplies cosines and sines */
    float divisors[QF_MAX_HEAD_DIM / 2];      /* of each frequency, with QF_ROPE_DIVIDED */
} qf_rope;

typedef enum { QF_ATTENTION, QF_DELTA_NET } qf_mixer;
typedef enum { QF_MLP, QF_OWN_FEED_FORWARD /* a block that only this family has */ } qf_feed_forward;

/* The blocks that a layer is made of. Its norms are those among its modules. */
typedef struct {
    qf_mixer mixer;
    qf_feed_forward feed_forward;
    bool has_rope;
    size_t rope;   /* which of the model's */
    size_t window; /* positions a token sees, itself included; 0 for all */
    float score_scale;
} qf_layer_traits;

/* How a checkpoint holds the weights of its bit-linear modules: see formats/model/bitnet.h. */
typedef enum { QF_NOT_BITNET, QF_PACKED_DIVIDED, QF_PACKED_MULTIPLIED, QF_MASTER_WEIGHTS } qf_bitnet_form;

typedef struct {
    qf_bitnet_form form;
    bool input_norms; /* each bit-linear module has an RMS norm of its own */
    float input_norm_epsilon;
} qf_bitnet;

/* Where the gates of attention's output lie among the queries, keys and values. */
typedef enum { QF_NO_GATES, QF_GATES_FIRST, QF_GATES_AFTER_EACH_QUERY } qf_gates;

typedef enum { QF_GAINS, QF_GAINS_LESS_ONE, QF_NO_GAINS } qf_norm_weights;

typedef struct {
    size_t key_heads, value_heads, key_dim, value_dim;
    size_t taps; /* of the convolution */
} qf_delta;

typedef struct {
    size_t count, chosen; /* in a layer, and for each token */
} qf_experts;

typedef struct qf_architecture qf_architecture;

typedef struct {
    const qf_architecture *architecture;
    size_t vocab, hidden, inner, layers, heads, kv_heads, head_dim;
    size_t context; /* the most positions that the model is meant for */
    size_t longest; /* the most that it may be given, which is seldom more */
    float norm_epsilon, embedding_scale;
    qf_norm_weights norm_weights;
    qf_gates gates;
    bool prefix_lm; /* the tokens of the prompt all see each other */
    qf_delta delta; /* these two are zeros in a model without them */
    qf_experts experts;
    size_t streams;              /* hidden states that a token carries from layer to layer; nearly always 1 */
    size_t own[QF_OWN_SETTINGS]; /* for the family's own block, which alone knows what they mean */
    qf_activation activation;
    bool layer_norm;                   /* subtract the mean and add a bias, in place of RMS norm */
    bool qkv_bias, out_bias, mlp_bias; /* which projections have biases */
    bool tied;                         /* what the config says; the model has the last word */
    qf_rope ropes[QF_MAX_ROPES];       /* those that no layer uses may be zeros */
    qf_bitnet bitnet;
    qf_layer_traits layer[QF_MAX_LAYERS];
} qf_config;

/* What a DeltaNet's convolution takes: all queries, all keys, all values. */
static inline size_t qf_delta_channels(const qf_delta *delta) {
    return 2 * delta->key_heads * delta->key_dim + delta->value_heads * delta->value_dim;
}

#endif
