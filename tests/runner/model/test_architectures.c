/* The forward pass of every model in testdata/models against transformers, at every level of kernels. */
#include "formats/open/bind.h"
#include "formats/open/open.h"
#include "runner/kernels/levels.h"
#include "tests/support/levels.h"
#include "tests/support/recordings.h"
#include "tests/support/support.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

const char suite_name[] = "architectures";

/* Where a whole sequence would be slow. More than a tile of tokens, and more than any window. */
enum { SHORT_TOKENS = 21 };

static glob_t models;
static const char *levels[16];
static size_t level_count;

/* A test that loops over models and levels takes both from its index. */
typedef struct {
    recording r;
    const char *isa;
} model_case;

static model_case case_at(int index) {
    return (model_case){load_recording(models.gl_pathv[index / level_count]), levels[index % level_count]};
}

static void assert_same_model(const model_case *c, const float *logits, const float *expected,
                              double tolerance, const char *how) {
    assert_logits_near(logits, expected, c->r.tokens, c->r.vocab, tolerance,
                       format_text("%s on %s, %s", c->r.directory, c->isa, how));
}

/* The whole sequence at once, token by token, and in pieces that start in the middle of any tile. */
static void assert_any_batch_gives(const model_case *c, const char *path, qr_options options,
                                   const float *expected, double tolerance, const char *how) {
    const size_t batches[] = {c->r.tokens, 1, 3, 17};
    for (size_t i = 0; i < QF_COUNT(batches); i++)
        assert_same_model(c, replay(&c->r, path, options, batches[i]), expected, tolerance,
                          format_text("%s, %zu at a time", how, batches[i]));
}

static qr_options fast_options(const char *isa) {
    return (qr_options){.threads = 1, .isa = isa};
}

START_TEST(exact_path_matches_transformers) {
    model_case c = case_at(_i);
    assert_any_batch_gives(&c, c.r.directory, exact_options(c.isa), c.r.logits, EXACT_TOLERANCE, "exact");
}
END_TEST

START_TEST(fast_path_is_near_transformers) {
    model_case c = case_at(_i);
    assert_any_batch_gives(&c, c.r.directory, fast_options(c.isa), c.r.logits, INT8_TOLERANCE, "fast");
}
END_TEST

/* An integer cache is rotated, which must not show. int4 is too coarse for models this narrow. */
START_TEST(an_int8_cache_is_near_transformers) {
    model_case c = {load_recording(models.gl_pathv[_i]), "auto"};
    qr_options options = exact_options(c.isa);
    options.kv = QR_KV_INT8;
    assert_any_batch_gives(&c, c.r.directory, options, c.r.logits, INT8_TOLERANCE, "int8 cache");
}
END_TEST

/* Feeds the recording's tokens up to `end`, and checks the logits of the last `scored`. */
static void feed_until(qr_session *session, const model_case *c, size_t end, size_t scored) {
    qf_error err;
    size_t first = qr_session_length(session), vocab = c->r.vocab;
    float *logits = guarded_alloc(scored * vocab * sizeof *logits);
    assert_ok(qr_session_feed(session, c->r.ids + first, end - first, logits, scored, &err), err);
    ck_assert_uint_eq(qr_session_length(session), end);
    if (scored)
        assert_logits_near(logits, c->r.logits + (end - scored) * vocab, scored, vocab, EXACT_TOLERANCE,
                           format_text("%s on %s, tokens %zu to %zu", c->r.directory, c->isa, first, end));
}

START_TEST(rewinding_forgets_later_tokens) {
    model_case c = case_at(_i);
    qf_error err;
    qr_model *model = qr_model_open(c.r.directory, &err);
    assert_ok(model, err);
    qr_options options = exact_options(c.isa);
    options.context = c.r.tokens;
    qr_session *session = qr_session_new(model, &options, &err);
    assert_ok(session, err);

    /* The detour is longer than any window, so it would overwrite a cache that kept only the window. */
    size_t fork = c.r.prompt ? c.r.prompt : c.r.tokens / 3;
    feed_until(session, &c, fork, 0);
    assert_ok(qr_session_feed(session, c.r.ids, c.r.tokens - fork, NULL, 0, &err), err);
    qr_session_rewind(session, fork);
    feed_until(session, &c, fork + 1, 1);
    feed_until(session, &c, c.r.tokens, 5);

    /* A DeltaNet goes back to the state that it saved, and then to before that. */
    for (size_t kept = fork + 4; kept >= fork; kept -= 4) {
        qr_session_rewind(session, kept);
        feed_until(session, &c, kept + 2, 2);
    }

    qr_session_rewind(session, 0);
    if (c.r.prompt) feed_until(session, &c, c.r.prompt, 1);
    feed_until(session, &c, c.r.tokens, 1);
    qr_session_free(session);
    qr_model_close(model);
}
END_TEST

