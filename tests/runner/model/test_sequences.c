/* Sequences that share passes and pages. Every comparison is of bits, with a sequence that ran alone. */
#include "tests/support/conversion.h"
#include "tests/support/recordings.h"

#include <string.h>

const char suite_name[] = "sequences";

enum { LONG = 620, SEQUENCES = 4, MOST_PIECE = 300 };

static qf_error err;
static qr_model *model;
static size_t vocab;

static char *lengthened(const char *name) {
    char *source = copy_directory(format_text("testdata/%s", name), "source");
    if (!strstr(name, "topo"))
        update_json_file(scratch_path("source/config.json"), "{\"max_position_embeddings\": 1024}");
    return source;
}

static void open_model(const char *path) {
    assert_ok(model = qr_model_open(path, &err), err);
    vocab = qr_model_config(model)->vocab;
}

static qr_engine *new_engine(qr_options options) {
    options.context = LONG;
    qr_engine *engine = qr_engine_new(model, &options, &err);
    assert_ok(engine, err);
    return engine;
}

static qr_sequence *new_sequence(const qr_engine *engine) {
    qr_sequence *sequence = qr_engine_new_sequence(engine, &err);
    assert_ok(sequence, err);
    return sequence;
}

static int32_t *random_ids(uint64_t seed) {
    int32_t *ids = test_alloc(LONG, sizeof *ids);
    for (size_t i = 0; i < LONG; i++) ids[i] = (int32_t)(random_bits(&seed) % vocab);
    return ids;
}

/* Feeds the ids that the sequence lacks up to `end`, and returns their logits. */
static float *feed_to(qr_engine *engine, qr_sequence *sequence, const int32_t *ids, size_t end) {
    size_t held = qr_sequence_length(sequence);
    float *logits = test_alloc((end - held) * vocab, sizeof *logits);
    assert_ok(qr_engine_feed(engine, &(qr_feed){sequence, ids + held, end - held, end - held, .err = &err}, 1,
                             logits),
              err);
    return logits;
}

/* On one thread and an engine of its own: the first `prompt` ids at once, and then the rest. */
static const float *alone(qr_options options, const int32_t *ids, size_t prompt) {
    options.threads = 1;
    qr_engine *engine = new_engine(options);
    qr_sequence *sequence = new_sequence(engine);
    float *logits = test_alloc(LONG * vocab, sizeof *logits);
    memcpy(logits, feed_to(engine, sequence, ids, prompt), prompt * vocab * sizeof *logits);
    memcpy(logits + prompt * vocab, feed_to(engine, sequence, ids, LONG),
           (LONG - prompt) * vocab * sizeof *logits);
    qr_sequence_free(sequence);
    qr_engine_free(engine);
    return logits;
}

static void assert_rows(const float *logits, const float *expected, size_t first, size_t rows) {
    for (size_t row = 0; row < rows; row++)
        ck_assert_msg(memcmp((const char *)(logits + row * vocab),
                             (const char *)(expected + (first + row) * vocab), vocab * sizeof *logits) == 0,
                      "position %zu differs", first + row);
}

static const struct {
    const char *model, *type, *option;
    qr_options options;
} cases[] = {
    {"models/llama", "int4", NULL, {0}},
    {"models/llama", "int8", NULL, {.kv = QR_KV_INT4}},
    {"models/llama", "ternary", "--group-size=32", {0}},
    {"models/llama", "ternary", NULL, {.exact_activations = true, .kv = QR_KV_F32}},
    {"models/llama", "int4", "--head-sketch", {.two_stage_head = true}},
    {"models/qwen2-sliding", "bf16", NULL, {.kv = QR_KV_INT8}},
    {"models/mistral", "int4", NULL, {.isa = "scalar"}},
    {"models/qwen3.5-text", "int4", NULL, {0}},
    {"models/topogpt2", "ternary", NULL, {0}},
    {"models/hrm-text", "int8", NULL, {0}},
    {"ternary/packed-default", "ternary", NULL, {0}},
};

/* Mostly single tokens or a few, as in decoding, and now and then many. */
static qr_feed random_feed(qr_sequence *sequence, const int32_t *ids, size_t prompt, uint64_t *seed) {
    static const size_t most[] = {1, 1, 1, 8, 20, MOST_PIECE};
    size_t held = qr_sequence_length(sequence), limit = most[random_bits(seed) % QF_COUNT(most)];
    size_t count = held ? qf_min(1 + random_bits(seed) % limit, LONG - held) : prompt;
    return (qr_feed){sequence, ids + held, count, random_bits(seed) % (count + 1), .err = &err};
}

START_TEST(logits_do_not_depend_on_the_pass) {
    CONVERT(lengthened(cases[_i].model), "-t", cases[_i].type, cases[_i].option);
    open_model(scratch_path("out"));
    qr_options options = cases[_i].options;
    options.threads = 2;
    qr_engine *engine = new_engine(options);
    qr_sequence *sequences[SEQUENCES];
    const int32_t *ids[] = {random_ids(1), random_ids(2)};
    static const size_t prompts[] = {3, MOST_PIECE};
    const float *expected[] = {alone(options, ids[0], prompts[0]), alone(options, ids[1], prompts[1])};
    for (size_t i = 0; i < SEQUENCES; i++) sequences[i] = new_sequence(engine);
    float *logits = test_alloc((size_t)SEQUENCES * MOST_PIECE * vocab, sizeof *logits);
    uint64_t seed = 5;
    for (size_t count = 1; count;) {
        qr_feed feeds[SEQUENCES];
        size_t texts[SEQUENCES];
        count = 0;
        for (size_t i = 0; i < SEQUENCES; i++) {
            if (qr_sequence_length(sequences[i]) == LONG) continue;
            texts[count] = i % 2;
            feeds[count++] = random_feed(sequences[i], ids[i % 2], prompts[i % 2], &seed);
        }
        assert_ok(qr_engine_feed(engine, feeds, count, logits), err);
        for (size_t i = 0; i < count; i++)
            assert_rows(feeds[i].logits, expected[texts[i]],
                        qr_sequence_length(feeds[i].sequence) - feeds[i].scored, feeds[i].scored);
    }
    for (size_t i = 0; i < SEQUENCES; i++) qr_sequence_free(sequences[i]);
    qr_engine_free(engine);
    qr_model_close(model);
}
END_TEST

