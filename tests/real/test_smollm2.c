/* SmolLM2-135M-Instruct against what tests/oracle/record_real.py recorded of transformers. The model is
 * looked for in $QQ_MODELS, where `make real-model` puts it. */
#include "formats/open/open.h"
#include "tests/support/conversion.h"
#include "tests/support/recordings.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

const char suite_name[] = "smollm2";

/* The last tokens are fed one at a time, so that decoding is checked as well as prefill. */
enum { VOCAB = 49152, DECODED_TOKENS = 24 };

/* As a share of the largest logit. The exact path was measured within 1e-6. */
#define REAL_TOLERANCE 1e-5

static const char *model;

#define NEED_MODEL()                                                                                         \
    do {                                                                                                     \
        if (IS_SANITIZED) SKIP("a real model, which is too slow under a sanitizer");                         \
        if (!model) SKIP("SmolLM2-135M-Instruct is not here; `make real-model` downloads it");               \
    } while (0)

static json_t *recorded(const char *key) {
    json_t *value = json_object_get(parse_json(read_file("testdata/real/smollm2.json", NULL)), key);
    ck_assert_msg(json_is_integer(value) || json_array_size(value), "the recording has no %s", key);
    return value;
}

static void assert_ids(const json_t *ids, const json_t *expected) {
    ck_assert_uint_gt(json_array_size(expected), 0);
    for (size_t i = 0; i < json_array_size(expected); i++) {
        json_int_t ours = json_integer_value(json_array_get(ids, i)),
                   theirs = json_integer_value(json_array_get(expected, i));
        ck_assert_msg(ours == theirs, "token %zu is %lld, and transformers has %lld", i, ours, theirs);
    }
    ck_assert_uint_eq(json_array_size(ids), json_array_size(expected));
}

static const char *save_messages(const json_t *chat) {
    const char *path = scratch_path("messages.json");
    ck_assert_int_eq(json_dump_file(json_object_get(chat, "messages"), path, 0), 0);
    return path;
}

START_TEST(the_weights_are_those_that_were_recorded) {
    NEED_MODEL();
    size_t size;
    const void *bytes = read_file(format_text("%s/model.safetensors", model), &size);
    ck_assert_int_eq(crc32_z(0, bytes, size), json_integer_value(recorded("weights_crc32")));
}
END_TEST

START_TEST(texts_have_the_same_ids) {
    NEED_MODEL();
    const json_t *texts = recorded("texts");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const json_t *text = json_array_get(texts, i);
        assert_ids(parse_json(output_of(RUN("qrun", "tokenize", model, "-p", text_at(text, "text")))),
                   json_object_get(text, "ids"));
    }
}
END_TEST

START_TEST(chats_have_the_same_ids) {
    NEED_MODEL();
    const json_t *chats = recorded("chats");
    for (size_t i = 0; i < json_array_size(chats); i++) {
        const json_t *chat = json_array_get(chats, i);
        assert_ids(parse_json(output_of(RUN("qrun", "tokenize", model, "--messages", save_messages(chat)))),
                   json_object_get(chat, "ids"));
    }
}
END_TEST

START_TEST(the_exact_path_gives_the_same_greedy_answers) {
    NEED_MODEL();
    const json_t *chats = recorded("chats");
    for (size_t i = 0; i < json_array_size(chats); i++) {
        const json_t *chat = json_array_get(chats, i), *expected = json_object_get(chat, "greedy");
        run_result result = RUN("qrun", "generate", model, "--messages", save_messages(chat), "-n",
                                format_text("%zu", json_array_size(expected)), "--temperature=0",
                                "--activations=f32", "--kv=f32", "--threads=1", "--json-stats");
        output_of(result);
        assert_ids(json_object_get(parse_json(result.err), "token_ids"), expected);
    }
}
END_TEST

/* Of each row of logits, the recording keeps a few columns and the logarithm of the sum of all exponentials.
 */
typedef struct {
    qf_store store;
    size_t tokens, kept;
    const int32_t *ids, *columns;   /* [tokens], [tokens][kept] */
    const float *logits, *log_sums; /* [tokens][kept], [tokens] */
} sample;

static const qf_entry *entry_of(const sample *s, const char *name) {
    const qf_entry *entry = qf_store_find(&s->store, name);
    ck_assert_msg(entry, "the recording has no %s", name);
    return entry;
}

static const void *values_of(const sample *s, const char *name) {
    return entry_of(s, name)->tensor.part[QF_PART_VALUES];
}

