/* Whether qrun will be able to use a conversion, asked before any work is spent on it. */
#ifndef QUANTIZE_SOURCE_RUNNABLE_H
#define QUANTIZE_SOURCE_RUNNABLE_H

#include "quantize/recipe/recipe.h"
#include "quantize/source/source.h"

/* Bare tensors pass. So does a sound tokenizer of a kind that qrun lacks, since the model still takes ids:
 * `lack` is then a warning that holds no path, and otherwise empty. */
bool qq_check_runnable(const qq_source *source, const qq_recipe *recipe, qf_error *lack, qf_error *err);

#endif
