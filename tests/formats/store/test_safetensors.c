/* Reading checkpoints: the file format, then the directories that they come in. */
#include "formats/open/open.h"
#include "formats/store/safetensors.h"
#include "tests/support/checkpoint.h"
#include "tests/support/inputs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char suite_name[] = "safetensors";

#define INDEX "model.safetensors.index.json"
#define TENSOR(name, dtype, shape, offsets)                                                                  \
    "'" name "':{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}"
#define ONE_FLOAT TENSOR("a", "F32", "[1]", "[0,4]")

static void write_scalar(const char *file, const char *tensor, float value) {
    write_safetensors(nested_path(file), &(test_tensor){tensor, "F32", "[]", &value, sizeof value}, 1);
}

static float read_scalar(const char *path, const char *tensor) {
    return *(const float *)read_tensor(path, tensor).data;
}

START_TEST(reads_mixed_types_at_any_alignment) {
    const test_tensor tensors[] = {
        {"flag", "BOOL", "[]", "\1", 1},          {"w10", "F64", "[1,1,1]", &(double){-2.5}, 8},
        {"w2", "F32", "[1]", &(float){-2.5F}, 4}, {"empty", "F32", "[3,0]", NULL, 0},
        {"w1", "F16", "[]", "\x00\xC1", 2},       {"w3", "BF16", "[1,1]", "\x20\xC0", 2}};
    write_safetensors(scratch_path("model.safetensors"), tensors, QF_COUNT(tensors));
    qf_error err;
    qf_store store;
    assert_ok(qf_store_open(&store, scratch_path(""), &err), err);
    static const char *const order[] = {"empty", "flag", "w1", "w2", "w3", "w10"};
    ck_assert_uint_eq(store.entry_count, QF_COUNT(order));
    for (size_t i = 0; i < QF_COUNT(order); i++) {
        ck_assert_ptr_eq(qf_store_find(&store, order[i]), &store.entries[i]);
        if (order[i][0] != 'w') continue;
        float value;
        qf_decode_row(&store.entries[i].tensor, 0, &value);
        ck_assert_float_eq(value, -2.5F);
    }
    ck_assert_uint_eq(store.entries[0].bytes, 0);
    ck_assert_ptr_null(store.entries[1].tensor.encoding);
    ck_assert_ptr_null(qf_store_find(&store, "w"));
    qf_store_close(&store);
}
END_TEST

static const char *const metadata_forms[] = {"{'format':'pt'}", "{}", "null"};

START_TEST(accepts_metadata_padding_and_any_order) {
    char *path = scratch_path("model.safetensors");
    char *header = format_text("{%s,'__metadata__':%s,%s}   ", TENSOR("b", "U8", "[3]", "[4,7]"),
                               metadata_forms[_i], ONE_FLOAT);
    write_raw_safetensors(path, requote(header), 7);
    ck_assert_uint_eq(read_tensor(path, "b").bytes, 3);
}
END_TEST

START_TEST(refuses_every_truncation) {
    write_scalar("whole", "a", 1);
    size_t size;
    const char *whole = read_file(scratch_path("whole"), &size);
    for (size_t kept = 0; kept <= size; kept++) {
        qf_error err;
        qf_store store = {0};
        bool accepted = qf_safetensors_parse(&store, memcpy(guarded_alloc(kept), whole, kept), kept, &err);
        qf_store_close(&store);
        ck_assert_int_eq(accepted, kept == size);
        if (!accepted)
            assert_contains(err.text, kept <= 8 ? "not a safetensors file"
                                                : format_text("has %zu; it is cut off", kept));
    }
}
END_TEST

