#include "quantize/source/gguf/families.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const qq_gguf_family families[] = {
    {"llama", "LlamaForCausalLM", QF_SILU, .pairs_rows = true, .has_divisors = true, .has_biases = true},
    {"qwen2", "Qwen2ForCausalLM", QF_SILU, .fills_width = true},
    {"qwen3", "Qwen3ForCausalLM", .activation = QF_SILU},
    {"smollm3", "SmolLM3ForCausalLM", QF_SILU, .pairs_rows = true, .rope_period = 4},
    {"gpt2", "GPT2LMHeadModel", QF_GELU_TANH, .has_biases = true},
};

static const char *const modules[QF_KIND_COUNT] = {
    [QF_ROLE_EMBEDDING] = "token_embd",
    [QF_ROLE_POSITIONS] = "position_embd",
    [QF_ROLE_FINAL_NORM] = "output_norm",
    [QF_ROLE_HEAD] = "output",
    [QF_ROLE_ATTENTION_NORM] = "attn_norm",
    [QF_ROLE_QKV] = "attn_qkv",
    [QF_ROLE_Q] = "attn_q",
    [QF_ROLE_K] = "attn_k",
    [QF_ROLE_V] = "attn_v",
    [QF_ROLE_Q_NORM] = "attn_q_norm",
    [QF_ROLE_K_NORM] = "attn_k_norm",
    [QF_ROLE_OUT] = "attn_output",
    [QF_ROLE_MLP_NORM] = "ffn_norm",
    [QF_ROLE_GATE] = "ffn_gate",
    [QF_ROLE_UP] = "ffn_up",
    [QF_ROLE_DOWN] = "ffn_down",
};

const qq_gguf_family *qq_find_gguf_family(const char *name, qf_error *err) {
    char known[128] = "";
    for (size_t i = 0, used = 0; i < QF_COUNT(families); i++) {
        if (strcmp(name, families[i].name) == 0) return &families[i];
        used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", families[i].name);
    }
    qf_set_error(err, "the architecture \"%.100s\" is not supported in GGUF; these are: %s", name, known);
    return NULL;
}

void qq_gguf_name(char *name, size_t size, qq_gguf_place place) {
    const char *suffix = place.is_bias ? "bias" : "weight";
    if (qf_is_layer_role(place.role))
        snprintf(name, size, "blk.%zu.%s.%s", place.layer, modules[place.role], suffix);
    else
        snprintf(name, size, "%s.%s", modules[place.role], suffix);
}

bool qq_gguf_read_name(qq_gguf_place *place, const char *name) {
    place->layer = strtoul(name + strcspn(name, "0123456789"), NULL, 10);
    place->is_bias = strstr(name, ".bias");
    for (place->role = 0; place->role < QF_KIND_COUNT; place->role++) {
        char expected[64];
        if (!modules[place->role]) continue;
        qq_gguf_name(expected, sizeof expected, *place);
        if (strcmp(name, expected) == 0) return true;
    }
    return false;
}