static const struct {
    const char *model;
    size_t kept; /* of 300 tokens in common, with a save at 270 */
} sharers[] = {
    {"models/llama", 300}, {"models/qwen2", 300}, {"models/mistral", 270}, {"models/qwen3.5-text", 270}};

/* The two part in the middle of a page, and both go on writing to it. */
START_TEST(a_shared_prefix_changes_neither_sequence) {
    open_model(lengthened(sharers[_i].model));
    qr_options options = {.threads = 1, .kv = QR_KV_INT8};
    int32_t *first = random_ids(1), *second = memcpy(random_ids(2), first, 300 * sizeof *first);
    second[300] = first[300] == 0;
    qr_engine *engine = new_engine(options);
    qr_sequence *a = new_sequence(engine), *b = new_sequence(engine);
    feed_to(engine, a, first, 270);
    qr_sequence_save(a, QR_SAVED_PREFIX);
    feed_to(engine, a, first, 400);
    feed_to(engine, a, first, 401);
    size_t kept = qr_sequence_reuse(b, a, second, LONG);
    ck_assert_uint_eq(kept, sharers[_i].kept);
    assert_rows(feed_to(engine, b, second, LONG), alone(options, second, 1), kept, LONG - kept);
    assert_rows(feed_to(engine, a, first, LONG), alone(options, first, 1), 401, LONG - 401);
    qr_sequence_free(b);
    ck_assert_uint_eq(qr_sequence_rewind(a, 300), kept);
    assert_rows(feed_to(engine, a, first, LONG), alone(options, first, 1), kept, LONG - kept);
    qr_sequence_free(a);
    qr_engine_free(engine);
    qr_model_close(model);
}
END_TEST

START_TEST(a_sliding_layer_lets_old_pages_go) {
    open_model(lengthened("models/mistral"));
    qr_engine *engine = new_engine((qr_options){.threads = 1});
    qr_sequence *sequence = new_sequence(engine);
    const int32_t *ids = random_ids(1);
    size_t held = 0;
    feed_to(engine, sequence, ids, LONG - 1);
    feed_to(engine, sequence, ids, LONG);
    for (size_t page = 0; page * QR_KV_SIDE < LONG; page++)
        held += qr_sequence_pages(sequence, 0)[page] != NULL;
    const qf_config *config = qr_model_config(model);
    ck_assert_uint_le(held, qf_ceil_div(config->layer[0].window, QR_KV_SIDE) + 1);
    ck_assert_uint_eq(qr_sequence_bytes(sequence, LONG),
                      config->layers * held * qr_page_bytes(config, QR_KV_F16));
    qr_sequence_free(sequence);
    qr_engine_free(engine);
    qr_model_close(model);
}
END_TEST

START_TEST(a_feed_fails_alone) {
    open_model(lengthened("models/llama"));
    qr_engine *engine = new_engine((qr_options){.threads = 1});
    const int32_t *ids = random_ids(1), unknown = (int32_t)vocab;
    qf_error own;
    qr_feed feeds[] = {{new_sequence(engine), &unknown, 1, 1, .err = &own},
                       {new_sequence(engine), ids, 9, 2, .err = &err}};
    ck_assert(!qr_engine_feed(engine, feeds, 2, test_alloc(3 * vocab, sizeof(float))));
    ck_assert(feeds[0].failed && !feeds[1].failed);
    assert_contains(own.text, "outside the model's vocabulary");
    ck_assert_uint_eq(qr_sequence_length(feeds[0].sequence), 0);
    assert_rows(feeds[1].logits, alone((qr_options){0}, ids, 1), 7, 2);
    for (size_t i = 0; i < QF_COUNT(feeds); i++) qr_sequence_free(feeds[i].sequence);
    qr_engine_free(engine);
    qr_model_close(model);
}
END_TEST

/* No family has two yet, so the model's own is moved to the second place, and another put in the first. */
START_TEST(a_layer_uses_the_rope_that_it_names) {
    open_model(lengthened("models/qwen2"));
    qr_options options = {.kv = QR_KV_INT8};
    const int32_t *ids = random_ids(1);
    const float *expected = alone(options, ids, 1);
    qf_config *config = (qf_config *)qr_model_config(model);
    config->ropes[1] = config->ropes[0];
    config->ropes[0].theta = 7;
    config->ropes[0].width /= 2;
    ck_assert(alone(options, ids, 1)[9 * vocab] != expected[9 * vocab]);
    for (size_t i = 0; i < config->layers; i++) config->layer[i].rope = 1;
    assert_rows(alone(options, ids, 1), expected, 0, LONG);
    qr_model_close(model);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, logits_do_not_depend_on_the_pass, cases);
    add_each(tests, a_shared_prefix_changes_neither_sequence, sharers);
    tcase_add_test(tests, a_sliding_layer_lets_old_pages_go);
    tcase_add_test(tests, a_feed_fails_alone);
    tcase_add_test(tests, a_layer_uses_the_rope_that_it_names);
}
