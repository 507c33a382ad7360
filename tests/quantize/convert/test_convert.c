/* Whole models: which tensor gets which type, and what the directory holds. */
#include "formats/model/model.h"
#include "formats/open/bind.h"
#include "formats/open/open.h"
#include "formats/store/manifest.h"
#include "tests/support/conversion.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char suite_name[] = "convert";

#define LLAMA "testdata/models/llama"
#define QWEN2 "testdata/models/qwen2" /* tied */
#define GPT2 "testdata/models/gpt2"

static qf_error err;

static const char *type_of(const json_t *report, const char *name) {
    return text_at(reported_tensor(report, name), "type");
}

static const char *first_warning(const json_t *report) {
    return json_string_value(json_array_get(json_object_get(report, "warnings"), 0));
}

static void assert_fails(run_result result, int status, const char *reason) {
    assert_failed(result, status, reason);
    ck_assert(!qf_is_directory(scratch_path("out")));
}

#define TRY(...) RUN("qquant", "convert", "-o", scratch_path("out"), __VA_ARGS__)

START_TEST(defaults) {
    json_t *report = CONVERT(LLAMA);
    ck_assert_str_eq(type_of(report, "model.layers.1.mlp.down_proj.weight"), "int4:32");
    ck_assert_str_eq(type_of(report, "lm_head.weight"), "int8:32");
    ck_assert_str_eq(type_of(report, "model.embed_tokens.weight"), "int8:32");
    ck_assert_str_eq(type_of(report, "model.norm.weight"), "bf16");
    ck_assert_ptr_null(first_warning(report));
    /* 172 columns take six slabs of 32: codes, scales, and a range for each of four tiles. */
    json_t *down = reported_tensor(report, "model.layers.1.mlp.down_proj.weight");
    ck_assert_double_eq(number_at(down, "bytes"), 64 * 6 * (16 + 2) + 4 * 4);
    ck_assert_double_eq_tol(number_at(down, "bits_per_weight"), 8.0 * 6928 / (64 * 172),
                            1e-12); /* 15 digits */
    ck_assert_str_eq(text_at(down, "role"), "down");
    ck_assert_double_eq(number_at(down, "layer"), 1);

    report = CONVERT(LLAMA, "-t", "F32");
    ck_assert_str_eq(type_of(report, "lm_head.weight"), "f32");
    ck_assert_str_eq(type_of(report, "model.norm.weight"), "bf16");
}
END_TEST

START_TEST(options_choose_types) {
    json_t *report = CONVERT(LLAMA, "-t", "INT8", "--group-size", "64", "--head", "int4:Row", "--embedding",
                             "f16", "--set", "model.layers.0.*=ternary:tensor", "--set", "*.q_proj.*=int4");
    ck_assert_str_eq(type_of(report, "model.layers.1.mlp.up_proj.weight"), "int8:64");
    ck_assert_str_eq(type_of(report, "lm_head.weight"), "int4:row");
    ck_assert_str_eq(type_of(report, "model.embed_tokens.weight"), "f16");
    ck_assert_str_eq(type_of(report, "model.layers.0.mlp.up_proj.weight"), "ternary:tensor");
    ck_assert_str_eq(type_of(report, "model.layers.0.self_attn.q_proj.weight"), "int4:32");
    ck_assert_str_eq(type_of(report, "model.layers.0.input_layernorm.weight"), "bf16");
}
END_TEST

START_TEST(refuses_bad_options) {
    assert_fails(TRY(LLAMA, "-t", "int9"), 2, "int4, int5, int6, int8");
    assert_fails(TRY(LLAMA, "--group-size", "40"), 2, "multiple of 16");
    assert_fails(TRY(LLAMA, "--head", "f16:32"), 2, "takes no group");
    assert_fails(TRY(LLAMA, "--set", "lm_head.weight"), 2, "GLOB=TYPE");
    assert_fails(TRY(LLAMA, "--set", "q_proj=int8"), 1, "'q_proj' matches no tensor");
    assert_fails(TRY(LLAMA, "--set", "*norm*=int8"), 1, "stay in float");
    assert_fails(RUN("qquant", "convert", LLAMA), 2, "-o OUT");
}
END_TEST

