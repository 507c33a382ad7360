#include "quantize/command/recipe_options.h"

#include "quantize/export/gguf/keep.h"
#include "quantize/recipe/recipe_file.h"

#include <strings.h>

enum { MAX_TERNARY_THRESHOLD = 4 };

bool cli_parse_type(void *type, const char *text, qf_error *err) {
    return qq_parse_type(type, text, err);
}

static bool parse_group(void *group, const char *text, qf_error *err) {
    return qq_parse_group(group, text, err);
}

static bool parse_override(void *recipe, const char *text, qf_error *err) {
    return qq_recipe_add_override(recipe, text, err);
}

static bool parse_methods(void *calibration, const char *text, qf_error *err) {
    return qq_parse_methods(calibration, text, err);
}

static bool parse_destination(void *for_gguf, const char *text, qf_error *err) {
    *(bool *)for_gguf = strcasecmp(text, "gguf") == 0;
    return *(bool *)for_gguf || qf_fail(err, "'%s' is not gguf, the only format that it takes", text);
}

bool cli_recipe_load(qq_recipe *recipe, const char *replayed, qf_error *err) {
    return (!replayed || qq_recipe_file_load(recipe, replayed, err)) &&
           qq_keep_settings_to_gguf(recipe, err) && qq_calibration_load(&recipe->calibration, err);
}

const char *cli_replay_problem(const qq_recipe *recipe, const char *replayed, bool chooses_body) {
    bool chooses =
        chooses_body || recipe->body_group.given || recipe->head.encoding || recipe->embedding.encoding;
    return replayed && chooses ? "--recipe gives every tensor's type; only --set can change one" : NULL;
}

cli_recipe_table cli_recipe_options(qq_recipe *recipe, const char **replayed) {
    qq_calibration *calibration = &recipe->calibration;
    cli_amendment_table amending = cli_amendment_options(&recipe->amendments);
    return (cli_recipe_table){{
        {"group-size", 0, CLI_CUSTOM, &recipe->body_group, "N|row|tensor",
         "weights of the body that share a scale (default 32; a row for ternary)", .parse = parse_group},
        {"head", 0, CLI_CUSTOM, &recipe->head, "TYPE",
         "type of the output head, such as int4:64 (default int8, or the body's float)",
         .parse = cli_parse_type},
        {"embedding", 0, CLI_CUSTOM, &recipe->embedding, "TYPE",
         "type of the embedding, unless tied to the head (same default)", .parse = cli_parse_type},
        {"set", 0, CLI_CUSTOM, recipe, "GLOB=TYPE",
         "type of the tensors whose names match; repeatable, and the last match wins",
         .parse = parse_override},
        {"ternary-threshold", 0, CLI_NUMBER, &recipe->ternary_threshold, "F",
         "ternary weights up to F times the mean magnitude become 0 (default 0.5)",
         .max = MAX_TERNARY_THRESHOLD},
        {"head-sketch", 0, CLI_FLAG, &recipe->head_sketch,
         .help = "also store a 4-bit copy of the head, for qrun --two-stage-head"},
        {"for", 0, CLI_CUSTOM, &recipe->for_gguf, "gguf", "keep to what `qquant export --to gguf` can write",
         .parse = parse_destination},
        cli_tokenizer_option(&recipe->amendments.tokenizer),
        amending.rows[0],
        amending.rows[1],
        amending.rows[2],
        {"any-architecture", 0, CLI_FLAG, &recipe->any_architecture,
         .help = "quantize a model of an unknown model_type, though qrun can't run it"},
        {"recipe", 0, CLI_TEXT, replayed, "FILE",
         .help = "take the types and settings from an earlier conversion's recipe.json"},
        {"calibrate", 0, CLI_TEXT, &calibration->text_name, "FILE|self",
         .help = "fit the weights to this text, or to text that the model writes"},
        {"calibration-tokens", 0, CLI_SIZE, &calibration->tokens, "N",
         "tokens to fit on (default 32768; 16384 for self)", .min = QQ_MIN_CALIBRATION_TOKENS,
         .max = QQ_MAX_CALIBRATION_TOKENS},
        {"steps", 0, CLI_CUSTOM, calibration, "LIST",
         "calibrate with only some of search,feedback,correction,scaling,rotation", .parse = parse_methods},
        {"outliers", 0, CLI_NUMBER, &calibration->outlier_share, "FRACTION",
         "keep this share of each matrix's columns in f16, such as 0.005", .max = QQ_MAX_OUTLIER_SHARE,
         .given = &calibration->outliers_given},
        {"residual-rank", 0, CLI_SIZE, &calibration->rank, "N",
         "store a rank-N fit of each matrix's error in f16", .max = QQ_MAX_RANK,
         .given = &calibration->rank_given},
    }};
}
