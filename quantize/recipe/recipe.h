/* What the user asked for: the options that decide a conversion's bytes. */
#ifndef QUANTIZE_RECIPE_RECIPE_H
#define QUANTIZE_RECIPE_RECIPE_H

#include "formats/open/amend.h"
#include "pack/tensor.h"
#include "quantize/recipe/calibration.h"

#define QQ_DEFAULT_TERNARY_THRESHOLD 0.5

/* Which weights share a scale. */
typedef struct {
    bool given; /* if not, the encoding's default applies */
    qf_grouping grouping;
    size_t size; /* with QF_PER_GROUP */
} qq_group;

/* `size` may be QF_WHOLE_ROW. */
static inline qq_group qq_group_of_size(size_t size) {
    return size == QF_WHOLE_ROW ? (qq_group){true, QF_PER_ROW, 0} : (qq_group){true, QF_PER_GROUP, size};
}

typedef struct {
    const qf_encoding *encoding; /* NULL for auto */
    qq_group group;
    bool byte_scales, offsets;
} qq_type;

typedef struct {
    char *glob;
    qq_type type;
} qq_override;

typedef struct {
    qq_type body, head, embedding;
    qq_group body_group;    /* used unless `body` names its own */
    qq_override *overrides; /* the last match wins */
    size_t override_count, override_capacity;
    double ternary_threshold; /* as a share of the mean magnitude */
    bool head_sketch;
    bool for_gguf;            /* keep to what GGUF holds */
    bool any_architecture;    /* convert even what qrun can't run; not part of the JSON */
    qf_amendments amendments; /* nor are these */
    json_t *replayed_types;   /* {tensor name: type} from --recipe, which only overrides beat; or NULL */
    qq_calibration calibration;
} qq_recipe;

qq_recipe qq_default_recipe(void);
void qq_recipe_release(qq_recipe *recipe);

/* These parse "64", "row" or "tensor"; "int4", "int4:64", "int5:32:byte:offsets" or "auto"; and "GLOB=TYPE".
 * Letter case matters only in the glob. */
bool qq_parse_group(qq_group *group, const char *text, qf_error *err);
bool qq_parse_type(qq_type *type, const char *text, qf_error *err);
bool qq_recipe_add_override(qq_recipe *recipe, const char *text, qf_error *err);

/* Fails if the parts of a type, which must not be auto, don't go together. */
bool qq_check_type(qq_type type, qf_error *err);

/* The types with every default filled in. */
qq_type qq_body_type(const qq_recipe *recipe);
qq_type qq_head_type(const qq_recipe *recipe);
qq_type qq_embedding_type(const qq_recipe *recipe);

/* The recipe with its defaults filled in, so that equal recipes give equal JSON. NULL without memory. */
json_t *qq_recipe_json(const qq_recipe *recipe);

/* The description of a tensor of that type, which must not be auto, and the type of a tensor. */
qf_tensor qq_describe(qq_type type, size_t rows, size_t cols);
qq_type qq_type_of(const qf_tensor *tensor);

/* A type as qq_parse_type reads it, such as "int4:32" or "bf16". */
typedef struct {
    char text[48];
} qq_type_name;

qq_type_name qq_name_type(qq_type type);

/* Every encoding's name, as "f32, f16, ...". */
typedef struct {
    char text[256];
} qq_encoding_list;

qq_encoding_list qq_list_encodings(void);

#endif