START_TEST(old_config_spelling_gives_the_same_logits) {
    size_t checked = 0;
    for (size_t i = 0; i < models.gl_pathc; i++) {
        if (!qf_has_file(models.gl_pathv[i], "config.old.json")) continue;
        model_case c = {load_recording(models.gl_pathv[i]), "auto"};
        char *old = copy_directory(c.r.directory, format_text("old-%zu", checked++));
        ck_assert_int_eq(rename(format_text("%s/config.old.json", old), format_text("%s/config.json", old)),
                         0);
        assert_same_model(&c, replay(&c.r, old, exact_options(c.isa), c.r.tokens), c.r.logits,
                          EXACT_TOLERANCE, "old config");
    }
    ck_assert_uint_gt(checked, 0);
}
END_TEST

static char *convert(const recording *r, const char *type) {
    char *output = scratch_path(type);
    output_of(RUN("qquant", "convert", r->directory, "-o", output, "-t", type, "--threads", "1"));
    return output;
}

static void assert_threads_change_nothing(const model_case *c, const char *path, qr_options options) {
    const size_t threads[] = {2, 5}, batches[] = {c->r.tokens, 1};
    for (size_t b = 0; b < QF_COUNT(batches); b++) {
        model_case part = *c;
        if (batches[b] == 1) part.r.tokens = SHORT_TOKENS; /* more threads than cores are slow */
        options.threads = 1;
        const float *expected = replay(&part.r, path, options, batches[b]);
        for (size_t t = 0; t < QF_COUNT(threads); t++) {
            options.threads = threads[t];
            assert_same_model(&part, replay(&part.r, path, options, batches[b]), expected, 0,
                              format_text("%zu threads, %zu at a time", threads[t], batches[b]));
        }
    }
}

START_TEST(results_do_not_depend_on_threads) {
    model_case c = {load_recording(models.gl_pathv[_i]), "auto"};
    assert_threads_change_nothing(&c, c.r.directory, exact_options(c.isa));
    assert_threads_change_nothing(&c, convert(&c.r, "int4"), fast_options(c.isa));
}
END_TEST

START_TEST(f32_conversion_matches_transformers) {
    model_case c = {load_recording(models.gl_pathv[_i]), NULL};
    char *converted = convert(&c.r, "f32");
    for (size_t level = 0; level < level_count; level++) {
        c.isa = levels[level];
        assert_any_batch_gives(&c, converted, exact_options(c.isa), c.r.logits, EXACT_TOLERANCE, "f32");
    }
}
END_TEST

START_TEST(int8_conversion_is_near_transformers) {
    model_case c = {load_recording(models.gl_pathv[_i]), "auto"};
    const float *logits = replay(&c.r, convert(&c.r, "int8"), exact_options(c.isa), c.r.tokens);
    assert_same_model(&c, logits, c.r.logits, INT8_TOLERANCE, "int8");
}
END_TEST

/* An F32 safetensors file in the making. */
typedef struct {
    json_t *header;
    float *values;
    size_t count;
} checkpoint;

static void add_decoded(checkpoint *file, const qf_module *original, const qf_tensor *t) {
    qf_tensor stored = {.rows = t->rows,
                        .cols = t->cols,
                        .transposed = original->tensor.transposed,
                        .planes = original->tensor.planes};
    float *row = test_alloc(t->cols, sizeof *row), *values = file->values + file->count;
    for (size_t r = 0; r < t->rows; r++) {
        qf_decode_row(t, r, row);
        for (size_t c = 0; c < t->cols; c++) values[qf_float_index(&stored, r, c)] = row[c];
    }
    const qf_entry *entry = original->weight;
    int start = (int)(file->count * sizeof *values), end = start + (int)(t->rows * t->cols * sizeof *values);
    json_t *shape = json_array();
    for (size_t i = 0; i < entry->rank; i++) json_array_append_new(shape, json_integer((int)entry->shape[i]));
    json_t *item = json_pack("{ss so s[ii]}", "dtype", "F32", "shape", shape, "data_offsets", start, end);
    ck_assert_int_eq(json_object_set_new(file->header, entry->name, item), 0);
    file->count += t->rows * t->cols;
}

static void add_modules(checkpoint *file, const qf_modules *modules, const qf_modules *originals) {
    for (qf_role role = 0; role < modules->count; role++) {
        const qf_module *module = &modules->role[role];
        if (!module->weight || json_object_get(file->header, module->weight->name)) continue; /* or tied */
        add_decoded(file, &originals->role[role], &module->tensor);
        if (module->bias) add_decoded(file, &(qf_module){.weight = module->bias}, &module->bias->tensor);
    }
}

