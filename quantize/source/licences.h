/* Telling a model's licence files from private files with names like theirs. */
#ifndef QUANTIZE_SOURCE_LICENCES_H
#define QUANTIZE_SOURCE_LICENCES_H

#include <stdbool.h>

/* Whether the name alone says so, as LICENSE, NOTICE.md and LICENSE-APACHE-2.0.txt do. */
bool qq_is_licence_name(const char *name);

/* That, or a name like LICENSE-ACME on a file that has a licence's wording. */
bool qq_is_licence(const char *directory, const char *name);

#endif
