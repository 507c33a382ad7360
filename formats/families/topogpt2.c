/* TopoGPT2. It is published with no config, so these keys are our own: see
 * formats/families/topogpt2_config.h. */
#include "formats/families/family.h"

static void read_config(qf_config *c, qf_settings *s) {
    qf_read_decoder(c, s, (qf_decoder_defaults){.context = QF_REQUIRED, .theta = 1e4, .tied = true});
    c->longest = QF_MAX_DIMENSION; /* its own code takes any length */
    if (c->hidden % QF_QUATERNION) qf_reject(s, "hidden_size must be a multiple of 4");
    qf_torus *torus = &c->torus;
    torus->rings = qf_setting_size(s, "torus_rings", QF_REQUIRED, QF_MAX_TORUS_SIDE);
    torus->angles = qf_setting_size(s, "torus_angles", QF_REQUIRED, QF_MAX_TORUS_SIDE);
    torus->spectral_layers = qf_setting_size(s, "num_spectral_layers", QF_REQUIRED, QF_MAX_SPECTRAL_LAYERS);
    if (!qf_setting(s, "num_experts")) return;
    torus->experts = qf_setting_size(s, "num_experts", QF_REQUIRED, QF_MAX_EXPERTS);
    torus->chosen_experts = qf_setting_size(s, "num_experts_per_tok", QF_REQUIRED, torus->experts);
}

#define TORUS "topo_brain.shared_expert."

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
                 [QF_ROLE_PLACING] = TORUS "torus_proj.0.W@",
                 [QF_ROLE_PLACING_BIAS] = TORUS "torus_proj.0.bias$",
                 [QF_ROLE_ANGLES] = TORUS "torus_proj.2",
                 [QF_ROLE_NODES] = TORUS "node_embed$",
                 [QF_ROLE_SPECTRAL] = TORUS "spectral_ae.torus_spectral.#.k@$",
                 [QF_ROLE_EDGES] = TORUS "edge_quat$",
                 [QF_ROLE_NODE_NET] = TORUS "node_net.W@",
                 [QF_ROLE_NODE_NET_BIAS] = TORUS "node_net.bias$",
                 [QF_ROLE_READOUT_UP] = TORUS "readout.0",
                 [QF_ROLE_READOUT_DOWN] = TORUS "readout.2",
                 [QF_ROLE_ROUTER] = "topo_brain.router",
                 [QF_ROLE_EXPERT_GATE] = "topo_brain.experts.#.gate_proj",
                 [QF_ROLE_EXPERT_UP] = "topo_brain.experts.#.up_proj",
                 [QF_ROLE_EXPERT_DOWN] = "topo_brain.experts.#.down_proj"},
     .unused = "*.spectral_ae.enc_* *.spectral_ae.dec_* *.attn.rope.* *_expert.edges_[ij] *_expert.edge_type",
     .read_config = read_config},
    {0},
};
