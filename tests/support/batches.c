#include "tests/support/batches.h"

#include "tests/support/word_model.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define LFS_POINTER "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"

json_t *jobs_of(run_result result, int status) {
    ck_assert_msg(result.status == status, "exit status %d, not %d: %.1500s", result.status, status,
                  result.err);
    return json_object_get(parse_json(result.out), "jobs");
}

char *job_column(const json_t *jobs, const char *key) {
    char *text = "";
    for (size_t i = 0; i < json_array_size(jobs); i++)
        text = format_text("%s%s ", text, text_at(json_array_get(jobs, i), key));
    return text;
}

json_t *job_for(const json_t *jobs, const char *model) {
    size_t i = 0;
    while (i < json_array_size(jobs) && strcmp(text_at(json_array_get(jobs, i), "model"), model) != 0) i++;
    ck_assert_msg(i < json_array_size(jobs), "%s is not among %s", model, job_column(jobs, "model"));
    return json_array_get(jobs, i);
}

char *add_checkpoint(const char *file, size_t rows, const float *weights) {
    char *path = nested_path(file);
    const test_tensor matrix = {"w", "F32", format_text("[%zu, %d]", rows, MODEL_COLUMNS), weights,
                                rows * MODEL_COLUMNS * sizeof *weights};
    write_safetensors(path, &matrix, 1);
    return path;
}

char *add_model(const char *folder, size_t rows) {
    return add_checkpoint(format_text("%s/model.safetensors", folder), rows,
                          random_weights(rows * MODEL_COLUMNS));
}

char *add_llama(const char *folder) {
    nested_path(folder);
    return word_model(folder, WORD_MODEL_VOCAB, true);
}

void link_to(const char *target, const char *name) {
    ck_assert_int_eq(symlink(target, nested_path(name)), 0);
}

bool scratch_has(const char *name) {
    return access(scratch_path(name), F_OK) == 0;
}

const char *add_broken_model(const char *folder, size_t breakage) {
    float *weights = random_weights(MODEL_COLUMNS);
    switch (breakage) {
    case 0:
        write_text(nested_path(format_text("%s/pytorch_model.bin", folder)), "PK");
        return "PyTorch pickle";
    case 1: write_text(add_model(folder, 1), LFS_POINTER); return "Git LFS pointer";
    case 2: ck_assert_int_eq(truncate(add_model(folder, 4), 500), 0); return "cut off";
    case 3:
        write_text(nested_path(format_text("%s/model.safetensors.index.json", folder)),
                   requote("{'weight_map': {'w': 'model-00001-of-00002.safetensors'}}"));
        return "missing shards";
    default:
        weights[7] = NAN;
        add_checkpoint(format_text("%s/model.safetensors", folder), 1, weights);
        return "NaN";
    }
}
