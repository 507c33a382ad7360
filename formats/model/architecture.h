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
    QF_ROLE_START, /* the learned value that a second stream starts from */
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
    QF_ROLE_ROUTER,
    /* The first expert's. Those of the others follow, and then those of the family's own block. */
    QF_ROLE_EXPERT_GATE,
    QF_ROLE_EXPERT_UP,
    QF_ROLE_EXPERT_DOWN,
    QF_KIND_COUNT,
    QF_EXPERT_ROLES = QF_KIND_COUNT - QF_ROLE_EXPERT_GATE,
    QF_MAX_OWN_ROLES = 64,
    QF_MAX_ROLES = QF_ROLE_EXPERT_GATE + QF_EXPERT_ROLES * QF_MAX_EXPERTS + QF_MAX_OWN_ROLES
} qf_role;

static inline qf_role qf_expert_role(qf_role kind, size_t expert) {
    return (qf_role)(kind + expert * QF_EXPERT_ROLES);
}

static inline qf_role qf_own_role(const qf_config *config, size_t index) {
    return (qf_role)(qf_expert_role(QF_ROLE_EXPERT_GATE, config->experts.count) + index);
}

size_t qf_role_count(const qf_config *config);

static inline bool qf_is_layer_role(qf_role role) {
    return role >= QF_ROLE_ATTENTION_NORM;
}

/* Whether the model has the role, in that layer if it is a layer's. */
bool qf_has_role(const qf_config *config, qf_role role, size_t layer);

/* What a role's tensors must look like under a config. A norm has one row. */
typedef struct {
    const char *name;   /* such as "q" or "embedding" */
    bool is_projection; /* a matrix that activations are multiplied by, and that is worth quantizing */
    bool has_bias;
    size_t rank, rows, cols;
    /* If not zeros, a checkpoint holds the weight as [in][out][planes[0]][planes[1]], which we take as a
     * matrix for each plane, one above another. */
    size_t planes[2];
    size_t parts, parts_read; /* if not zeros, the share of the weight that a token meets */
    char module[96];          /* its name in the family; empty if it has none */
} qf_role_info;

qf_role_info qf_describe_role(const qf_config *config, qf_role role);

/* A setting of a family's own block that users may change when they run the model. */
typedef struct {
    const char *flag, *help;
    const char *noun;     /* for messages; a plural */
    size_t setting, most; /* its index in qf_config.own, and its limit */
} qf_own_option;

typedef struct qf_settings qf_settings;

struct qf_architecture {
    const char *model_type;
    /* A tensor is named [prefix] + (layer_prefix + N + ".") + module + ".weight" or ".bias".
     * The head never has the prefix. A role whose module is NULL is absent. A module that ends in $ has no
     * ".weight", and in an expert's, # stands for its number. */
    const char *prefix, *layer_prefix;
    const char *modules[QF_KIND_COUNT];
    const char *upper_layer_prefix; /* of a second stack, whose numbers start again */
    const char *unused; /* the bare names of tensors that text doesn't need, as qf_matches_any takes them */
    /* If set, the row is only for configs that name this class in "architectures". */
    const char *class_name;
    bool transposed; /* checkpoints hold the layers' matrices as [in, out] */
    bool is_not_in_transformers;
    /* Reads the family's keys into the config, with the family's defaults. */
    void (*read_config)(qf_config *config, qf_settings *settings);
    /* If not NULL, settles what only the tensors can say. */
    bool (*read_tensors)(qf_config *config, const qf_store *store, qf_error *err);
    /* If not NULL, cuts a checkpoint's fused matrices into the modules that transformers holds: `always`, or
     * only if they can't be used whole. */
    bool (*split_fused)(qf_store *store, bool always, qf_error *err);
    /* If not NULL, knows a checkpoint that is published with no config.json, and gives it one. */
    bool (*imply_files)(qf_store *store, qf_error *err);

    /* For a family with a block of its own. Each pair is NULL if it isn't needed. */
    size_t (*count_own_roles)(const qf_config *config);
    qf_role_info (*describe_own_role)(const qf_config *config, size_t index);
    size_t (*count_visits)(const qf_config *config); /* see formats/model/visits.h */
    size_t (*layer_of_visit)(const qf_config *config, size_t visit);
    const qf_own_option *options; /* NULL, or ended by a zeroed one */
};

/* With the family's prefix. `suffix` is such as "weight". */
qf_tensor_name qf_name_tensor(const qf_config *config, qf_role role, size_t layer, const char *suffix);

/* Whether a tensor is a constant that some checkpoints save and no forward pass needs. */
bool qf_is_derived_buffer(const char *name);

/* Whether it is one of the family's `unused`, or a head that a trainer put beside the model's own. */
bool qf_is_unused(const qf_architecture *family, const char *name);

#endif