static void write_checkpoint(const checkpoint *file, const char *path) {
    uint64_t header_size = json_dumpb(file->header, NULL, 0, 0);
    size_t data_start = sizeof header_size + header_size, data_size = file->count * sizeof *file->values;
    char *bytes = test_alloc(data_start + data_size, 1);
    memcpy(bytes, &header_size, sizeof header_size);
    json_dumpb(file->header, bytes + sizeof header_size, header_size, 0);
    memcpy(bytes + data_start, file->values, data_size);
    write_file(path, bytes, data_start + data_size);
}

/* Writes a converted model's decoded weights as a plain checkpoint, and returns its directory. */
static char *decode_to_checkpoint(const char *converted, const char *source, const qf_encoding *encoding) {
    qf_error err;
    qf_store store;
    qf_model model;
    assert_ok(qf_store_open(&store, converted, &err), err);
    assert_ok(qf_model_bind(&model, &store, &err) == QF_BOUND, err);
    ck_assert_ptr_eq(
        model.layers[0]
            .role[model.config.layer[0].feed_forward == QF_MLP ? QF_ROLE_DOWN : model.shared.count - 1]
            .tensor.encoding,
        encoding);
    qr_model *opened = qr_model_open(source, &err);
    assert_ok(opened, err);
    const qf_model *original = qr_model_weights(opened);

    size_t weights = 0;
    for (size_t i = 0; i < store.entry_count; i++)
        weights += store.entries[i].tensor.rows * store.entries[i].tensor.cols;
    checkpoint file = {parse_json("{}"), test_alloc(weights, sizeof(float)), 0};
    add_modules(&file, &model.shared, &original->shared);
    for (size_t layer = 0; layer < model.config.layers; layer++)
        add_modules(&file, &model.layers[layer], &original->layers[layer]);
    qr_model_close(opened);
    qf_model_release(&model);
    qf_store_close(&store);

    write_checkpoint(&file, scratch_path("model.safetensors"));
    write_text(scratch_path("config.json"), read_file(format_text("%s/config.json", converted), NULL));
    return scratch_path(".");
}

START_TEST(quantized_models_compute_with_their_decoded_weights) {
    const qf_encoding *const encodings[] = {&qf_int8, &qf_int4, &qf_ternary};
    model_case whole = {load_recording(models.gl_pathv[_i]), "auto"}, c = whole;
    c.r.tokens = SHORT_TOKENS;
    for (size_t i = 0; i < QF_COUNT(encodings); i++) {
        const char *type = encodings[i]->name, *converted = convert(&c.r, type);
        const char *decoded = decode_to_checkpoint(converted, c.r.directory, encodings[i]);
        const float *expected = replay(&whole.r, decoded, exact_options("scalar"), whole.r.tokens);
        assert_same_model(&whole, replay(&whole.r, converted, exact_options(whole.isa), whole.r.tokens),
                          expected, EXACT_TOLERANCE, type);
        for (size_t level = 0; level < level_count; level++) {
            c.isa = levels[level];
            assert_any_batch_gives(&c, converted, exact_options(c.isa), expected, EXACT_TOLERANCE,
                                   format_text("%s, exact", type));
            assert_any_batch_gives(&c, converted, fast_options(c.isa), expected, INT8_TOLERANCE,
                                   format_text("%s, fast", type));
        }
    }
}
END_TEST

START_TEST(there_are_models_and_levels) {
    ck_assert_msg(models.gl_pathc > 0, "testdata/models is empty; suites run from the top of the project");
    ck_assert_uint_gt(level_count, 0);
}
END_TEST

static void find_usable_levels(void) {
    for (size_t i = 0; i < qr_level_count && level_count < QF_COUNT(levels); i++)
        if (qr_levels[i].is_usable()) levels[level_count++] = qr_levels[i].name;
}

void add_tests(TCase *tests) {
    glob("testdata/models/*", GLOB_ONLYDIR, NULL, &models);
    find_usable_levels();
    add_lacking_levels(tests);
    int model_count = (int)models.gl_pathc, case_count = model_count * (int)level_count;
    tcase_add_test(tests, there_are_models_and_levels);
    tcase_add_loop_test(tests, exact_path_matches_transformers, 0, case_count);
    tcase_add_loop_test(tests, fast_path_is_near_transformers, 0, case_count);
    tcase_add_loop_test(tests, an_int8_cache_is_near_transformers, 0, model_count);
    tcase_add_loop_test(tests, rewinding_forgets_later_tokens, 0, case_count);
    tcase_add_test(tests, old_config_spelling_gives_the_same_logits);
    tcase_add_loop_test(tests, results_do_not_depend_on_threads, 0, model_count);
    tcase_add_loop_test(tests, f32_conversion_matches_transformers, 0, model_count);
    tcase_add_loop_test(tests, int8_conversion_is_near_transformers, 0, model_count);
    tcase_add_loop_test(tests, quantized_models_compute_with_their_decoded_weights, 0, model_count);
}