static const struct {
    const char *members;
    size_t data_bytes;
    const char *message;
} bad_headers[] = {
    {"", 0, "no tensors"},
    {"'a':", 0, "not valid UTF-8 JSON"},
    {TENSOR("\xFF", "F32", "[1]", "[0,4]"), 4, "not valid UTF-8 JSON"},
    {ONE_FLOAT "," ONE_FLOAT, 4, "duplicate"},
    {ONE_FLOAT, 5, "trailing data"},
    {ONE_FLOAT "," TENSOR("b", "U8", "[1]", "[5,6]"), 6, "tensor b starts at data byte 5"},
    {ONE_FLOAT "," TENSOR("b", "U8", "[2]", "[3,5]"), 5, "tensor b starts at data byte 3"},
    {TENSOR("a", "U8", "[1]", "[1,2]"), 2, "tensor a starts at data byte 1"},
    {ONE_FLOAT ",'__metadata__':{'step':1}", 4, "__metadata__"},
    {ONE_FLOAT "," TENSOR("__metadata__", "U8", "[0]", "[4,4]"), 4, "__metadata__"},
    {ONE_FLOAT ",'__metadata__':[]", 4, "__metadata__"},
    {"'a':{'shape':[1],'data_offsets':[0,4]}", 4, "tensor a: it has no dtype"},
    {"'a':{'dtype':'F32','data_offsets':[0,4]}", 4, "shape must be a list"},
    {"'a':{'dtype':'F32','shape':[1]}", 4, "data_offsets must be"},
    {TENSOR("a", "F4", "[2]", "[0,1]"), 1, "dtype F4 is not supported"},
    {TENSOR("a", "F32", "[2]", "[0,4]"), 4, "need 8 bytes, but data_offsets give 4"},
    {TENSOR("a", "F32", "[1]", "[4,0]"), 4, "data_offsets must be"},
    {TENSOR("a", "F32", "[1]", "[-4,0]"), 4, "data_offsets must be"},
    {TENSOR("a", "F32", "[-1]", "[0,4]"), 4, "whole numbers"},
    {TENSOR("a", "F32", "[1.5]", "[0,4]"), 4, "whole numbers"},
    {TENSOR("a", "F32", "[1,1,1,1,1,1,1,1,1]", "[0,4]"), 4, "at most 8 extents"},
    {TENSOR("a", "F32", "[4294967296,4294967296]", "[0,0]"), 0, "more elements than"},
    {TENSOR("a", "F32", "[0,4503599627370496]", "[0,0]"), 0, "more elements than"},
};

START_TEST(refuses_bad_headers) {
    char *path = scratch_path("model.safetensors");
    write_raw_safetensors(path, requote(format_text("{%s}", bad_headers[_i].members)),
                          bad_headers[_i].data_bytes);
    assert_contains(store_refusal(path), bad_headers[_i].message);
}
END_TEST

START_TEST(refuses_a_huge_header_length) {
    char *path = scratch_path("model.safetensors");
    write_text(path, "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF{}");
    assert_contains(store_refusal(path), "model.safetensors: its header claims 18446744073709551615 bytes");
}
END_TEST

static const struct {
    const char *name, *text, *message;
} wrong_files[] = {
    {"model.safetensors", "version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"},
    {"model.safetensors", "<!doctype html><title>Sign in</title>", "not a safetensors file"},
    {"model.safetensors", "", "not a safetensors file"},
    {"pytorch_model.bin", "PK", "only pytorch_model.bin, a PyTorch pickle"},
    {"model-00001-of-00002.safetensors", "", "no " INDEX},
    {"README.md", "", "not a model directory"},
    {INDEX, "{}", "weight_map is missing"},
    {INDEX, "{'weight_map':{'a':1}}", "tensor a is not a string"},
    {INDEX, "{'weight_map':{'a':'one','b':'two','c':'one'}}", "downloaded again: one, two"},
};

START_TEST(says_what_a_wrong_file_is) {
    write_text(scratch_path(wrong_files[_i].name), requote(wrong_files[_i].text));
    assert_contains(store_refusal(scratch_path("")), wrong_files[_i].message);
}
END_TEST

START_TEST(shards_must_agree_with_their_index) {
    char *model = scratch_path("");
    write_scalar("one", "a", 1);
    write_scalar("sub/..two", "b", 2);
    write_text(scratch_path(INDEX), requote("{'weight_map':\n{'a':'one','b':'sub/..two'}}\n"));
    save_as_on_windows(scratch_path(INDEX));
    ck_assert_float_eq(read_scalar(model, "a"), 1);
    ck_assert_float_eq(read_scalar(model, "b"), 2);

    write_scalar("one", "c", 1);
    assert_contains(store_refusal(model), "tensor a is in the index but in none of the shards");
    write_scalar("one", "b", 1);
    change_safetensors(scratch_path("one"), (test_tensor){"a", "U8", "[]", "", 1});
    assert_contains(store_refusal(model), "tensor b is stored twice");
}
END_TEST