START_TEST(ternary_warns_even_when_quiet) {
    run_result result = TRY(LLAMA, "-t", "ternary", "--quiet");
    ck_assert_str_eq(output_of(result), "");
    json_t *report = parse_json(read_file(scratch_path("out/report.json"), NULL));
    json_t *ternary = json_object_get(json_object_get(report, "types"), "ternary:row");
    assert_contains(result.err, format_text("%.1f%%", 100 * number_at(ternary, "relative_error")));
    assert_contains(result.err, "will not be usable");
    assert_contains(result.err, "-t int4");
}
END_TEST

static void assert_binds(const char *directory, bool tied) {
    qf_store store;
    qf_model model = {0};
    assert_ok(qf_store_open(&store, directory, &err), err);
    assert_ok(qf_model_bind(&model, &store, &err) == QF_BOUND, err);
    ck_assert(model.tied == tied);
    qf_model_release(&model);
    qf_store_close(&store);
}

enum { AS_EMBEDDING, AS_BOTH, AS_HEAD, TIED_NAMINGS };

START_TEST(a_tied_embedding_is_stored_once_as_the_head) {
    const char *source = copy_directory(QWEN2, "model"), *file = scratch_path("model/model.safetensors");
    test_tensor head = read_tensor(file, "model.embed_tokens.weight");
    head.name = "lm_head.weight";
    if (_i != AS_EMBEDDING) change_safetensors(file, head);
    if (_i == AS_HEAD) change_safetensors(file, (test_tensor){.name = "model.embed_tokens.weight"});

    json_t *report = CONVERT(source, "--head", "f32", "--embedding", "int4");
    json_t *roles = json_object_get(report, "roles");
    ck_assert_ptr_null(json_object_get(roles, "embedding"));
    ck_assert_double_eq(number_at(json_object_get(roles, "head"), "bytes"), 67 * 48 * 4);
    ck_assert_uint_eq(json_array_size(json_object_get(report, "skipped")), _i == AS_BOTH);
    assert_contains(first_warning(report), "--embedding has no effect");
    assert_binds(scratch_path("out"), true);
}
END_TEST

static void assert_transposed(const float *stored, const float *source, size_t in, size_t out) {
    size_t wrong = 0;
    for (size_t row = 0; row < out; row++)
        for (size_t col = 0; col < in; col++) wrong += stored[row * in + col] != source[col * out + row];
    ck_assert_uint_eq(wrong, 0);
}

START_TEST(gpt2_matrices_are_stored_as_out_by_in) {
    const char *name = "transformer.h.1.mlp.c_fc.weight";
    json_t *report = CONVERT(GPT2, "-t", "f32");
    ck_assert(json_equal(json_object_get(reported_tensor(report, name), "shape"), parse_json("[192, 48]")));
    assert_transposed(decode_tensor(scratch_path("out"), name), decode_tensor(GPT2, name), 48, 192);
    ck_assert_str_eq(type_of(CONVERT(GPT2), "transformer.wpe.weight"), "f16");
    assert_binds(scratch_path("out"), true);

    const char *source = copy_directory(GPT2, "model");
    float *weights = decode_tensor(GPT2, name);
    weights[7 * 192 + 100] = NAN;
    change_safetensors(scratch_path("model/model.safetensors"),
                       (test_tensor){name, "F32", "[48, 192]", weights, sizeof(float[48][192])});
    assert_contains(TRY(source, "--force").err, "c_fc.weight has NaN at index [7, 100]");
}
END_TEST

/* Over 32 MiB, so that the rows are gathered in two rounds. */
START_TEST(a_large_transposed_matrix_converts) {
    const size_t inner = 176000, count = 48 * inner;
    const char *source = copy_directory(GPT2, "model"), *file = scratch_path("model/model.safetensors");
    const float *weights = random_weights(count);
    update_json_file(scratch_path("model/config.json"), "{\"n_inner\": 176000, \"n_layer\": 1}");
    qf_store store;
    test_tensor tensors[32];
    size_t kept = 0;
    assert_ok(qf_store_open(&store, GPT2, &err), err);
    for (size_t i = 0; i < store.entry_count; i++) {
        const char *name = format_text("%s", store.entries[i].name);
        if (!strstr(name, ".h.1.") && !strstr(name, ".mlp.")) tensors[kept++] = read_tensor(file, name);
    }
    qf_store_close(&store);
    const char *up = "transformer.h.0.mlp.c_fc.weight", *down = "transformer.h.0.mlp.c_proj.weight";
    tensors[kept++] = (test_tensor){up, "F32", "[48, 176000]", weights, 4 * count};
    tensors[kept++] = (test_tensor){down, "F32", "[176000, 48]", weights, 4 * count};
    tensors[kept++] = (test_tensor){"transformer.h.0.mlp.c_fc.bias", "F32", "[176000]", weights, 4 * inner};
    tensors[kept++] =
        (test_tensor){"transformer.h.0.mlp.c_proj.bias", "F32", "[48]", weights, sizeof(float[48])};
    write_safetensors(file, tensors, kept);

    CONVERT(source, "-t", "f32");
    assert_transposed(decode_tensor(scratch_path("out"), up), weights, 48, inner);
    assert_transposed(decode_tensor(scratch_path("out"), down), weights, inner, 48);
}
END_TEST

