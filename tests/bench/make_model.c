/* Writes a checkpoint of Qwen2-1.5B's shape, with an untied head and random bf16 weights, for timing.
 * The bytes are the same on every run. */
#include "formats/base/file.h"
#include "pack/half.h"
#include "pack/vectorize.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { HIDDEN = 1536, INNER = 8960, LAYERS = 28, HEADS = 12, KV_HEADS = 2, VOCAB = 151936, CONTEXT = 32768 };
enum { KV_WIDTH = HIDDEN / HEADS * KV_HEADS, CHUNK_WEIGHTS = 1 << 18 };

/* As in trained models of this size. With a norm before every block, activations stay moderate. */
static const float weight_deviation = 0.02F;

typedef struct {
    const char *name;
    size_t rows, cols; /* a vector has no rows */
    float mean;
} tensor_spec;

static const tensor_spec shared_specs[] = {
    {"model.embed_tokens.weight", VOCAB, HIDDEN, 0},
    {"model.norm.weight", 0, HIDDEN, 1},
    {"lm_head.weight", VOCAB, HIDDEN, 0},
};

static const tensor_spec layer_specs[] = {
    {"input_layernorm.weight", 0, HIDDEN, 1},          {"self_attn.q_proj.weight", HIDDEN, HIDDEN, 0},
    {"self_attn.q_proj.bias", 0, HIDDEN, 0},           {"self_attn.k_proj.weight", KV_WIDTH, HIDDEN, 0},
    {"self_attn.k_proj.bias", 0, KV_WIDTH, 0},         {"self_attn.v_proj.weight", KV_WIDTH, HIDDEN, 0},
    {"self_attn.v_proj.bias", 0, KV_WIDTH, 0},         {"self_attn.o_proj.weight", HIDDEN, HIDDEN, 0},
    {"post_attention_layernorm.weight", 0, HIDDEN, 1}, {"mlp.gate_proj.weight", INNER, HIDDEN, 0},
    {"mlp.up_proj.weight", INNER, HIDDEN, 0},          {"mlp.down_proj.weight", HIDDEN, INNER, 0},
};

enum { TENSOR_COUNT = QF_COUNT(shared_specs) + LAYERS * QF_COUNT(layer_specs) };

typedef struct {
    char name[64];
    const tensor_spec *spec;
    size_t first, end; /* among all the file's weights */
} tensor;

static void lay_out(tensor tensors[TENSOR_COUNT]) {
    for (size_t i = 0; i < TENSOR_COUNT; i++) {
        tensor *t = &tensors[i];
        if (i < QF_COUNT(shared_specs)) {
            t->spec = &shared_specs[i];
            snprintf(t->name, sizeof t->name, "%s", t->spec->name);
        } else {
            size_t index = i - QF_COUNT(shared_specs), layer = index / QF_COUNT(layer_specs);
            t->spec = &layer_specs[index % QF_COUNT(layer_specs)];
            snprintf(t->name, sizeof t->name, "model.layers.%zu.%s", layer, t->spec->name);
        }
        t->first = i ? tensors[i - 1].end : 0;
        t->end = t->first + qf_max(t->spec->rows, 1) * t->spec->cols;
    }
}

/* A weight is the sum of the four bytes of a hash of its position, which is close to Gaussian. */
QF_VECTORIZED(void, fill_random, (uint16_t * weights, uint32_t count, uint32_t position, float mean),
              (weights, count, position, mean)) {
    const float sum_mean = 510, sum_deviation = 147.8F;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t hash = (position + i) * 0x9E3779B1U;
        hash = (hash ^ hash >> 16) * 0x85EBCA6BU;
        hash = (hash ^ hash >> 13) * 0xC2B2AE35U;
        hash ^= hash >> 16;
        int32_t sum = (int32_t)((hash & 255) + (hash >> 8 & 255) + (hash >> 16 & 255) + (hash >> 24));
        weights[i] = qf_f32_to_bf16(mean + ((float)sum - sum_mean) * (weight_deviation / sum_deviation));
    }
}

