/* qquant verify and qrun --verify, on models that are whole, damaged, or edited with their checksums mended.
 */
#include "formats/store/manifest.h"
#include "quantize/audit/files.h"
#include "tests/support/conversion.h"
#include "tests/support/inputs.h"
#include "tests/support/word_model.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char suite_name[] = "verify";

enum { ROWS = 20, COLS = 80, WEIGHTS = ROWS * COLS, UNCHECKED = 1, FAILED = 3 };

#define LLAMA "testdata/models/llama"
#define UP "model.layers.0.mlp.up_proj.weight"

/* The findings on scratch_path("out"), after checking the exit status. */
#define VERIFY(status, ...)                                                                                  \
    findings(status, RUN("qquant", "verify", scratch_path("out"), "--json", __VA_ARGS__))
#define VERIFY_ALONE(status) VERIFY(status, "--threads=2")

static json_t *findings(int status, run_result run) {
    ck_assert_msg(run.status == status, "exit status %d, not %d: %.1500s", run.status, status, run.err);
    json_t *result = parse_json(run.out);
    ck_assert_str_eq(text_at(result, "verdict"), status == 0        ? "passed"
                                                 : status == FAILED ? "failed"
                                                                    : "unchecked");
    return result;
}

static json_t *first_of(const json_t *result, const char *kind) {
    return json_array_get(json_object_get(result, kind), 0);
}

static void assert_problem(const json_t *result, const char *file, const char *part) {
    const json_t *problem = first_of(result, "problems");
    assert_contains(text_at(problem, "message"), part);
    if (!file) return;
    ck_assert_str_eq(text_at(problem, "file"), file);
    assert_contains(text_at(problem, "message"), file);
}

static char *stored(const char *name) {
    return scratch_path(format_text("out/%s", name));
}

static void flip_bit(const char *path, size_t bit) {
    size_t size;
    uint8_t *bytes = (uint8_t *)read_file(path, &size);
    ck_assert_uint_lt(bit / 8, size);
    bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    write_file(path, bytes, size);
}

static json_t *load_manifest(void) {
    return parse_json(read_file(stored("manifest.json"), NULL));
}

static void save_manifest(json_t *manifest) {
    qf_error err;
    char *text = qf_manifest_seal(manifest, &err);
    assert_ok(text, err);
    write_text(stored("manifest.json"), text);
    free(text);
}

/* Makes the manifest vouch for a file as it is now, so that no checksum gives an edit away. */
static void mend_checksum(const char *name) {
    qf_error err;
    size_t size;
    const char *bytes = read_file(stored(name), &size);
    json_t *manifest = load_manifest();
    assert_ok(qf_manifest_add_file(manifest, name, size, qf_crc32(bytes, size), &err), err);
    save_manifest(manifest);
}

static void forge_report(const json_t *report) {
    ck_assert_int_eq(json_dump_file(report, stored("report.json"), 0), 0);
    mend_checksum("report.json");
}

static void forge_config(const char *changes) {
    size_t size;
    update_json_file(stored("config.json"), requote(changes));
    mend_checksum("config.json");
    read_file(stored("config.json"), &size);
    json_t *report = parse_json(read_file(stored("report.json"), NULL));
    json_object_set_new(json_object_get(report, "files"), "config.json", json_integer((json_int_t)size));
    forge_report(report);
}

static char *small_source(void) {
    return write_matrix("F32", ROWS, COLS, random_weights(WEIGHTS), WEIGHTS * sizeof(float));
}

static const char *const every_file[] = {
    "LICENSE",     "chat_template.jinja", "config.json",      "generation_config.json", "manifest.json",
    "report.json", "tokenizer.json",      "tokenizer.tables", "weights.codes",          "weights.floats",
    "weights.neg", "weights.pos",         "weights.scales",   "weights.sketch"};

static void convert_to_every_file(void) {
    char *source = word_model("source", WORD_MODEL_VOCAB, true), *names = "";
    write_text(scratch_path("source/LICENSE"), "Free to use.\n");
    write_text(scratch_path("source/chat_template.jinja"), "{{ messages }}");
    write_text(scratch_path("source/generation_config.json"), "{\"max_new_tokens\": 2}");
    CONVERT(source, "--set", "*.up_proj.weight=ternary", "--head-sketch");
    for (size_t i = 0; i < QF_COUNT(every_file); i++) names = format_text("%s%s ", names, every_file[i]);
    ck_assert_str_eq(list_directory(scratch_path("out")), names);
}

static run_result run_model(const char *option) {
    return RUN("qrun", "logits", scratch_path("out"), "--ids", "1", option);
}

