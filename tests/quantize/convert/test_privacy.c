/* No private file or path reaches an output, and no output is more readable than it should be. */
#include "formats/store/manifest.h"
#include "quantize/source/licences.h"
#include "quantize/source/local_paths.h"
#include "tests/support/batches.h"
#include "tests/support/gguf.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char suite_name[] = "privacy";

#define HOME "/home/alice"
#define EXPORT(model, format, name)                                                                          \
    RUN("qquant", "export", model, "--to", format, "-o", scratch_path(name), "--force")

START_TEST(licences_are_told_from_private_files) {
    static const char *const licences[] = {"LICENSE",       "Licence.txt",         "LICENSE-APACHE-2.0.txt",
                                           "LICENSE-MODEL", "LICENSE.APACHE2",     "COPYING.LESSER",
                                           "NOTICE.md",     "USE_POLICY.md",       "LICENSE.pdf",
                                           "LICENSE_zh.md", "LICENSE-CC-BY-NC-4.0"};
    static const char *const others[] = {
        "license_key.txt", "notice_to_staff.docx", "notice_to_staff.txt", "license.key",
        "license.lic",     "license.json",         "licensees.csv",       "notice.docx",
        "copying.log",     "LICENSE-4471-9921.txt"};
    for (size_t i = 0; i < QF_COUNT(licences); i++)
        ck_assert_msg(qq_is_licence_name(licences[i]), "%s", licences[i]);
    for (size_t i = 0; i < QF_COUNT(others); i++) {
        write_text(scratch_path(others[i]), "secret");
        ck_assert_msg(!qq_is_licence(scratch_path(""), others[i]), "%s", others[i]);
    }
    const char *wording = "You may redistribute it. There is no WARRANTY.";
    write_text(scratch_path("LICENSE-ACME"), wording);
    write_text(scratch_path("license_key.txt"), wording);
    ck_assert(qq_is_licence(scratch_path(""), "LICENSE-ACME") &&
              !qq_is_licence(scratch_path(""), "license_key.txt"));
}
END_TEST

START_TEST(only_paths_are_dropped) {
    static const char *const cases[][2] = {
        {"{'_name_or_path': '/home/a/m', 'n': 1e+30}", "{'_name_or_path': '', 'n': 1e+30}"},
        {"{'_name_or_path' : 'C:\\\\Users\\\\a'}", "{'_name_or_path' : ''}"},
        {"{'name_or_path': 'runs/a/b', 'x': ['~/m', './m']}", "{'name_or_path': '', 'x': ['', '']}"},
        {"{'a': {'tokenizer_file': '/t.json'}}", "{'a': {'tokenizer_file': null}}"},
        {"{'q\\'': '\\\\\\\\host\\\\a', 'p': '\\/home\\/a'}", "{'q\\'': '', 'p': ''}"},
        {"{'_name_or_path': 'org/name', 'base_model': 'https://a/b/c', 'switch': '/think'}", NULL},
        {"{'content': '/a/b', 'additional_special_tokens': ['./x', '/a/b'], 'stop_strings': ['../a']}", NULL},
        {"{'chat_template': '/* */ {{ x }}', '/a/b': 1, 'cut': 'o\\", NULL},
    };
    for (size_t i = 0; i < QF_COUNT(cases); i++) {
        const char *json = requote(cases[i][0]);
        char *out = test_alloc(strlen(json) + 1, 1);
        qq_drop_local_paths(out, json, strlen(json));
        ck_assert_str_eq(out, cases[i][1] ? requote(cases[i][1]) : json);
    }
}
END_TEST

static void write_private_source(void) {
    write_calibration_inputs();
    update_json_file(scratch_path("source/config.json"), "{\"_name_or_path\": \"" HOME "/run\"}");
    write_text(scratch_path("source/generation_config.json"), "{\"_name_or_path\": \"" HOME "\"}");
    write_text(scratch_path("source/tokenizer_config.json"), "{\"tokenizer_file\": \"" HOME "/t.json\"}");
    write_text(scratch_path("source/license_key.txt"), HOME);
    write_text(scratch_path("source/chat_template.jinja.bak"), HOME);
    write_text(scratch_path("source/LICENSE"), "Some terms");
}

static void assert_no_path(const char *name, const char *bytes, size_t size) {
    const char *const secrets[] = {"alice", "license_key", scratch_path("")};
    for (size_t i = 0; i < QF_COUNT(secrets); i++)
        ck_assert_msg(!memmem(bytes, size, secrets[i], strlen(secrets[i])), "%s has %s", name, secrets[i]);
}

static int check_contents(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)position;
    if (type == FTW_F) assert_no_path(path, read_file(path, NULL), (size_t)status->st_size);
    return 0;
}

static const json_t *evaluate(const char *model) {
    return parse_json(output_of(
        RUN("qquant", "eval", model, "--reference", SOURCE, "--text", TEXT, "--windows=1", "--json")));
}

