#include "quantize/source/converted.h"

#include "formats/store/manifest.h"
#include "quantize/recipe/recipe_file.h"
#include "quantize/source/companions.h"

#include <string.h>

bool qq_is_our_evaluation(const char *path) {
    static const char start[] = "{\n \"kl_mean\"", key[] = "\"manifest_crc32\"";
    qf_mapping file;
    qf_error unreadable;
    if (!qf_map_file(&file, path, &unreadable)) return false;
    bool is_ours = memcmp(file.data, start, qf_min(file.size, strlen(start))) == 0 ||
                   memmem(file.data, file.size, key, strlen(key));
    qf_unmap_file(&file);
    return is_ours;
}

const json_t *qq_file_record(const json_t *manifest, const char *name) {
    return qf_json_get(qf_json_get(manifest, "files"), name);
}

static bool is_as_recorded(const char *directory, const json_t *manifest, const char *name) {
    qf_mapping file = {0};
    qf_error unreadable;
    bool same = qf_map_in(&file, directory, name, &unreadable) &&
                qq_is_recorded(&file, qq_file_record(manifest, name));
    qf_unmap_file(&file);
    return same;
}

bool qq_is_edited(const char *directory, const json_t *manifest, const char *name) {
    return qf_is_editable(name) && qf_has_file(directory, name) && !is_as_recorded(directory, manifest, name);
}

bool qq_is_left_out_of_report(const char *file) {
    return strcmp(file, QQ_REPORT_NAME) == 0 || strcmp(file, QQ_RECIPE_NAME) == 0 ||
           strcmp(file, QF_TOKENIZER_TABLES_NAME) == 0;
}

static json_t *parse_report(const qf_mapping *file, const json_t *listing, qf_error *err) {
    size_t crc;
    if (qf_json_to_size(qf_json_get(listing, "crc32"), &crc) && crc == qf_crc32(file->data, file->size))
        return qf_json_parse(file->data, file->size, 0, err);
    qf_set_error(err, "its checksum is not the manifest's, so it was damaged or edited; convert again");
    return NULL;
}

json_t *qq_report_load(const char *directory, qf_error *err) {
    if (!qf_has_file(directory, QF_MANIFEST_NAME)) {
        qf_set_error(err, "%s is not a converted directory (no %s in it); `qquant convert` makes one",
                     directory, QF_MANIFEST_NAME);
        return NULL;
    }
    json_t *manifest = qf_manifest_load(directory, err), *report = NULL;
    qf_path path;
    qf_mapping file = {0};
    if (manifest && qf_path_join(&path, directory, QQ_REPORT_NAME, err) &&
        qf_map_file(&file, path.text, err)) {
        report = parse_report(&file, qq_file_record(manifest, QQ_REPORT_NAME), err);
        if (!report) qf_add_context(err, "%s", path.text);
    }
    qf_unmap_file(&file);
    json_decref(manifest);
    return report;
}
