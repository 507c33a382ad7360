/* The table of model families: for each, its defaults and which tensor plays which role. */
#ifndef FORMATS_ARCHITECTURE_H
#define FORMATS_ARCHITECTURE_H

#include "formats/config.h"

typedef enum {
    /* Once in a model. */
    QF_ROLE_EMBEDDING,
    QF_ROLE_POSITIONS,
    QF_ROLE_FINAL_NORM,
    QF_ROLE_HEAD,
    /* Once in each layer. */
    QF_ROLE_ATTENTION_NORM,
    QF_ROLE_QKV,
    QF_ROLE_Q,
    QF_ROLE_K,
    QF_ROLE_V,
    QF_ROLE_Q_NORM,
    QF_ROLE_K_NORM,
    QF_ROLE_OUT_NORM,
    QF_ROLE_OUT,
    QF_ROLE_MLP_NORM,
    QF_ROLE_GATE,
    QF_ROLE_UP,
    QF_ROLE_DOWN_NORM,
    QF_ROLE_DOWN,
    QF_ROLE_COUNT
} qf_role;

static inline bool qf_is_layer_role(qf_role role) {
    return role >= QF_ROLE_ATTENTION_NORM;
}

/* Such as "q" or "embedding". */
const char *qf_role_name(qf_role role);

/* Whether the role's weight is a matrix that activations are multiplied by. */
bool qf_is_projection(qf_role role);

/* What a role's tensors must look like under a config. A norm has one row. */
typedef struct {
    size_t rows, cols;
    bool is_vector, has_bias;
} qf_role_shape;

qf_role_shape qf_shape_of(const qf_config *config, qf_role role);

typedef struct qf_settings qf_settings;

struct qf_architecture {
    const char *model_type;
    /* A tensor is named [prefix] + (layer_prefix + N + ".") + module + ".weight" or ".bias".
     * The head never has the prefix. A role whose module is NULL is absent. */
    const char *prefix, *layer_prefix;
    const char *modules[QF_ROLE_COUNT];
    /* If set, the row is only for configs that name this class in "architectures". */
    const char *class_name;
    bool transposed; /* checkpoints hold the layers' matrices as [in, out] */
    /* Reads the family's keys into the config, with the family's defaults. */
    void (*read_config)(qf_config *config, qf_settings *settings);
};

/* NULL when the family is unknown. `class_name` may be NULL. */
const qf_architecture *qf_find_architecture(const char *model_type, const char *class_name);

typedef struct {
    char text[256];
} qf_tensor_name;

/* With the family's prefix. `suffix` is such as "weight". */
qf_tensor_name qf_name_tensor(const qf_architecture *family, qf_role role, size_t layer, const char *suffix);

/* The known model types, separated by commas. */
void qf_list_architectures(char *text, size_t size);

/* Whether a tensor is a constant that some checkpoints save and no forward pass needs. */
bool qf_is_derived_buffer(const char *name);

#endif
