/* Reading a converted directory, starting from a manifest written by hand. */
#include "formats/open/open.h"
#include "formats/store/manifest.h"
#include "tests/support/inputs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char suite_name[] = "manifest";

static const char good_manifest[] =
    "{'format':'qquant','format_version':1,"
    "'files':{'weights.pos':{'size':72,'crc32':0},'weights.neg':{'size':8,'crc32':0},"
    "'weights.scales':{'size':4,'crc32':0}},"
    "'tensors':[{'name':'w','encoding':'ternary','shape':[1,3],'group_size':'row','scale_type':'f32',"
    "'parts':{'pos':{'file':'weights.pos','offset':64,'length':8},"
    "'neg':{'file':'weights.neg','offset':0,'length':8},"
    "'scales':{'file':'weights.scales','offset':0,'length':4}}}]}";

static char *replace(const char *text, const char *before, const char *after) {
    const char *at = strstr(text, before);
    ck_assert_msg(at, "no %s to replace", before);
    return format_text("%.*s%s%s", (int)(at - text), text, after, at + strlen(before));
}

/* Seals the manifest, so that its checksum is right whatever it says. Returns the directory. */
static char *write_model(const char *manifest) {
    write_file(scratch_path("weights.pos"), (uint8_t[72]){[64] = 1}, 72);
    write_file(scratch_path("weights.neg"), (uint8_t[8]){4}, 8);
    write_file(scratch_path("weights.scales"), &(float){0.5F}, 4);
    qf_error err;
    char *text = qf_manifest_seal(parse_json(requote(manifest)), &err);
    assert_ok(text, err);
    write_text(scratch_path(QF_MANIFEST_NAME), text);
    free(text);
    return scratch_path("");
}

START_TEST(reads_it_however_it_was_saved) {
    char *model = write_model(good_manifest);
    if (_i) save_as_on_windows(scratch_path(QF_MANIFEST_NAME));
    qf_error err;
    qf_store store;
    assert_ok(qf_store_open(&store, model, &err), err);
    ck_assert_int_eq(store.kind, QF_STORE_CONVERTED);
    float weights[3];
    qf_decode_row(&qf_store_find(&store, "w")->tensor, 0, weights);
    ck_assert(weights[0] == 0.5F && weights[1] == 0 && weights[2] == -0.5F);
    qf_store_close(&store);
}
END_TEST

START_TEST(writes_the_same_as_by_hand) {
    qf_error err;
    qf_entry entry = {"w", .rank = 2, .shape = {1, 3}, .tensor = {&qf_ternary, 1, 3, .grouping = QF_PER_ROW}};
    json_t *manifest = qf_manifest_new(&err);
    assert_ok(qf_manifest_add_file(manifest, "weights.pos", 72, 0, &err) &&
                  qf_manifest_add_file(manifest, "weights.neg", 8, 0, &err) &&
                  qf_manifest_add_file(manifest, "weights.scales", 4, 0, &err) &&
                  qf_manifest_add_tensor(manifest, &entry, (size_t[QF_PART_COUNT]){[QF_PART_POS] = 64}, &err),
              err);
    ck_assert(json_equal(manifest, parse_json(requote(good_manifest))));
    json_decref(manifest);
}
END_TEST

static const struct {
    const char *before, *after, *message;
} faults[] = {
    {"'qquant'", "'other'", "not a manifest that qquant wrote"},
    {"_version':1", "_version':999", "format version 999 is newer"},
    {"_version':1", "_version':0", "format_version is missing or not a version"},
    {"'ternary'", "'int99'", "tensor w: encoding 'int99' is unknown"},
    {"'shape'", "'twist':1,'shape'", "key 'twist' is unknown"},
    {"'neg':", "'extra':", "part 'extra' is unknown"},
    {"'neg':", "'codes':", "part 'codes' is unknown for ternary"},
    {"'neg':{'file':'weights.neg','offset':0,'length':8},", "", "part neg is missing"},
    {"'name':'w',", "", "tensor number 0 has no name"},
    {"[1,3]", "[1,65]", "its length is 8, but the shape needs 16"},
    {"[1,3]", "[0,3]", "an empty tensor"},
    {"'row'", "0", "group_size must be"},
    {"'row'", "24", "group_size must be"},
    {"'f32'", "'f16'", "scale_type"},
    {"'offset':64", "'offset':8", "not a multiple of 64"},
    {"'offset':64", "'offset':128", "ends at byte 136, but weights.pos has 72"},
    {"'offset':64", "'offset':64,'stride':2", "exactly a file, an offset and a length"},
    {"'size':72", "'size':73", "expected 73 bytes, but the file has 72"},
    {"'size':72", "'size':71", "expected 71 bytes, but the file has 72"},
    {",'crc32':0", "", "no size or no crc32"},
    {"'weights.pos':", "'absent':", "absent: No such file"},
    {"'weights.pos':", "'../weights.pos':", "leads out of the directory"},
    {"'file':'weights.pos'", "'file':'../weights.pos'", "not in the list of files"},
};

START_TEST(refuses_each_fault_by_name) {
    char *model = write_model(replace(good_manifest, faults[_i].before, faults[_i].after));
    assert_contains(store_refusal(model), requote(faults[_i].message));
}
END_TEST

START_TEST(notices_edits) {
    char *model = write_model(good_manifest), *path = scratch_path(QF_MANIFEST_NAME);
    write_text(path, replace(read_file(path, NULL), "\"offset\": 64", "\"offset\": 0"));
    assert_contains(store_refusal(model), "edited or damaged");
    ck_assert_int_eq(truncate(path, 100), 0);
    assert_contains(store_refusal(model), "manifest.json: not valid UTF-8 JSON");
    write_text(path, requote(good_manifest));
    assert_contains(store_refusal(model), "its own crc32 is missing");
}
END_TEST

START_TEST(writes_nothing_too_large_to_read) {
    json_t *manifest = parse_json(requote(good_manifest));
    char *name = memset(test_alloc(QF_MAX_MANIFEST_BYTES + 1, 1), 'a', QF_MAX_MANIFEST_BYTES);
    json_object_set_new(manifest, "source", json_string(name));
    qf_error err;
    ck_assert_ptr_null(qf_manifest_seal(manifest, &err));
    assert_contains(err.text, "over the limit of 67108864");
}
END_TEST

START_TEST(counts_tensors_before_parsing) {
    static const char record[] = "{\"shape\": [";
    size_t length = strlen(record), size = length * (QF_MAX_TENSORS + 1);
    char *text = test_alloc(size, 1), *model = write_model(good_manifest);
    for (size_t at = 0; at < size; at++) text[at] = record[at % length];
    write_file(scratch_path(QF_MANIFEST_NAME), text, size);
    assert_contains(store_refusal(model), "manifest.json: more tensors than the limit of 100000");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, writes_nothing_too_large_to_read);
    tcase_add_test(tests, counts_tensors_before_parsing);
    add_both_ways(tests, reads_it_however_it_was_saved);
    tcase_add_test(tests, writes_the_same_as_by_hand);
    add_each(tests, refuses_each_fault_by_name, faults);
    tcase_add_test(tests, notices_edits);
}