static void assert_true_to_source(const char *source, const json_t *report) {
    const json_t *result = VERIFY(0, "--source", source);
    ck_assert(json_is_true(json_object_get(result, "errors_recomputed")));
    ck_assert_double_eq_tol(number_at(result, "relative_error"), number_at(report, "relative_error"), 1e-9);
    ck_assert_double_eq(number_at(result, "tensors"), json_array_size(json_object_get(report, "tensors")));
}

START_TEST(every_family_and_ternary_form_passes) {
    glob_t models;
    ck_assert_int_eq(glob(_i ? "testdata/ternary/*/" : "testdata/models/*/", 0, NULL, &models), 0);
    for (size_t i = 0; i < models.gl_pathc; i++)
        assert_true_to_source(models.gl_pathv[i], CONVERT(models.gl_pathv[i]));
    globfree(&models);
}
END_TEST

START_TEST(every_type_passes) {
    static const char *const types[] = {"int4:64", "int8:row", "ternary:tensor", "ternary:16", "f16", "bf16",
                                        "f32",     "f64"};
    double *values = test_alloc(WEIGHTS, sizeof *values);
    for (size_t i = 0; i < WEIGHTS; i++) values[i] = sin((double)i);
    char *source = write_matrix("F64", ROWS, COLS, values, WEIGHTS * sizeof *values);
    for (size_t i = 0; i < QF_COUNT(types); i++)
        assert_true_to_source(source, CONVERT(source, "-t", types[i]));
}
END_TEST

START_TEST(a_flipped_bit_in_any_file_is_named) {
    convert_to_every_file();
    for (size_t i = 0; i < QF_COUNT(every_file); i++) {
        if (qf_is_editable(every_file[i])) continue;
        size_t size;
        read_file(stored(every_file[i]), &size);
        const size_t bits[] = {0, 4 * size + 1, 8 * size - 1};
        for (size_t j = 0; j < QF_COUNT(bits); j++) {
            flip_bit(stored(every_file[i]), bits[j]);
            assert_problem(VERIFY_ALONE(FAILED), every_file[i], stored(every_file[i]));
            assert_failed(run_model("--verify"), FAILED, every_file[i]);
            flip_bit(stored(every_file[i]), bits[j]);
        }
    }
    const json_t *result = VERIFY_ALONE(0);
    ck_assert(json_is_false(json_object_get(result, "errors_recomputed")));
    size_t files_in_manifest = QF_COUNT(every_file) - 1;
    ck_assert_double_eq(number_at(result, "files"), (double)files_in_manifest);
}
END_TEST

/* The manifest's checksum covers its meaning and not its bytes, so each bit is a case of its own. */
START_TEST(every_bit_of_the_manifest_counts) {
    CONVERT(small_source());
    char *out = scratch_path("out"), *path = stored("manifest.json");
    size_t size;
    const char *text = read_file(path, &size);
    FILE *file = fopen(path, "r+");
    ck_assert_ptr_nonnull(file);
    qf_error err;
    for (size_t bit = 0; bit < 8 * size; bit++) {
        char flipped = (char)(text[bit / 8] ^ 1 << bit % 8);
        if (pwrite(fileno(file), &flipped, 1, (off_t)(bit / 8)) != 1 || qq_verify_files(out, 1, &err) ||
            !strstr(err.text, "manifest.json") ||
            pwrite(fileno(file), text + bit / 8, 1, (off_t)(bit / 8)) != 1)
            ck_abort_msg("bit %zu of byte %zu went unnamed", bit % 8, bit / 8);
    }
    fclose(file);
    save_as_on_windows(path);
    assert_ok(qq_verify_files(out, 1, &err), err);
}
END_TEST

START_TEST(a_file_is_checked_to_its_end) {
    enum {
        LONG_ROWS = 2100,
        LONG_COLS = 1024,
        BYTES = LONG_ROWS * LONG_COLS * 4
    }; /* over one piece of 8 MiB */
    char *source = write_matrix("F32", LONG_ROWS, LONG_COLS, random_weights(BYTES / 4), BYTES);
    assert_true_to_source(source, CONVERT(source, "-t", "f32"));
    flip_bit(stored("weights.floats"), 8 * (size_t)(BYTES - 4));
    assert_problem(VERIFY_ALONE(FAILED), "weights.floats", "checksum");
}
END_TEST

