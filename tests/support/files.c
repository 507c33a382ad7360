/* Files and programs, for tests. */
#include "tests/support/support.h"

#include "formats/base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

char *read_file(const char *path, size_t *size) {
    qf_error err;
    qf_mapping file;
    assert_ok(qf_map_file(&file, path, &err), err);
    char *copy = memcpy(test_alloc(file.size + 1, 1), file.data, file.size);
    if (size) *size = file.size;
    qf_unmap_file(&file);
    return copy;
}

void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert_msg(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "cannot write %s", path);
}

void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

json_t *parse_json(const char *text) {
    json_error_t problem;
    json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    ck_assert_msg(json, "%s in \"%.500s\"", problem.text, text);
    *(json_t **)test_alloc(1, sizeof(json_t *)) = json; /* stays reachable, so it is not a leak */
    return json;
}

char *copy_directory(const char *source, const char *name) {
    char *target = scratch_path(name);
    ck_assert_int_eq(mkdir(target, 0777), 0);
    DIR *directory = opendir(source);
    ck_assert_msg(directory, "cannot open %s", source);
    for (struct dirent *entry; (entry = readdir(directory));) {
        if (!qf_has_file(source, entry->d_name)) continue;
        size_t size;
        char *data = read_file(format_text("%s/%s", source, entry->d_name), &size);
        write_file(format_text("%s/%s", target, entry->d_name), data, size);
    }
    closedir(directory);
    return target;
}

void update_json_file(const char *path, const char *changes) {
    json_t *json = parse_json(read_file(path, NULL));
    ck_assert_int_eq(json_object_update(json, parse_json(changes)), 0);
    ck_assert_int_eq(json_dump_file(json, path, JSON_INDENT(1)), 0);
}

run_result run_arguments(const char *input, const char *const *arguments) {
    const char *bin = getenv("QQ_BIN");
    char *program = format_text("%s/%s", bin ? bin : "build/bin", arguments[0]);
    char *in = scratch_path(".stdin"), *out = scratch_path(".stdout"), *err = scratch_path(".stderr");
    write_text(in, input ? input : "");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, in, O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, 1, out, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, 2, err, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t child;
    int status;
    ck_assert_msg(!posix_spawn(&child, program, &actions, NULL, (char *const *)arguments, environ),
                  "cannot run %s", program);
    posix_spawn_file_actions_destroy(&actions);
    struct rusage usage;
    ck_assert_int_eq(wait4(child, &status, 0, &usage), child);
    return (run_result){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                        read_file(out, NULL), read_file(err, NULL), usage.ru_maxrss};
}

char *output_of(run_result result) {
    ck_assert_msg(result.status == 0, "exit status %d: %.1500s", result.status, result.err);
    return result.out;
}

void assert_failed(run_result result, int status, const char *message) {
    ck_assert_int_eq(result.status, status);
    assert_contains(result.err, message);
}
