#include "quantize/batch/gguf_files.h"

#include "quantize/source/gguf/header.h"

#include <fnmatch.h>
#include <string.h>

#define PART_ENDING "-00001-of-00002.gguf"
#define COUNT_ENDING "-of-00002.gguf"

static bool is_part(const char *name) {
    return fnmatch("?*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9].gguf", name, FNM_CASEFOLD) == 0;
}

bool qq_is_of_same_split(const char *name, const char *other) {
    size_t length = strlen(name);
    if (!is_part(name) || !is_part(other) || strlen(other) != length) return false;
    size_t count = length - strlen(COUNT_ENDING);
    return strncmp(name, other, length - strlen(PART_ENDING)) == 0 &&
           strcmp(name + count, other + count) == 0;
}

bool qq_name_whole_gguf(qf_path *whole, const char *name, qf_error *err) {
    if (!is_part(name)) return qf_path_format(whole, err, "%s", name);
    return qf_path_format(whole, err, "%.*s.gguf", (int)(strlen(name) - strlen(PART_ENDING)), name);
}

static const char *other_kind(const json_t *metadata) {
    static const struct {
        const char *key, *value, *kind;
    } signs[] = {{"general.type", "mmproj", "a projector for images or sound (mmproj)"},
                 {"general.architecture", "clip", "a projector for images or sound (mmproj)"},
                 {"general.type", "imatrix", "an importance matrix (imatrix)"},
                 {"general.type", "adapter", "an adapter"}};
    for (size_t i = 0; i < QF_COUNT(signs); i++)
        if (qf_json_is(json_object_get(metadata, signs[i].key), signs[i].value)) return signs[i].kind;
    return NULL;
}

bool qq_may_be_gguf_model(const char *path, qf_error *err) {
    qf_store store = {0};
    qf_mapping file = {0};
    json_t *metadata =
        qf_map_file(&file, path, err) ? qq_gguf_parse(&store, file.data, file.size, err) : NULL;
    const char *kind = other_kind(metadata);
    json_decref(metadata);
    qf_store_close(&store);
    qf_unmap_file(&file);
    return !kind || qf_fail(err, "%s is %s, not a language model", path, kind);
}
