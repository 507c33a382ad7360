/* The options that make a recipe, but for the body's type: a command may take one of those or several. */
#ifndef QUANTIZE_COMMAND_RECIPE_OPTIONS_H
#define QUANTIZE_COMMAND_RECIPE_OPTIONS_H

#include "quantize/recipe.h"
#include "runner/cli/options.h"

typedef struct {
    cli_option rows[7];
} cli_recipe_table;

cli_recipe_table cli_recipe_options(qq_recipe *recipe);

/* A cli_option's `parse` for a qq_type. */
bool cli_parse_type(void *type, const char *text, qf_error *err);

#endif