static char *write_unknown_model(void) {
    const float *weights = random_weights((size_t)1003 * 531);
    const test_tensor tensors[] = {
        {"blocks.0.w", "F32", "[1003, 531]", weights, sizeof(float[1003][531])},
        {"blocks.0.experts", "BF16", "[2, 8, 32]", test_alloc(512, 2), 1024},
        {"blocks.0.conv.weight", "F16", "[16, 1, 4]", test_alloc(64, 2), 128},
        {"tok_embeddings.weight", "F32", "[20, 32]", weights, sizeof(float[20][32])},
        {"output.weight", "F64", "[1, 2]", (const double[]){1, 2}, 16},
        {"temperature", "F32", "[]", weights, 4},
        {"position_ids", "I64", "[1]", test_alloc(1, 8), 8},
        {"nothing", "F32", "[0, 4]", weights, 0},
    };
    char *path = scratch_path("unknown.safetensors");
    write_safetensors(path, tensors, QF_COUNT(tensors));
    return path;
}

START_TEST(an_unknown_architecture_converts_with_a_warning) {
    const char *source = write_unknown_model();
    json_t *report = CONVERT(source, "--head", "f16");
    assert_contains(first_warning(report), "qrun can't run");
    ck_assert_str_eq(type_of(report, "blocks.0.w"), "int4:32");
    ck_assert_str_eq(type_of(report, "blocks.0.experts"), "int4:32");
    ck_assert_str_eq(type_of(report, "blocks.0.conv.weight"), "f16");
    ck_assert_str_eq(type_of(report, "tok_embeddings.weight"), "int8:32");
    ck_assert_str_eq(type_of(report, "output.weight"), "f16");
    ck_assert(*decode_tensor(scratch_path("out"), "temperature") == *decode_tensor(source, "temperature"));
    ck_assert(json_equal(json_object_get(report, "skipped"),
                         parse_json("[{\"name\": \"nothing\", \"reason\": \"empty\"},"
                                    " {\"name\": \"position_ids\", \"reason\": \"not floating point\"}]")));
}
END_TEST

static const char *const types[] = {"int4", "int8:tensor", "ternary", "ternary:64", "f16"};

START_TEST(bytes_do_not_depend_on_threads_or_paths) {
    const char *source = write_unknown_model(), *other = scratch_path("caf\u00e9 b/other");
    CONVERT(source, "-t", types[_i], "--threads", "1");
    output_of(RUN("qquant", "convert", source, "-o", other, "-t", types[_i], "--threads", "5"));
    assert_same_directories(scratch_path("out"), other);
    ck_assert_ptr_null(strstr(read_file(scratch_path("out/manifest.json"), NULL), scratch_path("")));
    ck_assert_ptr_null(strstr(read_file(scratch_path("out/report.json"), NULL), scratch_path("")));
}
END_TEST

START_TEST(the_manifest_has_every_size_and_checksum) {
    const char *source = write_unknown_model();
    CONVERT(source, "-t", types[_i]);
    json_t *manifest = parse_json(read_file(scratch_path("out/manifest.json"), NULL));
    char *names = list_directory(scratch_path("out"));
    for (char *rest, *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        if (strcmp(name, QF_MANIFEST_NAME) == 0) continue;
        size_t size;
        const char *bytes = read_file(scratch_path(format_text("out/%s", name)), &size);
        json_t *listed = json_object_get(json_object_get(manifest, "files"), name);
        ck_assert_double_eq(number_at(listed, "size"), (double)size);
        ck_assert_double_eq(number_at(listed, "crc32"), qf_crc32(bytes, size));
    }
    test_tensor tensor = read_tensor(source, "blocks.0.w");
    json_t *crcs = json_object_get(json_object_get(manifest, "source"), "tensor_crc32");
    ck_assert_double_eq(number_at(crcs, "blocks.0.w"), qf_crc32(tensor.data, tensor.bytes));
}
END_TEST

