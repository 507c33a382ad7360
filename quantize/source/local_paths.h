/* Taking the paths of the machine that saved a model out of its JSON settings. */
#ifndef QUANTIZE_SOURCE_LOCAL_PATHS_H
#define QUANTIZE_SOURCE_LOCAL_PATHS_H

#include <stddef.h>

/* Copies JSON text with each string that is a local path emptied, or made null if its key ends in _file.
 * Every other byte stays, and so do tokens, templates and names like org/name. Any bytes are accepted.
 * `out` has room for `size` bytes. Returns its length, which is `size` only if nothing changed. */
size_t qq_drop_local_paths(char *out, const char *json, size_t size);

#endif