START_TEST(refuses_shards_outside_the_directory) {
    write_scalar("outside", "a", 1);
    nested_path("model/sub/");
    const char *names[] = {"../outside", "sub/../../outside", scratch_path("outside")};
    for (size_t i = 0; i < QF_COUNT(names); i++) {
        write_text(scratch_path("model/" INDEX), format_text("{\"weight_map\":{\"a\":\"%s\"}}", names[i]));
        assert_contains(store_refusal(scratch_path("model")), "leads out of the directory");
    }
}
END_TEST

START_TEST(a_lone_file_may_have_any_name) {
    write_scalar("mon modèle/Weights.SafeTensors", "a", 3);
    write_text(scratch_path("mon modèle/._Weights.safetensors"), "left by macOS");
    ck_assert_float_eq(read_scalar(scratch_path("mon modèle"), "a"), 3);
    write_scalar("mon modèle/other.safetensors", "a", 4);
    assert_contains(store_refusal(scratch_path("mon modèle")), "several checkpoints");
    ck_assert_int_eq(chdir(scratch_path("mon modèle")), 0);
    ck_assert_float_eq(read_scalar("other.safetensors", "a"), 4);
}
END_TEST

/* Each variable, and where it puts the cache, from the strongest to the weakest. */
static const char *const caches[][2] = {{"HF_HUB_CACHE", ""},
                                        {"HUGGINGFACE_HUB_CACHE", ""},
                                        {"HF_HOME", "/hub"},
                                        {"XDG_CACHE_HOME", "/huggingface/hub"},
                                        {"HOME", "/.cache/huggingface/hub"}};

START_TEST(finds_a_snapshot_of_links_in_the_hub_cache) {
    for (int i = 0; i < (int)QF_COUNT(caches); i++)
        setenv(caches[i][0], i < _i ? "" : scratch_path(caches[i][0]), 1);
    char *repository = format_text("%s%s/models--org--name", caches[_i][0], caches[_i][1]);
    char *blob = format_text("%s/blobs/1f", repository);
    write_scalar(blob, "a", 5);
    write_text(nested_path(format_text("%s/refs/main", repository)), "abc123\n");
    char *link = nested_path(format_text("%s/snapshots/abc123/model.safetensors", repository));
    ck_assert_int_eq(symlink("../../blobs/1f", link), 0);
    ck_assert_float_eq(read_scalar("org/name", "a"), 5);
    assert_contains(store_refusal("org/other"), "no such model in the Hugging Face cache");

    ck_assert_int_eq(unlink(scratch_path(blob)), 0);
    assert_contains(store_refusal("org/name"), "model.safetensors: No such file");
}
END_TEST

/* Returns {"1": value, "2": value, ...}, with more members than a model may have tensors. */
static char *too_many(const char *value) {
    char *text = test_alloc(QF_MAX_TENSORS + 3, strlen(value) + 16), *at = text;
    for (int i = 0; i < QF_MAX_TENSORS + 3; i++) at += sprintf(at, "%c\"%d\":%s", i ? ',' : '{', i, value);
    *at = '}';
    return text;
}

START_TEST(refuses_too_many_tensors) {
    if (_i)
        write_text(scratch_path(INDEX), format_text("{\"weight_map\":%s}", too_many("\"a\"")));
    else
        write_raw_safetensors(scratch_path("model.safetensors"), too_many("{}"), 0);
    assert_contains(store_refusal(scratch_path("")), "more tensors than the limit of 100000");
}
END_TEST

void add_tests(TCase *tests) {
    add_both_ways(tests, refuses_too_many_tensors);
    tcase_add_test(tests, reads_mixed_types_at_any_alignment);
    add_each(tests, accepts_metadata_padding_and_any_order, metadata_forms);
    tcase_add_test(tests, refuses_every_truncation);
    add_each(tests, refuses_bad_headers, bad_headers);
    tcase_add_test(tests, refuses_a_huge_header_length);
    add_each(tests, says_what_a_wrong_file_is, wrong_files);
    tcase_add_test(tests, shards_must_agree_with_their_index);
    tcase_add_test(tests, refuses_shards_outside_the_directory);
    tcase_add_test(tests, a_lone_file_may_have_any_name);
    add_each(tests, finds_a_snapshot_of_links_in_the_hub_cache, caches);
}