static sample open_recording(void) {
    sample s;
    qf_error err;
    assert_ok(qf_store_open(&s.store, "testdata/real/smollm2.safetensors", &err), err);
    s.tokens = entry_of(&s, "logits")->shape[0];
    s.kept = entry_of(&s, "logits")->shape[1];
    s.ids = values_of(&s, "ids");
    s.columns = values_of(&s, "columns");
    s.logits = values_of(&s, "logits");
    s.log_sums = values_of(&s, "log_sums");
    return s;
}

/* Runs the model at `path` on the same ids, and keeps the same of its logits. */
static sample sample_like(sample s, const char *path, qr_options options) {
    recording r = {.tokens = s.tokens, .vocab = VOCAB, .ids = s.ids, .prompt = s.tokens - DECODED_TOKENS};
    const float *row = replay(&r, path, options, 1);
    float *logits = test_alloc(s.tokens * s.kept, sizeof *logits),
          *log_sums = test_alloc(s.tokens, sizeof *log_sums);
    for (size_t token = 0; token < s.tokens; token++, row += VOCAB) {
        for (size_t i = token * s.kept; i < (token + 1) * s.kept; i++) logits[i] = row[s.columns[i]];
        double sum = 0;
        for (size_t i = 0; i < VOCAB; i++) sum += exp((double)row[i]);
        log_sums[token] = (float)log(sum);
    }
    s.logits = logits;
    s.log_sums = log_sums;
    return s;
}

/* KL(theirs || ours) in nats a token, with the columns that were not kept as one outcome. */
static double mean_kl(const sample *theirs, const sample *ours) {
    const double least = 1e-6; /* what the rounding of a log sum can hide */
    double sum = 0;
    for (size_t token = 0; token < theirs->tokens; token++) {
        double their_rest = 1, our_rest = 1;
        for (size_t i = token * theirs->kept; i < (token + 1) * theirs->kept; i++) {
            double p = exp((double)theirs->logits[i] - theirs->log_sums[token]),
                   q = exp((double)ours->logits[i] - ours->log_sums[token]);
            sum += p * log(p / q);
            their_rest -= p;
            our_rest -= q;
        }
        if (their_rest > least) sum += their_rest * log(their_rest / fmax(our_rest, least));
    }
    return sum / (double)theirs->tokens;
}

START_TEST(the_exact_path_gives_the_same_logits) {
    NEED_MODEL();
    sample theirs = open_recording(), ours = sample_like(theirs, model, exact_options(NULL));
    assert_logits_near(ours.logits, theirs.logits, theirs.tokens, theirs.kept, REAL_TOLERANCE, "kept logits");
    assert_logits_near(ours.log_sums, theirs.log_sums, theirs.tokens, 1, REAL_TOLERANCE, "log sums");
    qf_store_close(&theirs.store);
}
END_TEST

/* Measured with scalar and AVX2 kernels: up to 0.105, 0.00009 and 0.0225. */
static const struct {
    const char *name;
    bool converts;
    qr_kv_type kv;
    double most_kl;
} lossy_runs[] = {{"the default conversion", true, QR_KV_F16, 0.12},
                  {"an int8 cache", false, QR_KV_INT8, 0.00015},
                  {"an int4 cache", false, QR_KV_INT4, 0.028}};

START_TEST(rounding_costs_no_more_than_was_measured) {
    NEED_MODEL();
    if (lossy_runs[_i].converts) CONVERT(model);
    sample theirs = open_recording(),
           ours = sample_like(theirs, lossy_runs[_i].converts ? scratch_path("out") : model,
                              (qr_options){.threads = 1, .kv = lossy_runs[_i].kv});
    double kl = mean_kl(&theirs, &ours);
    ck_assert_msg(kl <= lossy_runs[_i].most_kl, "%s has a KL of %.4g, over %g", lossy_runs[_i].name, kl,
                  lossy_runs[_i].most_kl);
    qf_store_close(&theirs.store);
}
END_TEST

void add_tests(TCase *tests) {
    const char *models = getenv("QQ_MODELS");
    model = format_text("%s/SmolLM2-135M-Instruct", models ? models : "build/models");
    if (access(model, F_OK) != 0) model = NULL;
    tcase_add_test(tests, the_weights_are_those_that_were_recorded);
    tcase_add_test(tests, texts_have_the_same_ids);
    tcase_add_test(tests, chats_have_the_same_ids);
    tcase_add_test(tests, the_exact_path_gives_the_same_greedy_answers);
    tcase_add_test(tests, the_exact_path_gives_the_same_logits);
    add_each(tests, rounding_costs_no_more_than_was_measured, lossy_runs);
}
