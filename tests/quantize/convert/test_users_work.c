/* No command loses what a user has edited, added or converted from. */
#include "formats/base/tree.h"
#include "tests/support/batches.h"
#include "tests/support/gguf.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char suite_name[] = "users_work";

#define MODEL scratch_path("out/m/int4")
#define RECONVERT(...) RUN("qquant", "convert", scratch_path("in/m"), "-o", MODEL, "--force", __VA_ARGS__)
#define EXPORT(model, format, name)                                                                          \
    RUN("qquant", "export", model, "--to", format, "-o", scratch_path(name), "--force")
#define EDITED_SETTINGS "{\"max_new_tokens\": 3, \"do_sample\": false}"
#define EDITED_TEMPLATE "{{ messages[0].content }} b"

/* Stands in for the C library's in this process, to imitate a filesystem such as exFAT. */
int linkat(int fromfd, const char *from, int tofd, const char *to, int flags) {
    (void)fromfd, (void)from, (void)tofd, (void)to, (void)flags;
    errno = EPERM;
    return -1;
}

static char *stored(const char *name) {
    return nested_path(format_text("out/m/int4/%s", name));
}

static void convert_and_edit(void) {
    add_llama("in/m");
    write_text(scratch_path("in/m/generation_config.json"), "{\"max_new_tokens\": 9}");
    write_text(scratch_path("in/m/chat_template.jinja"), "{{ messages[0].content }}");
    JOBS(0, "-t", "int4");
    write_text(stored("generation_config.json"), EDITED_SETTINGS);
    write_text(stored("chat_template.jinja"), EDITED_TEMPLATE);
}

static void assert_edited(const char *directory) {
    ck_assert_str_eq(read_file(format_text("%s/generation_config.json", directory), NULL), EDITED_SETTINGS);
    ck_assert_str_eq(read_file(format_text("%s/chat_template.jinja", directory), NULL), EDITED_TEMPLATE);
}

static void assert_batch(const char *status) {
    ck_assert_str_eq(text_at(job_for(JOBS(0, "-t", "int4"), "m"), "status"), status);
}

START_TEST(edits_run_and_verify) {
    convert_and_edit();
    ck_assert_str_eq(output_of(RUN("qrun", "generate", MODEL, "-p", "a")),
                     output_of(RUN("qrun", "generate", MODEL, "-p", "a", "-n", "3", "--temperature", "0")));
    const char *notes = output_of(RUN("qquant", "verify", MODEL, "--source", scratch_path("in/m")));
    assert_contains(notes, "generation_config.json: edited");
    assert_contains(notes, "chat_template.jinja: edited");
    output_of(EXPORT(MODEL, "safetensors", "floats"));
    assert_edited(scratch_path("floats"));

    ck_assert_int_eq(unlink(stored("chat_template.jinja")), 0);
    assert_contains(output_of(RUN("qquant", "verify", MODEL)), "chat_template.jinja: removed");
    assert_batch("current");

    write_text(stored("generation_config.json"), "{\"max_new");
    assert_failed(RUN("qquant", "verify", MODEL), 3, "generation_config.json");
    assert_failed(BATCH("-t", "int4"), 1, "generation_config.json");
    ck_assert_str_eq(read_file(stored("generation_config.json"), NULL), "{\"max_new");
}
END_TEST

START_TEST(edits_outlast_reruns) {
    convert_and_edit();
    assert_batch("current");
    ck_assert_int_eq(truncate(stored("weights.codes"), 1), 0);
    assert_batch("converted");
    assert_edited(MODEL);
    assert_failed(RECONVERT("-t", "int8"), 0, "keeping your");
    assert_edited(MODEL);

    write_text(scratch_path("in/m/chat_template.jinja"), "another model's");
    assert_failed(RECONVERT("-t", "int4"), 1, "chat_template.jinja was edited");
    assert_edited(MODEL);
    ck_assert_int_eq(unlink(stored("chat_template.jinja")), 0);
    output_of(RECONVERT("-t", "int4"));
    ck_assert_str_eq(read_file(stored("chat_template.jinja"), NULL), "another model's");
}
END_TEST

START_TEST(added_files_are_noted_and_kept) {
    add_llama("in/m");
    output_of(RUN("qquant", "convert", gguf_path("gpt2-style"), "-o", MODEL, "-t", "f16"));
    output_of(RUN("qquant", "report", MODEL, "--html", stored("report.html")));
    output_of(EXPORT(MODEL, "gguf", "out/m/int4/a.gguf"));
    write_text(stored(".git/refs/main"), "abc");
    write_text(stored("eval.json"), "{\"mmlu\": 0.3}");
    link_to("nowhere", "out/m/int4/link");
    const char *page = read_file(stored("report.html"), NULL);
    assert_contains(output_of(RUN("qquant", "verify", MODEL)), "a.gguf: added");

    output_of(RECONVERT("-t", "int4"));
    assert_batch("current");
    assert_contains(list_directory(MODEL), " link ");
    ck_assert(qf_is_gguf(stored("a.gguf")) && strcmp(read_file(stored("report.html"), NULL), page) == 0);
    ck_assert_str_eq(read_file(stored(".git/refs/main"), NULL), "abc");
    ck_assert_str_eq(read_file(stored("eval.json"), NULL), "{\"mmlu\": 0.3}");

    write_text(stored("LICENSE"), "mine");
    write_text(scratch_path("in/m/LICENSE"), "theirs");
    assert_failed(RECONVERT("-t", "int4"), 1, "LICENSE was added");
}
END_TEST