START_TEST(a_dry_run_gives_the_real_sizes) {
    json_t *dry = CONVERT(LLAMA, "-t", types[_i], "--dry-run");
    ck_assert(!qf_is_directory(scratch_path("out")));
    json_t *real = CONVERT(LLAMA, "-t", types[_i]), *size;
    ck_assert_double_eq(number_at(dry, "total_bytes"), number_at(real, "total_bytes"));
    ck_assert_double_eq(number_at(dry, "bits_per_weight"), number_at(real, "bits_per_weight"));
    ck_assert_uint_ge(json_object_size(json_object_get(dry, "files")), 2);
    const char *name;
    json_object_foreach (json_object_get(dry, "files"), name, size) {
        size_t actual;
        read_file(scratch_path(format_text("out/%s", name)), &actual);
        ck_assert_int_eq(json_integer_value(size), actual);
    }
}
END_TEST

START_TEST(a_cache_snapshot_of_links_stands_alone) {
    const char *blobs = copy_directory("testdata/models/qwen3", "blobs"); /* in shards */
    const char *extras[] = {"vocab.txt", "chat_template.jinja", "License.txt", "README.md"};
    for (size_t i = 0; i < QF_COUNT(extras); i++)
        write_text(format_text("%s/%s", blobs, extras[i]), extras[i]);
    const char *snapshot = scratch_path("models--org--tiny/snapshots/abc");
    ck_assert(!mkdir(scratch_path("models--org--tiny"), 0777) &&
              !mkdir(scratch_path("models--org--tiny/snapshots"), 0777) && !mkdir(snapshot, 0777));
    char *names = list_directory(blobs);
    for (char *rest, *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest))
        ck_assert(!symlink(format_text("%s/%s", blobs, name), format_text("%s/%s", snapshot, name)));

    ck_assert_str_eq(text_at(CONVERT(snapshot), "source"), "org/tiny");
    ck_assert_int_eq(rename(blobs, scratch_path("gone")), 0);
    ck_assert_str_eq(list_directory(scratch_path("out")),
                     "License.txt chat_template.jinja config.json manifest.json report.json vocab.txt "
                     "weights.codes weights.floats weights.scales ");
    ck_assert_str_eq(read_file(scratch_path("out/vocab.txt"), NULL), "vocab.txt");
}
END_TEST

START_TEST(refuses_bad_sources) {
    const char *source = copy_directory(LLAMA, "model"), *file = scratch_path("model/model.safetensors");
    change_safetensors(file, (test_tensor){.name = "model.norm.weight"});
    assert_fails(TRY(source), 1, "model.norm.weight");
    ck_assert_int_eq(truncate(file, 50000), 0);
    assert_fails(TRY(source), 1, "50000");
    write_text(file, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
    assert_fails(TRY(source), 1, "Git LFS pointer");

    assert_fails(TRY(write_matrix("F8_E4M3", 2, 2, "abcd", 4)), 1, "F8_E4M3");
    const test_tensor packed[] = {{"a.qweight", "I32", "[1, 1]", "abcd", 4},
                                  {"a.scales", "F16", "[1, 2]", "abcd", 4}};
    write_safetensors(file, packed, 2);
    ck_assert_int_eq(unlink(scratch_path("model/config.json")), 0);
    assert_fails(TRY(source), 1, "a.qweight");

    output_of(RUN("qquant", "convert", LLAMA, "-o", scratch_path("converted")));
    assert_fails(TRY(scratch_path("converted")), 1, "already converted");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, defaults);
    tcase_add_test(tests, options_choose_types);
    tcase_add_test(tests, refuses_bad_options);
    tcase_add_test(tests, ternary_warns_even_when_quiet);
    tcase_add_loop_test(tests, a_tied_embedding_is_stored_once_as_the_head, 0, TIED_NAMINGS);
    tcase_add_test(tests, gpt2_matrices_are_stored_as_out_by_in);
    tcase_add_test(tests, a_large_transposed_matrix_converts);
    tcase_add_test(tests, an_unknown_architecture_converts_with_a_warning);
    add_each(tests, bytes_do_not_depend_on_threads_or_paths, types);
    add_each(tests, the_manifest_has_every_size_and_checksum, types);
    add_each(tests, a_dry_run_gives_the_real_sizes, types);
    tcase_add_test(tests, a_cache_snapshot_of_links_stands_alone);
    tcase_add_test(tests, refuses_bad_sources);
}