static json_t *describe(const tensor *t) {
    json_int_t rows = (json_int_t)t->spec->rows, cols = (json_int_t)t->spec->cols;
    json_t *shape = rows ? json_pack("[II]", rows, cols) : json_pack("[I]", cols);
    return json_pack("{ss so s[II]}", "dtype", "BF16", "shape", shape, "data_offsets",
                     (json_int_t)t->first * 2, (json_int_t)t->end * 2);
}

static bool write_header(FILE *file, const tensor tensors[TENSOR_COUNT]) {
    json_t *header = json_object();
    bool ok = true;
    for (size_t i = 0; ok && i < TENSOR_COUNT; i++)
        ok = json_object_set_new(header, tensors[i].name, describe(&tensors[i])) == 0;
    char *text = ok ? json_dumps(header, JSON_COMPACT) : NULL;
    json_decref(header);
    if (!text) return false;
    uint64_t padded = qf_round_up(strlen(text), sizeof padded);
    ok = fwrite(&padded, sizeof padded, 1, file) == 1 && fprintf(file, "%-*s", (int)padded, text) > 0;
    free(text);
    return ok;
}

static bool write_weights(FILE *file, const tensor *t) {
    static uint16_t chunk[CHUNK_WEIGHTS];
    for (size_t position = t->first; position < t->end; position += CHUNK_WEIGHTS) {
        size_t count = qf_min(CHUNK_WEIGHTS, t->end - position);
        fill_random(chunk, (uint32_t)count, (uint32_t)position, t->spec->mean);
        if (fwrite(chunk, sizeof *chunk, count, file) != count) return false;
    }
    return true;
}

static bool write_safetensors(FILE *file) {
    static tensor tensors[TENSOR_COUNT];
    lay_out(tensors);
    bool ok = write_header(file, tensors);
    for (size_t i = 0; ok && i < TENSOR_COUNT; i++) ok = write_weights(file, &tensors[i]);
    return ok;
}

static bool write_config(FILE *file) {
    json_t *config =
        json_pack("{ss s[s] ss ss si si si si si si si sf sf sb}", "model_type", "qwen2", "architectures",
                  "Qwen2ForCausalLM", "torch_dtype", "bfloat16", "hidden_act", "silu", "hidden_size", HIDDEN,
                  "intermediate_size", INNER, "num_hidden_layers", LAYERS, "num_attention_heads", HEADS,
                  "num_key_value_heads", KV_HEADS, "vocab_size", VOCAB, "max_position_embeddings", CONTEXT,
                  "rms_norm_eps", 1e-6, "rope_theta", 1e6, "tie_word_embeddings", false);
    bool ok = config && json_dumpf(config, file, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0;
    json_decref(config);
    return ok;
}

static bool save(const char *directory, const char *name, bool (*write_contents)(FILE *), qf_error *err) {
    qf_path path;
    if (!qf_path_join(&path, directory, name, err)) return false;
    FILE *file = fopen(path.text, "wb");
    if (!file) return qf_fail(err, "%s: %s", path.text, strerror(errno));
    bool written = write_contents(file);
    if (fclose(file) == 0 && written) return true;
    qf_set_error(err, "%s: %s", path.text, strerror(errno));
    remove(path.text);
    return false;
}

int main(int argc, char **argv) {
    if (argc != 2 || argv[1][0] == '-') {
        fputs("usage: make_model DIRECTORY\nWrites a random 3.6 GB checkpoint of Qwen2-1.5B's shape.\n",
              stderr);
        return 2;
    }
    const char *directory = argv[1];
    mkdir(directory, 0777); /* it may exist; any real problem shows when a file is opened */
    qf_error err;
    /* The config comes last: make takes it as the sign of a whole model. */
    if (save(directory, "model.safetensors", write_safetensors, &err) &&
        save(directory, "config.json", write_config, &err))
        return 0;
    fprintf(stderr, "make_model: %s\n", err.text);
    return 1;
}
