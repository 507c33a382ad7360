#include "quantize/export/directory.h"

#include "formats/manifest.h"
#include "formats/write.h"
#include "quantize/destination.h"
#include "quantize/json_build.h"

#include <stdlib.h>
#include <string.h>

#define CONFIG_NAME "config.json"

/* A key of the config that marks a directory as ours, and lists the files that were carried over. */
#define CARRIED_KEY "qquant_carried_files"

json_t *qq_export_load_config(const qq_export_job *job, size_t flags, qf_error *err) {
    qf_mapping file;
    if (!qf_store_map_companion(&job->source->store, CONFIG_NAME, &file, err)) return NULL;
    json_t *config = qf_json_parse(file.data, file.size, flags, err);
    if (!config) qf_add_context(err, CONFIG_NAME);
    qf_unmap_file(&file);
    return config;
}

bool qq_export_json(const char *directory, const char *name, const json_t *json, qf_error *err) {
    char *text = json ? json_dumps(json, JSON_INDENT(1)) : NULL;
    bool ok = text ? qf_write_file(directory, name, text, strlen(text), err) : qf_fail(err, "out of memory");
    free(text);
    return ok;
}

bool qq_export_companions(const qq_export_job *job, json_t *config, qf_error *err) {
    const qq_companions *companions = &job->source->companions;
    json_t *carried = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < companions->count; i++) {
        const qq_companion *file = &companions->files[i];
        if (strcmp(file->name, CONFIG_NAME) == 0) continue;
        ok = qf_write_file(job->directory, file->name, file->mapping.data, file->mapping.size, err);
        carried = qq_json_append(carried, json_string(file->name));
    }
    config = qq_json_set(config, CARRIED_KEY, carried);
    ok = ok && qq_export_json(job->directory, CONFIG_NAME, config, err);
    json_decref(config);
    return ok;
}

bool qq_holds_only_an_export(const char *directory, json_t *names, qf_error *err) {
    json_t *config = qf_json_load(directory, CONFIG_NAME, QF_MAX_CONFIG_BYTES, QF_JSON_FOREIGN, err);
    const json_t *carried = qf_json_get(config, CARRIED_KEY);
    names = qq_json_set(names, CONFIG_NAME, json_true());
    for (size_t i = 0; i < json_array_size(carried); i++) {
        const char *name = json_string_value(json_array_get(carried, i));
        if (name) names = qq_json_set(names, name, json_true());
    }
    bool ok = false;
    if (!carried || (qf_has_file(directory, QF_MANIFEST_NAME) && !json_object_get(names, QF_MANIFEST_NAME)))
        qf_set_error(err, "%s holds other files, not an earlier export, and is never replaced", directory);
    else if (!names)
        qf_set_error(err, "out of memory");
    else
        ok = qq_holds_only_ours(directory, names, err);
    json_decref(names);
    json_decref(config);
    return ok;
}
