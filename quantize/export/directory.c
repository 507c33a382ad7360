#include "quantize/export/directory.h"

#include "formats/base/tree.h"
#include "formats/base/write.h"
#include "quantize/base/json_build.h"
#include "quantize/base/stamp.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define CONFIG_NAME "config.json"

/* Keys of the config: the files that were carried over, and a stamp that covers the whole directory. */
#define CARRIED_KEY "qquant_carried_files"
#define STAMP_KEY "qquant_checksum"

json_t *qq_export_load_config(const qq_export_job *job, size_t flags, qf_error *err) {
    qq_companion file;
    json_t *config = qq_companion_open(&file, &job->source->store, CONFIG_NAME, err)
                         ? qf_json_parse(file.mapping.data, file.mapping.size, flags, err)
                         : NULL;
    if (!config) qf_add_context(err, CONFIG_NAME);
    qq_companion_close(&file);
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
    config = qq_json_set(qq_json_set(config, CARRIED_KEY, carried), STAMP_KEY, json_string(QQ_BLANK_STAMP));
    ok = ok && qq_export_json(job->directory, CONFIG_NAME, config, err);
    json_decref(config);
    return ok;
}

static bool sum_file(uint32_t *sum, const char *directory, const char *name, qf_error *err) {
    qf_mapping file;
    if (!qf_map_in(&file, directory, name, err)) return false;
    *sum += qf_crc32_of_mapping(qf_crc32(name, strlen(name)), &file);
    qf_unmap_file(&file);
    return true;
}

/* Adds up the checksums of the names and contents of all but the config, which are in no order. */
static bool sum_files(uint32_t *sum, const char *directory, qf_error *err) {
    DIR *listing = opendir(directory);
    if (!listing) return qf_fail(err, "cannot list %s: %s", directory, strerror(errno));
    bool ok = true;
    *sum = 0;
    for (const struct dirent *entry; ok && (entry = readdir(listing));)
        if (qf_is_real_entry(entry) && strcmp(entry->d_name, CONFIG_NAME) != 0)
            ok = sum_file(sum, directory, entry->d_name, err);
    closedir(listing);
    return ok;
}

bool qq_stamp_export(const char *directory, qf_error *err) {
    qf_path config;
    uint32_t sum;
    return qf_path_join(&config, directory, CONFIG_NAME, err) && sum_files(&sum, directory, err) &&
           qq_stamp_file(config.text, sum, err);
}

static bool has_stamp_key(const char *directory) {
    qf_error unreadable;
    json_t *config = qf_json_load(directory, CONFIG_NAME, QF_MAX_CONFIG_BYTES, QF_JSON_FOREIGN, &unreadable);
    bool has_key = qf_json_get(config, STAMP_KEY);
    json_decref(config);
    return has_key;
}

bool qq_is_unchanged_export(const char *directory, qf_error *err) {
    if (!has_stamp_key(directory))
        return qf_fail(err,
                       "%s holds other files, not an earlier export with a checksum, and is never replaced",
                       directory);
    qf_path config;
    uint32_t sum;
    return (qf_path_join(&config, directory, CONFIG_NAME, err) && sum_files(&sum, directory, err) &&
            qq_is_stamped(config.text, sum)) ||
           qf_fail(err,
                   "%s is not as qquant exported it: files were changed or added, so it is never replaced; "
                   "choose a new directory",
                   directory);
}