START_TEST(sizes_are_checked_at_every_start) {
    convert_to_every_file();
    for (size_t i = 0; i < QF_COUNT(every_file); i++) {
        const char *name = every_file[i];
        if (strcmp(name, "manifest.json") == 0 || qf_is_editable(name)) continue;
        size_t size;
        const char *bytes = read_file(stored(name), &size);
        write_file(stored(name), bytes, i % 2 ? size - 1 : size + 1);
        assert_problem(VERIFY_ALONE(FAILED), name, format_text("expected %zu bytes", size));
        assert_failed(run_model("--quiet"), 1, name);
        ck_assert_int_eq(unlink(stored(name)), 0);
        assert_problem(VERIFY_ALONE(FAILED), name, "missing");
        write_file(stored(name), bytes, size);
    }
}
END_TEST

START_TEST(every_qrun_command_verifies_on_request) {
    convert_to_every_file();
    char *out = scratch_path("out"), *text = scratch_path("text");
    write_text(text, "ab ab ab ab ab ab ab ab");
    const char *const commands[][7] = {
        {"qrun", "generate", out, "--verify", "--prompt=a"},
        {"qrun", "tokenize", out, "--verify", "--prompt=a"},
        {"qrun", "logits", out, "--verify", "--ids=1"},
        {"qrun", "perplexity", out, "--verify", "--context=8", format_text("--text=%s", text)},
        {"qrun", "bench", out, "--verify", "--prompt-tokens=1", "--new-tokens=0"},
    };
    for (size_t i = 0; i < QF_COUNT(commands); i++) output_of(run_arguments(NULL, commands[i]));
    flip_bit(stored("weights.codes"), 0);
    for (size_t i = 0; i < QF_COUNT(commands); i++)
        assert_failed(run_arguments(NULL, commands[i]), FAILED, "weights.codes");
    output_of(run_model("--no-verify"));
    assert_failed(RUN("qrun", "logits", LLAMA, "--ids=1", "--verify"), 1, "no checksums");
}
END_TEST

START_TEST(a_source_is_known_by_its_content) {
    CONVERT(LLAMA);
    char *source = copy_directory(LLAMA, "elsewhere"), *weights = scratch_path("elsewhere/model.safetensors");
    VERIFY(0, "--source", source);

    test_tensor original = read_tensor(weights, UP), changed = read_tensor(weights, UP);
    *(uint8_t *)changed.data ^= 1;
    change_safetensors(weights, changed);
    const json_t *result = VERIFY(FAILED, "--source", source);
    assert_problem(result, NULL, UP " has other values");
    ck_assert(json_is_false(json_object_get(result, "errors_recomputed")));

    change_safetensors(weights, original);
    update_json_file(scratch_path("elsewhere/config.json"), "{\"rms_norm_eps\": 0.01}");
    assert_problem(VERIFY(FAILED, "--source", source), "config.json", "has other contents");
    assert_problem(VERIFY(FAILED, "--source", small_source()), NULL, "is not the source of");
    assert_contains(RUN("qquant", "verify", scratch_path("out"), "--source", small_source()).out,
                    "more, which --json lists");
    assert_contains(text_at(first_of(VERIFY(UNCHECKED, "--source", "/absent"), "unchecked"), "message"),
                    "/absent");
}
END_TEST

START_TEST(an_edited_report_is_caught) {
    static const struct {
        const char *tensor, *key, *value;
        bool needs_source;
    } edits[] = {
        {NULL, "relative_error", "0.01", true},
        {NULL, "source_bytes", "1", true},
        {NULL, "roles", "{}", true},
        {NULL, "trained_ternary", "{}", true},
        {UP, "relative_error", "0.01", true},
        {UP, "max_error", "0", true},
        {UP, "cosine", "1", true},
        {UP, "zero_share", "null", true},
        {NULL, "bits_per_weight", "2", false},
        {NULL, "recipe", "{}", false},
        {NULL, "source", "\"other\"", false},
        {NULL, "tensors", "[]", false},
        {UP, "type", "\"int8:32\"", false},
        {UP, "bytes", "1", false},
    };
    CONVERT(LLAMA);
    const char *truth = read_file(stored("report.json"), NULL);
    for (size_t i = 0; i < QF_COUNT(edits); i++) {
        json_t *report = parse_json(truth);
        json_object_set(edits[i].tensor ? reported_tensor(report, edits[i].tensor) : report, edits[i].key,
                        parse_json(edits[i].value));
        forge_report(report);
        VERIFY_ALONE(edits[i].needs_source ? 0 : FAILED);
        const char *named = strcmp(edits[i].key, "tensors") == 0 ? "tensor number 0" : edits[i].key;
        const json_t *result = VERIFY(FAILED, "--source", LLAMA);
        assert_problem(result, "report.json", named);
        if (edits[i].tensor) ck_assert_str_eq(text_at(first_of(result, "problems"), "tensor"), UP);
    }
}
END_TEST

