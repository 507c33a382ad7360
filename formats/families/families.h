/* The table of families. */
#ifndef FORMATS_FAMILIES_FAMILIES_H
#define FORMATS_FAMILIES_FAMILIES_H

#include "formats/model/architecture.h"

/* The rows of the table, and then NULL. */
const qf_architecture *qf_architecture_at(size_t index);

/* NULL when the family is unknown. `class_name` may be NULL. */
const qf_architecture *qf_find_architecture(const char *model_type, const char *class_name);

/* The known model types, separated by commas. */
void qf_list_architectures(char *text, size_t size);

/* The options of all families, in one list. */
enum { QF_OWN_OPTIONS = 2 };
const qf_own_option *qf_own_option_at(size_t index);

/* Fails if the option is another family's. */
bool qf_set_own_option(qf_config *config, size_t index, size_t value, qf_error *err);

#endif
