/* What the user asked of calibration. */
#ifndef QUANTIZE_RECIPE_CALIBRATION_H
#define QUANTIZE_RECIPE_CALIBRATION_H

#include "formats/base/json.h"
#include "formats/base/text.h"

#include <stdint.h>

#define QQ_OWN_TEXT "self"

/* The methods, which --steps names. */
enum {
    QQ_SEARCH = 1,     /* try many scales for each group */
    QQ_FEEDBACK = 2,   /* let the weights not yet rounded make up for those that are */
    QQ_CORRECTION = 4, /* make up for the error of earlier layers */
    QQ_SCALING = 8,    /* give each column a scale that suits its activations */
    QQ_ROTATION = 16,  /* mix the columns, in blocks */
    QQ_ALL_METHODS = 31,
};

enum { QQ_MIN_CALIBRATION_TOKENS = 64, QQ_MAX_CALIBRATION_TOKENS = 1 << 22, QQ_MAX_RANK = 256 };
#define QQ_MAX_OUTLIER_SHARE 0.25

typedef enum { QQ_NO_TARGET, QQ_TARGET_BPW, QQ_TARGET_SIZE, QQ_TARGET_KL, QQ_TARGET_KINDS } qq_target_kind;

typedef struct {
    qq_target_kind kind;
    double value;
} qq_target;

/* All zeros asks for no calibration. */
typedef struct {
    const char *text_name; /* a path, QQ_OWN_TEXT or NULL */
    qf_text text;          /* the file, once loaded */
    size_t tokens;         /* 0 for the default */
    unsigned skipped_methods;
    bool methods_given;
    double outlier_share;
    size_t rank;
    bool outliers_given, rank_given;
    qq_target target;
    bool is_replayed;      /* from a recipe, */
    int64_t replayed_text; /* which was made with the text of this qq_calibration_text_id */
} qq_calibration;

/* Whether there is a text, or a setting that needs one and so takes the model's own. */
bool qq_calibrates(const qq_calibration *calibration);

static inline bool qq_has_target(const qq_calibration *calibration) {
    return calibration->target.kind != QQ_NO_TARGET;
}

/* Reads the text, if it is a file. */
bool qq_calibration_load(qq_calibration *calibration, qf_error *err);

static inline bool qq_uses_method(const qq_calibration *calibration, unsigned method) {
    return !(calibration->skipped_methods & method);
}

size_t qq_calibration_tokens(const qq_calibration *calibration);

/* The CRC-32 of the file's text, or -1 for the model's own. */
int64_t qq_calibration_text_id(const qq_calibration *calibration);

/* Parses the methods to use, such as "search,feedback" or "none". */
bool qq_parse_methods(qq_calibration *calibration, const char *text, qf_error *err);

/* Parses a number above 0, or a size such as "80MB", "1.5 GiB" or "1000". */
bool qq_parse_target(qq_target *target, qq_target_kind kind, const char *text, qf_error *err);

/* Everything but the target, with the defaults filled in. NULL without memory. */
json_t *qq_calibration_json(const qq_calibration *calibration);

/* Takes from such JSON each setting that was not given. */
bool qq_calibration_replay(qq_calibration *calibration, json_t *saved, qf_error *err);

/* Such as {"bits_per_weight": 4.5}. */
json_t *qq_target_json(qq_target target);

#endif
