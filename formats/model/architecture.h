/* The table of model families: for each, its defaults and which tensor plays which role. */
#ifndef FORMATS_MODEL_ARCHITECTURE_H
#define FORMATS_MODEL_ARCHITECTURE_H

#include "formats/model/config.h"
#include "formats/store/store.h"

typedef enum {
    /* Once in a model. */
    QF_ROLE_EMBEDDING,
    QF_ROLE_POSITIONS,
    QF_ROLE_FINAL_NORM,
    QF_ROLE_HEAD,
    QF_ROLE_LOW_START,
    /* Once in each layer. */
    QF_ROLE_ATTENTION_NORM,
    QF_ROLE_QKV,
    QF_ROLE_GATED_QKV,
    QF_ROLE_ATTENTION_GATE,
    QF_ROLE_Q,
    QF_ROLE_K,
    QF_ROLE_V,
    QF_ROLE_Q_NORM,
    QF_ROLE_K_NORM,
    QF_ROLE_TEMPERATURE,
    QF_ROLE_OUT_NORM,
    QF_ROLE_OUT,
    QF_ROLE_DELTA_QKV,
    QF_ROLE_DELTA_GATE,
    QF_ROLE_DELTA_RATE,
    QF_ROLE_DELTA_STEP,
    QF_ROLE_DELTA_STEP_BIAS,
    QF_ROLE_DELTA_DECAY,
    QF_ROLE_DELTA_TAPS,
    QF_ROLE_DELTA_NORM,
    QF_ROLE_DELTA_OUT,
    QF_ROLE_MLP_NORM,
    QF_ROLE_GATE_UP,
    QF_ROLE_GATE,
    QF_ROLE_UP,
    QF_ROLE_DOWN_NORM,
    QF_ROLE_DOWN,
    QF_ROLE_PLACING_BIAS,
    QF_ROLE_ANGLES,
    QF_ROLE_NODES,
    QF_ROLE_EDGES,
    QF_ROLE_NODE_NET_BIAS,
    QF_ROLE_READOUT_UP,
    QF_ROLE_READOUT_DOWN,
    QF_ROLE_ROUTER,
    /* Several in a layer: see qf_member. A quaternion matrix is four, for w, x, y and z. A spectral layer is
     * two of those, the real and the imaginary. */
    QF_ROLE_PLACING,
    QF_ROLE_NODE_NET,
    QF_ROLE_SPECTRAL,
    QF_ROLE_EXPERT_GATE,
    QF_ROLE_EXPERT_UP,
    QF_ROLE_EXPERT_DOWN,
    QF_KIND_COUNT,
    QF_ROLE_COUNT = QF_ROLE_PLACING + (QF_KIND_COUNT - QF_ROLE_PLACING) * QF_MAX_EXPERTS
} qf_role;

enum { QF_QUATERNION = 4, QF_REPEATED_KINDS = QF_KIND_COUNT - QF_ROLE_PLACING };
_Static_assert(2 * QF_QUATERNION * QF_MAX_SPECTRAL_LAYERS <= QF_MAX_EXPERTS, "each member needs a role");

/* The role of one of several of a kind. The first is the kind itself. */
static inline qf_role qf_member(qf_role kind, size_t index) {
    return (qf_role)(kind + index * QF_REPEATED_KINDS);
}

static inline size_t qf_member_index(qf_role role) {
    return role < QF_KIND_COUNT ? 0 : (role - QF_ROLE_PLACING) / QF_REPEATED_KINDS;
}

static inline qf_role qf_kind_of(qf_role role) {
    return (qf_role)(role - qf_member_index(role) * QF_REPEATED_KINDS);
}

static inline bool qf_is_layer_role(qf_role role) {
    return role >= QF_ROLE_ATTENTION_NORM;
}

/* Such as "q" or "embedding". */
const char *qf_role_name(qf_role role);

/* Whether the role's weight is a matrix that activations are multiplied by, and is worth quantizing. */
bool qf_is_projection(qf_role role);

/* Whether the model has the role, in that layer if it is a layer's. */
bool qf_has_role(const qf_config *config, qf_role role, size_t layer);

/* What a role's tensors must look like under a config. A norm has one row. */
typedef struct {
    size_t rank; /* as converted; a checkpoint's spectral kernels have 4 */
    size_t rows, cols;
    bool has_bias;
} qf_role_shape;

qf_role_shape qf_shape_of(const qf_config *config, qf_role role);

typedef struct qf_settings qf_settings;

struct qf_architecture {
    const char *model_type;
    /* A tensor is named [prefix] + (layer_prefix + N + ".") + module + ".weight" or ".bias".
     * The head never has the prefix. A role whose module is NULL is absent. A module that ends in $ has no
     * ".weight", and in one of several, # stands for the expert or spectral layer and @ for the component. */
    const char *prefix, *layer_prefix;
    const char *modules[QF_KIND_COUNT];
    const char *high_layer_prefix; /* of a second stack, whose numbers start again */
    const char *unused; /* the bare names of tensors that text doesn't need, as qf_matches_any takes them */
    /* If set, the row is only for configs that name this class in "architectures". */
    const char *class_name;
    bool transposed; /* checkpoints hold the layers' matrices as [in, out] */
    /* Reads the family's keys into the config, with the family's defaults. */
    void (*read_config)(qf_config *config, qf_settings *settings);
    /* If not NULL, settles what only the tensors can say. */
    bool (*read_tensors)(qf_config *config, const qf_store *store, qf_error *err);
    /* If not NULL, cuts a checkpoint's fused matrices into the modules that transformers holds: `always`, or
     * only if they can't be used whole. */
    bool (*split_fused)(qf_store *store, bool always, qf_error *err);
};

/* With the family's prefix. `suffix` is such as "weight". */
qf_tensor_name qf_name_tensor(const qf_config *config, qf_role role, size_t layer, const char *suffix);

/* Whether a tensor is a constant that some checkpoints save and no forward pass needs. */
bool qf_is_derived_buffer(const char *name);

/* Whether it is one of the family's `unused`, or a head that a trainer put beside the model's own. */
bool qf_is_unused(const qf_architecture *family, const char *name);

#endif
