#include "quantize/command/recipe_options.h"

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

cli_recipe_table cli_recipe_options(qq_recipe *recipe) {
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
    }};
}