START_TEST(files_are_copied_where_they_cannot_be_linked) {
    write_text(nested_path("from/inner/file"), "mine");
    link_to("inner/file", "from/link");
    ck_assert_int_eq(chmod(scratch_path("from/inner/file"), 0640), 0);
    qf_error err;
    assert_ok(qf_clone_tree(scratch_path("from"), scratch_path("to"), &err), err);
    assert_ok(qf_remove_tree(scratch_path("from"), &err), err);
    ck_assert_str_eq(read_file(scratch_path("to/link"), NULL), "mine");
    struct stat status;
    ck_assert(stat(scratch_path("to/inner/file"), &status) == 0 && (status.st_mode & 0777) == 0640);
}
END_TEST

START_TEST(an_evaluation_replaces_only_ours_and_outlasts_a_repair) {
    write_calibration_inputs();
    CONVERT(SOURCE);
    const char *file = scratch_path("out/eval.json");
    const char *const eval[] = {"qquant", "eval", OUT,           "--reference", SOURCE,
                                "--text", TEXT,   "--windows=1", NULL};
    write_text(file, "{\"mmlu\": 0.3}");
    assert_failed(run_arguments(NULL, eval), 1, "not an evaluation that qquant saved");
    ck_assert_str_eq(read_file(file, NULL), "{\"mmlu\": 0.3}");
    write_text(file, "{\n \"kl_");
    output_of(run_arguments(NULL, eval));
    CONVERT(SOURCE);
    ck_assert(scratch_has("out/eval.json"));
}
END_TEST

static const struct {
    const char *format, *name, *weights;
} exports[] = {{"gguf", "a.gguf", "a.gguf"},
               {"safetensors", "floats", "floats/model.safetensors"},
               {"plain-planes", "planes", "planes/model_norm_weight.fp16"}};

/* The last row, and the only kind that cannot be a source. */
enum { PLANES_ROW = QF_COUNT(exports) - 1 };

START_TEST(a_changed_export_is_not_replaced) {
    const char *model = _i == PLANES_ROW ? "testdata/plain-planes/tied" : OUT;
    CONVERT(gguf_path("gpt2-style"), "-t", "f16");
    for (size_t round = 0; round < 2; round++) output_of(EXPORT(model, exports[_i].format, exports[_i].name));
    const char *path = scratch_path(exports[_i].weights);
    size_t size;
    char *bytes = read_file(path, &size);
    bytes[size - 1] ^= 1;
    write_file(path, bytes, size);
    assert_failed(EXPORT(model, exports[_i].format, exports[_i].name), 1, "never replaced");
    ck_assert(memcmp(read_file(path, NULL), bytes, size) == 0);
}
END_TEST

START_TEST(a_source_is_not_replaced_even_if_we_exported_it) {
    const char *format = exports[_i].format, *name = exports[_i].name;
    CONVERT(gguf_path("gpt2-style"), "-t", "f16");
    output_of(EXPORT(OUT, format, name));
    CONVERT(scratch_path(name), "-t", "f16");
    assert_failed(EXPORT(OUT, format, name), 1, "is the source");
    for (size_t round = 0; round < 2; round++) output_of(EXPORT(OUT, format, "another"));
}
END_TEST

START_TEST(another_programs_gguf_is_not_replaced) {
    CONVERT(gguf_path("gpt2-style"), "-t", "f16");
    change_gguf(gguf_path("llama-llama3"), "{}");
    assert_failed(EXPORT(OUT, "gguf", "changed.gguf"), 1, "not a GGUF file as qquant exported it");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, edits_run_and_verify);
    tcase_add_test(tests, edits_outlast_reruns);
    tcase_add_test(tests, added_files_are_noted_and_kept);
    tcase_add_test(tests, files_are_copied_where_they_cannot_be_linked);
    tcase_add_test(tests, an_evaluation_replaces_only_ours_and_outlasts_a_repair);
    add_each(tests, a_changed_export_is_not_replaced, exports);
    tcase_add_loop_test(tests, a_source_is_not_replaced_even_if_we_exported_it, 0, PLANES_ROW);
    tcase_add_test(tests, another_programs_gguf_is_not_replaced);
}