START_TEST(no_output_has_a_private_file_or_path) {
    write_private_source();
    const char *a = scratch_path("out/alice/a"), *b = scratch_path("out/alice/b");
    output_of(RUN("qquant", "convert", SOURCE, "-o", a, CALIBRATED, "--steps=none"));
    output_of(RUN("qquant", "convert", SOURCE, "-o", b, "-t", "ternary", "--tokenizer", SOURCE));
    ck_assert(json_is_true(json_object_get(evaluate(a), "reference_is_source")));
    output_of(RUN("qquant", "verify", a, "--source", SOURCE));
    output_of(EXPORT(SOURCE, "safetensors", "out/floats"));
    output_of(EXPORT(b, "plain-planes", "out/planes"));
    output_of(RUN("qquant", "report", a, b, "--html", scratch_path("out/both.html")));
    output_of(RUN("qquant", "report", b, "--html", scratch_path("out/one.html")));
    write_text(scratch_path("out/card.md"), output_of(RUN("qquant", "report", a, b, "--markdown")));
    ck_assert(scratch_has("out/alice/a/LICENSE") && scratch_has("out/floats/LICENSE"));
    ck_assert_int_eq(nftw(OUT, check_contents, 8, FTW_PHYS), 0);
}
END_TEST

/* Format 1 allows a conversion to hold such files, and settings with their paths. */
static void carry_unchanged(const char *model, const char *name) {
    qf_error err;
    size_t size;
    const char *bytes = read_file(format_text("%s/%s", SOURCE, name), &size);
    const char *path = format_text("%s/manifest.json", model);
    write_file(format_text("%s/%s", model, name), bytes, size);
    json_t *manifest = parse_json(read_file(path, NULL));
    assert_ok(qf_manifest_add_file(manifest, name, size, qf_crc32(bytes, size), &err), err);
    char *text = qf_manifest_seal(manifest, &err);
    write_text(path, text);
    free(text);
}

START_TEST(a_conversion_that_holds_them_is_still_current) {
    write_private_source();
    const char *model = scratch_path("out/source/int4");
    output_of(RUN("qquant", "convert", SOURCE, "-o", model));
    carry_unchanged(model, "config.json");
    carry_unchanged(model, "license_key.txt");
    const json_t *jobs = jobs_of(RUN("qquant", "batch", SOURCE, "-o", OUT, "-t", "int4", "--json"), 0);
    ck_assert_str_eq(job_column(jobs, "status"), "current ");
    ck_assert(json_is_true(json_object_get(evaluate(model), "reference_is_source")));
    output_of(EXPORT(model, "safetensors", "floats"));
    ck_assert_int_eq(nftw(scratch_path("floats"), check_contents, 8, FTW_PHYS), 0);
}
END_TEST

static unsigned mode_of(const char *name) {
    struct stat status;
    ck_assert_msg(stat(scratch_path(name), &status) == 0, "%s is missing", name);
    return status.st_mode & 0777;
}

static void set_mode(const char *name, mode_t mode) {
    ck_assert_int_eq(chmod(scratch_path(name), mode), 0);
}

static const struct {
    const char *name;
    unsigned mode, allowed;
} source_modes[] = {{"source", 0755, 0755},
                    {"source", 0700, 0700},
                    {"source/model.safetensors", 0600, 0700},
                    {"source/model.safetensors", 0640, 0750},
                    {"source/tokenizer.json", 0600, 0700}};

START_TEST(outputs_are_no_more_readable_than_their_source) {
    umask(022);
    CONVERT(gguf_path("gpt2-style"));
    set_mode("out", 0755);
    output_of(EXPORT(OUT, "safetensors", "source"));
    write_text(TEXT, letter_text(600, 1));
    set_mode(source_modes[_i].name, source_modes[_i].mode);
    const char *model = scratch_path("model");
    output_of(RUN("qquant", "convert", SOURCE, "-o", model, "-t", "f16"));
    output_of(
        RUN("qquant", "eval", model, "--reference", SOURCE, "--text", TEXT, "--windows=1", "--context=8"));
    output_of(EXPORT(model, "gguf", "a.gguf"));
    output_of(EXPORT(model, "safetensors", "floats"));
    output_of(RUN("qquant", "report", model, "--html", scratch_path("page.html")));
    const char *const files[] = {"model/weights.floats", "model/eval.json", "a.gguf",
                                 "floats/model.safetensors", "page.html"};
    for (size_t i = 0; i < QF_COUNT(files); i++)
        ck_assert_uint_eq(mode_of(files[i]), source_modes[_i].allowed & 0666);
    ck_assert(mode_of("model") == source_modes[_i].allowed && mode_of("floats") == source_modes[_i].allowed);
}
END_TEST

START_TEST(outputs_are_no_more_readable_than_what_they_replace) {
    umask(022);
    const char *source = add_llama("source");
    set_mode("source", 0755);
    ck_assert_int_eq(mkdir(OUT, 0700), 0);
    CONVERT(source);
    ck_assert(mode_of("out") == 0700 && mode_of("out/weights.codes") == 0600);

    output_of(RUN("qquant", "convert", source, "-o", scratch_path("open")));
    write_text(scratch_path("page.html"), "");
    set_mode("page.html", 0600);
    set_mode("open/weights.codes", 0600);
    output_of(RUN("qquant", "convert", source, "-o", scratch_path("open"), "--force"));
    output_of(RUN("qquant", "report", scratch_path("open"), "--html", scratch_path("page.html")));
    ck_assert(mode_of("open") == 0755 && mode_of("open/weights.codes") == 0600 &&
              mode_of("page.html") == 0600);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, licences_are_told_from_private_files);
    tcase_add_test(tests, only_paths_are_dropped);
    tcase_add_test(tests, no_output_has_a_private_file_or_path);
    tcase_add_test(tests, a_conversion_that_holds_them_is_still_current);
    add_each(tests, outputs_are_no_more_readable_than_their_source, source_modes);
    tcase_add_test(tests, outputs_are_no_more_readable_than_what_they_replace);
}
