/* TopoGPT2. It is published with no config, so these keys are our own: see
 * formats/families/topogpt2_config.h. */
#include "formats/families/topogpt2.h"

#include "formats/families/family.h"
#include "formats/families/topogpt2_config.h"

#include <stdio.h>

enum { MAX_SIDE = 32, MAX_SPECTRAL_LAYERS = 4, SPECTRAL_ROLES = 2 * QF_QUATERNION };
_Static_assert(QF_TORUS_SPECTRAL + MAX_SPECTRAL_LAYERS * SPECTRAL_ROLES <= QF_MAX_OWN_ROLES,
               "too many roles");

static void read_config(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s, (qf_decoder_defaults){.context = QF_REQUIRED, .theta = 1e4, .tied = true});
    c->longest = QF_MAX_DIMENSION; /* its own code takes any length */
    if (c->hidden % QF_QUATERNION) qf_reject(s, "hidden_size must be a multiple of 4");
    c->own[0] = qf_setting_size(s, "torus_rings", QF_REQUIRED, MAX_SIDE);
    c->own[1] = qf_setting_size(s, "torus_angles", QF_REQUIRED, MAX_SIDE);
    c->own[2] = qf_setting_size(s, "num_spectral_layers", QF_REQUIRED, MAX_SPECTRAL_LAYERS);
    for (size_t i = 0; i < c->layers; i++) c->layer[i].feed_forward = QF_OWN_FEED_FORWARD;
    if (!qf_setting(s, "num_experts")) return;
    c->experts.count = qf_setting_size(s, "num_experts", QF_REQUIRED, QF_MAX_EXPERTS);
    c->experts.chosen = qf_setting_size(s, "num_experts_per_tok", QF_REQUIRED, c->experts.count);
}

static size_t count_own_roles(const qf_config *c) {
    return QF_TORUS_SPECTRAL + qf_torus_of(c).spectral_layers * SPECTRAL_ROLES;
}

#define TORUS "topo_brain.shared_expert."

/* The bins that are their own mirror images are real, so the imaginary kernel isn't read there. */
static qf_role_info describe_spectral(const qf_torus *t, size_t side, size_t index) {
    size_t bins = qf_torus_bins(t), real_bins = (2 - t->rings % 2) * (2 - t->angles % 2),
           is_imaginary = index / QF_QUATERNION % 2;
    qf_role_info info = {"spectral",
                         true,
                         false,
                         2,
                         bins * side,
                         side,
                         .planes = {t->rings, t->angles / 2 + 1},
                         .parts = bins,
                         .parts_read = bins - is_imaginary * real_bins};
    snprintf(info.module, sizeof info.module, TORUS "spectral_ae.torus_spectral.%zu.k%c_%c$",
             index / SPECTRAL_ROLES, "ri"[is_imaginary], "wxyz"[index % QF_QUATERNION]);
    return info;
}

static qf_role_info describe_own_role(const qf_config *c, size_t index) {
    qf_torus t = qf_torus_of(c);
    size_t width = c->hidden, side = width / QF_QUATERNION;
    const qf_role_info singles[QF_TORUS_PLACING] = {
        [QF_TORUS_PLACING_BIAS] = {"bias", false, false, 1, 1, width, .module = TORUS "torus_proj.0.bias$"},
        [QF_TORUS_ANGLES] = {"angles", false, true, 2, 4, width, .module = TORUS "torus_proj.2"},
        [QF_TORUS_NODES] = {"nodes", false, false, 2, t.rings * t.angles, width,
                            .module = TORUS "node_embed$"},
        [QF_TORUS_EDGES] = {"edges", false, false, 2, 4, QF_QUATERNION, .module = TORUS "edge_quat$"},
        [QF_TORUS_NODE_NET_BIAS] = {"bias", false, false, 1, 1, width, .module = TORUS "node_net.bias$"},
        [QF_TORUS_READOUT_UP] = {"readout_up", true, true, 2, 2 * width, width, .module = TORUS "readout.0"},
        [QF_TORUS_READOUT_DOWN] = {"readout_down", true, true, 2, width, 2 * width,
                                   .module = TORUS "readout.2"},
    };
    if (index < QF_TORUS_PLACING) return singles[index];
    if (index >= QF_TORUS_SPECTRAL) return describe_spectral(&t, side, index - QF_TORUS_SPECTRAL);
    bool places = index < QF_TORUS_NODE_NET;
    qf_role_info info = {places ? "placing" : "node_net", true, false, 2, side, .cols = side};
    snprintf(info.module, sizeof info.module, TORUS "%s.W%c", places ? "torus_proj.0" : "node_net",
             "wxyz"[(index - QF_TORUS_PLACING) % QF_QUATERNION]);
    return info;
}

const qf_architecture qf_topogpt2[] = {
    {"topogpt2", .prefix = "", .layer_prefix = "layers.",
     .modules = {[QF_ROLE_EMBEDDING] = "token_embed",
                 [QF_ROLE_FINAL_NORM] = "final_norm",
                 [QF_ROLE_HEAD] = "lm_head",
                 [QF_ROLE_ATTENTION_NORM] = "norm1",
                 [QF_ROLE_Q] = "attn.q_proj",
                 [QF_ROLE_K] = "attn.k_proj",
                 [QF_ROLE_V] = "attn.v_proj",
                 [QF_ROLE_TEMPERATURE] = "attn.temperature$",
                 [QF_ROLE_OUT] = "attn.o_proj",
                 [QF_ROLE_MLP_NORM] = "norm2",
                 [QF_ROLE_ROUTER] = "topo_brain.router",
                 [QF_ROLE_EXPERT_GATE] = "topo_brain.experts.#.gate_proj",
                 [QF_ROLE_EXPERT_UP] = "topo_brain.experts.#.up_proj",
                 [QF_ROLE_EXPERT_DOWN] = "topo_brain.experts.#.down_proj"},
     .unused = "*.spectral_ae.enc_* *.spectral_ae.dec_* *.attn.rope.* *_expert.edges_[ij] *_expert.edge_type",
     .read_config = read_config, .imply_files = qf_imply_topogpt2_files, .is_not_in_transformers = true,
     .count_own_roles = count_own_roles, .describe_own_role = describe_own_role},
    {0},
};
