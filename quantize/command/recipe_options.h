/* The options that make a recipe, but for the body's type: a command may take one of those or several. */
#ifndef QUANTIZE_COMMAND_RECIPE_OPTIONS_H
#define QUANTIZE_COMMAND_RECIPE_OPTIONS_H

#include "quantize/recipe/recipe.h"
#include "runner/cli/options.h"

typedef struct {
    cli_option rows[19];
} cli_recipe_table;

/* `replayed` is set to the path that --recipe names. */
cli_recipe_table cli_recipe_options(qq_recipe *recipe, const char **replayed);

/* Reads the files that the options name, and settles the defaults that depend on other options. */
bool cli_recipe_load(qq_recipe *recipe, const char *replayed, qf_error *err);

/* NULL if --recipe goes with the other options. `chooses_body` is whether there is a type or a target. */
const char *cli_replay_problem(const qq_recipe *recipe, const char *replayed, bool chooses_body);

/* A cli_option's `parse` for a qq_type. */
bool cli_parse_type(void *type, const char *text, qf_error *err);

#endif
