#include "quantize/batch/found.h"

#include "formats/base/array.h"

#include <stdlib.h>
#include <string.h>

bool qq_discovery_add(qq_discovery *found, const char *name, const char *path, const char *problem,
                      size_t bytes, qf_error *err) {
    if (!QF_RESERVE(found->models, found->capacity, found->count + 1, err)) return false;
    qq_found *model = &found->models[found->count++];
    *model = (qq_found){strdup(name), strdup(path), problem ? strdup(problem) : NULL, bytes};
    return (model->name && model->path && (model->problem || !problem)) || qf_fail(err, "out of memory");
}

void qq_discovery_release(qq_discovery *found) {
    for (size_t i = 0; i < found->count; i++) {
        free(found->models[i].name);
        free(found->models[i].path);
        free(found->models[i].problem);
    }
    free(found->models);
    *found = (qq_discovery){0};
}