START_TEST(errors_come_from_the_stored_bytes) {
    char *source = small_source();
    const json_t *report = CONVERT(source);
    flip_bit(stored("weights.codes"), 3);
    mend_checksum("weights.codes");
    const float *wanted = random_weights(WEIGHTS), *got = decode_tensor(scratch_path("out"), "w");
    double moved = 0, length = 0;
    for (size_t i = 0; i < WEIGHTS; i++) {
        moved += pow((double)got[i] - wanted[i], 2);
        length += pow(wanted[i], 2);
    }
    const json_t *result = VERIFY(FAILED, "--source", source);
    assert_problem(result, "report.json", "measuring again");
    ck_assert_double_eq_tol(number_at(result, "relative_error"), sqrt(moved / length), 1e-7);
    ck_assert_double_gt(number_at(result, "relative_error"), 1.01 * number_at(report, "relative_error"));
}
END_TEST

START_TEST(codes_need_not_be_those_that_the_recipe_gives) {
    char *source = small_source();
    const json_t *usual = CONVERT(source, "-t", "ternary");
    json_t *report = CONVERT(source, "-t", "ternary", "--ternary-threshold", "0.9"),
           *manifest = load_manifest();
    ck_assert_double_ne(number_at(report, "relative_error"), number_at(usual, "relative_error"));
    json_object_set(report, "recipe", json_object_get(usual, "recipe"));
    json_object_set(manifest, "recipe", json_object_get(usual, "recipe"));
    save_manifest(manifest);
    forge_report(report);
    assert_true_to_source(source, report);
}
END_TEST

START_TEST(the_limit_goes_by_the_measured_error) {
    char *source = small_source();
    json_t *report = CONVERT(source);
    double error = number_at(report, "relative_error");
    char *below = format_text("%.9f", 0.999 * error);
    VERIFY(0, "--max-error", format_text("%.9f", 1.001 * error));
    assert_problem(VERIFY(FAILED, "--max-error", below), NULL, "above the limit");
    assert_problem(VERIFY(FAILED, "--max-error", "0"), NULL, "above the limit");
    assert_failed(RUN("qquant", "verify", scratch_path("out"), "--max-error=nan"), 2, "max-error");

    json_object_set_new(report, "relative_error", json_real(0));
    forge_report(report);
    assert_failed(RUN("qquant", "verify", scratch_path("out"), "--max-error", below, "--source", source),
                  FAILED, "2 problems");
}
END_TEST

START_TEST(an_inconsistent_manifest_is_caught) {
    static const struct {
        const char *key, *value, *complaint;
    } edits[] = {
        {"offset", "0", "overlaps"},
        {"offset", "64000000", "ranges"},
        {"length", "64", "ranges"},
        {"file", "\"../weights.scales\"", "ranges"},
    };
    CONVERT(small_source());
    const char *truth = read_file(stored("manifest.json"), NULL);
    for (size_t i = 0; i < QF_COUNT(edits); i++) {
        json_t *manifest = parse_json(truth),
               *parts = json_object_get(first_of(manifest, "tensors"), "parts");
        json_object_set(json_object_get(parts, "ranges"), edits[i].key, parse_json(edits[i].value));
        save_manifest(manifest);
        assert_problem(VERIFY_ALONE(FAILED), "manifest.json", edits[i].complaint);
    }
}
END_TEST

START_TEST(the_tensors_must_fit_the_config) {
    CONVERT(LLAMA);
    forge_config("{'num_hidden_layers': 9}");
    assert_contains(text_at(first_of(VERIFY_ALONE(UNCHECKED), "unchecked"), "message"), "model.layers.");
}
END_TEST

START_TEST(values_that_no_conversion_writes_are_caught) {
    static const struct {
        const char *type, *file, *complaint;
    } cases[] = {{"int4", "weights.scales", "a scale is not finite"},
                 {"f16", "weights.floats", "a weight is not finite"},
                 {"f64", "weights.floats", "a weight is not finite"},
                 {"ternary", "weights.neg", "both +1 and -1"}};
    char *source = small_source();
    for (size_t i = 0; i < QF_COUNT(cases); i++) {
        CONVERT(source, "-t", cases[i].type);
        size_t size;
        char *bytes = read_file(stored(cases[i].file), &size);
        memset(bytes, 0xff, 8);
        write_file(stored(cases[i].file), bytes, size);
        mend_checksum(cases[i].file);
        assert_problem(VERIFY(FAILED, "--source", source), cases[i].file, cases[i].complaint);
    }
}
END_TEST

