/* recipe.json: the types that a calibrated conversion ended with and its settings, for --recipe to replay. */
#ifndef QUANTIZE_RECIPE_RECIPE_FILE_H
#define QUANTIZE_RECIPE_RECIPE_FILE_H

#include "quantize/recipe/recipe.h"

#define QQ_RECIPE_NAME "recipe.json"

/* Takes over `types`, which is {tensor name: type}. NULL without memory. */
json_t *qq_recipe_file_json(const qq_recipe *recipe, json_t *types);

/* Reads such a file, or the one in a converted directory, into the recipe. Settings of calibration that the
 * recipe already has win over the file's. */
bool qq_recipe_file_load(qq_recipe *recipe, const char *path, qf_error *err);

#endif
