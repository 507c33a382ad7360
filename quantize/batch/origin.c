#include "quantize/batch/origin.h"

#include "formats/store/manifest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    qf_path file;
    char text[16];
} origin_note;

static uint32_t extend(uint32_t crc, const char *text) {
    return qf_crc32_extend(crc, text, strlen(text) + 1);
}

static bool make_note(origin_note *note, const qq_task *task) {
    const char *output = task->output.text, *name = basename(output);
    qf_path root;
    qf_error too_long;
    json_t *manifest = qf_manifest_peek(output);
    char *source = json_dumps(json_object_get(manifest, "source"), JSON_COMPACT | JSON_SORT_KEYS);
    bool ok = source && realpath(task->batch->request->root, root.text) &&
              qf_path_format(&note->file, &too_long, "%.*s.%s.origin", (int)(name - output), output, name);
    if (ok)
        snprintf(note->text, sizeof note->text, "%08x\n",
                 extend(extend(extend(0, root.text), task->job->model->name), source));
    free(source);
    json_decref(manifest);
    return ok;
}

static bool is_written(const origin_note *note) {
    qf_mapping file = {0};
    qf_error absent;
    bool same = qf_map_file(&file, note->file.text, &absent) && file.size == strlen(note->text) &&
                memcmp(file.data, note->text, file.size) == 0;
    qf_unmap_file(&file);
    return same;
}

void qq_note_origin(const qq_task *task) {
    origin_note note;
    FILE *file = make_note(&note, task) && !is_written(&note) ? fopen(note.file.text, "we") : NULL;
    if (!file) return;
    fputs(note.text, file);
    fclose(file);
}

bool qq_has_same_origin(const qq_task *task) {
    origin_note note;
    return make_note(&note, task) && is_written(&note);
}