START_TEST(only_harmless_files_may_be_added) {
    CONVERT(small_source());
    write_text(stored("README.md"), "A model card");
    write_text(stored("eval.json"), "{}");
    ck_assert_str_eq(text_at(first_of(VERIFY_ALONE(0), "remarks"), "file"), "README.md");
    assert_contains(output_of(RUN("qquant", "verify", scratch_path("out"))), "is intact");
    ck_assert_str_eq(output_of(RUN("qquant", "verify", scratch_path("out"), "--quiet")), "");

    write_text(stored("a\x1b[2J\xff"), "");
    ck_assert_uint_eq(json_array_size(json_object_get(VERIFY_ALONE(0), "remarks")), 2);
    run_result run = RUN("qquant", "verify", scratch_path("out"));
    assert_contains(run.out, "added since the conversion");
    ck_assert(!strchr(run.out, '\x1b') && !strchr(run.err, '\x1b'));

    write_text(stored("model.safetensors"), read_file(small_source(), NULL));
    VERIFY_ALONE(FAILED);
}
END_TEST

START_TEST(what_cannot_be_checked_neither_passes_nor_fails) {
    assert_failed(RUN("qquant", "verify", LLAMA), UNCHECKED, "not a converted directory");
    assert_failed(RUN("qquant", "verify", "testdata/plain-planes/tied"), UNCHECKED,
                  "not a converted directory");
    VERIFY_ALONE(UNCHECKED);
    CONVERT(small_source());
    json_t *manifest = load_manifest();
    json_object_set_new(manifest, "format_version", json_integer(QF_FORMAT_VERSION + 1));
    save_manifest(manifest);
    assert_contains(text_at(first_of(VERIFY_ALONE(UNCHECKED), "unchecked"), "message"), "newer");
}
END_TEST

START_TEST(a_newer_writer_is_not_damage) {
    static const char *const tensor_changes[] = {
        "{'encoding': 'int2'}", "{'lattice': 8}",           "{'scale_type': 'e8m0'}",
        "{'group_size': 256}",  "{'parts': {'signs': {}}}", "{'parts': {'codes': {'stride': 2}}}"};
    CONVERT(small_source());
    const char *truth = read_file(stored("manifest.json"), NULL);
    for (size_t i = 0; i < QF_COUNT(tensor_changes); i++) {
        json_t *manifest = parse_json(truth);
        json_object_update_recursive(first_of(manifest, "tensors"), parse_json(requote(tensor_changes[i])));
        ck_assert_int_eq(json_dump_file(manifest, stored("manifest.json"), 0), 0);
        VERIFY_ALONE(FAILED);
        save_manifest(manifest);
        assert_contains(text_at(first_of(VERIFY_ALONE(UNCHECKED), "unchecked"), "message"), "newer version");
    }
    flip_bit(stored("weights.codes"), 0);
    VERIFY_ALONE(FAILED);

    static const char *const config_changes[] = {"{'model_type': 'llama9'}", "{'hidden_act': 'new'}"};
    for (size_t i = 0; i < QF_COUNT(config_changes); i++) {
        CONVERT(LLAMA);
        forge_config(config_changes[i]);
        assert_contains(text_at(first_of(VERIFY_ALONE(UNCHECKED), "unchecked"), "message"), "newer version");
    }
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_newer_writer_is_not_damage);
    add_both_ways(tests, every_family_and_ternary_form_passes);
    tcase_add_test(tests, every_type_passes);
    tcase_add_test(tests, a_flipped_bit_in_any_file_is_named);
    tcase_add_test(tests, every_bit_of_the_manifest_counts);
    tcase_add_test(tests, a_file_is_checked_to_its_end);
    tcase_add_test(tests, sizes_are_checked_at_every_start);
    tcase_add_test(tests, every_qrun_command_verifies_on_request);
    tcase_add_test(tests, a_source_is_known_by_its_content);
    tcase_add_test(tests, an_edited_report_is_caught);
    tcase_add_test(tests, errors_come_from_the_stored_bytes);
    tcase_add_test(tests, codes_need_not_be_those_that_the_recipe_gives);
    tcase_add_test(tests, the_limit_goes_by_the_measured_error);
    tcase_add_test(tests, an_inconsistent_manifest_is_caught);
    tcase_add_test(tests, the_tensors_must_fit_the_config);
    tcase_add_test(tests, values_that_no_conversion_writes_are_caught);
    tcase_add_test(tests, only_harmless_files_may_be_added);
    tcase_add_test(tests, what_cannot_be_checked_neither_passes_nor_fails);
}
