#include "tests/support/support.h"

#include "runner/generate/sampling.h"
#include "runner/kernels/logits.h"

#include <float.h>
#include <stdlib.h>

const char suite_name[] = "sampling";

static const qr_sampling plain = {.repetition_penalty = 1, .temperature = 1, .top_p = 1, .seed = 7};

typedef struct {
    size_t vocab, length;
    float *logits, *scratch;
    int32_t *history;
    const json_t *cases;
} inputs;

static inputs new_inputs(size_t vocab) {
    return (inputs){.vocab = vocab,
                    .logits = test_alloc(vocab, sizeof(float)),
                    .scratch = guarded_alloc(vocab * sizeof(float))};
}

static inputs recorded_inputs(void) {
    const json_t *filters = json_object_get(parse_json(read_file("testdata/sampling.json", NULL)), "filters");
    const json_t *logits = json_object_get(filters, "logits"), *history = json_object_get(filters, "history");
    inputs in = new_inputs(json_array_size(logits));
    for (size_t i = 0; i < in.vocab; i++) in.logits[i] = (float)json_number_value(json_array_get(logits, i));
    in.length = json_array_size(history);
    in.history = test_alloc(in.length, sizeof *in.history);
    for (size_t i = 0; i < in.length; i++)
        in.history[i] = (int32_t)json_integer_value(json_array_get(history, i));
    in.cases = json_object_get(filters, "cases");
    ck_assert_uint_gt(json_array_size(in.cases), 0);
    return in;
}

static qr_sampling settings_of(const json_t *recorded) {
    qr_sampling settings = plain;
    int top_k = 0, ngram = 0;
    ck_assert_int_eq(
        json_unpack(json_object_get(recorded, "settings"), "{s?F s?F s?F s?F s?i s?i s?F s?F s?F !}",
                    "temperature", &settings.temperature, "top_p", &settings.top_p, "min_p", &settings.min_p,
                    "repetition_penalty", &settings.repetition_penalty, "top_k", &top_k,
                    "no_repeat_ngram_size", &ngram, "typical_p", &settings.typical_p, "epsilon_cutoff",
                    &settings.epsilon_cutoff, "eta_cutoff", &settings.eta_cutoff),
        0);
    settings.top_k = (size_t)top_k;
    settings.no_repeat_ngram = (size_t)ngram;
    return settings;
}

static double *probabilities_of(const json_t *recorded, size_t vocab) {
    double *probabilities = test_alloc(vocab, sizeof *probabilities);
    const char *id;
    json_t *value;
    json_object_foreach (json_object_get(recorded, "probabilities"), id, value) {
        probabilities[strtoul(id, NULL, 10)] = json_number_value(value);
    }
    return probabilities;
}

static qr_sampler *new_sampler(const inputs *in, qr_sampling settings) {
    qf_error err;
    qr_sampler *sampler = qr_sampler_new(in->vocab, &settings, &err);
    assert_ok(sampler, err);
    return sampler;
}

static int32_t sample(qr_sampler *sampler, const inputs *in) {
    memcpy(in->scratch, in->logits, in->vocab * sizeof(float));
    return qr_sample(sampler, in->scratch, in->history, in->length);
}

static int32_t sample_once(const inputs *in, qr_sampling settings) {
    qr_sampler *sampler = new_sampler(in, settings);
    int32_t token = sample(sampler, in);
    qr_sampler_free(sampler);
    return token;
}

START_TEST(probabilities_match_transformers) {
    inputs in = recorded_inputs();
    for (size_t c = 0; c < json_array_size(in.cases); c++) {
        const json_t *recorded = json_array_get(in.cases, c);
        const double *expected = probabilities_of(recorded, in.vocab);
        qr_sampler *sampler = new_sampler(&in, settings_of(recorded));
        sample(sampler, &in); /* a call must leave nothing behind for the next */
        ck_assert(expected[sample(sampler, &in)] > 0);
        for (int32_t id = 0; (size_t)id < in.vocab; id++) {
            double got = qr_sampler_probability(sampler, id);
            /* Float rounding in the exponent, and weights kept to 2^-30. */
            double bound = expected[id] == 0 ? 0 : 1e-5 * expected[id] + 0x1p-30;
            ck_assert_msg(fabs(got - expected[id]) <= bound, "case %zu, id %d: %g, not %g", c, id, got,
                          expected[id]);
        }
        qr_sampler_free(sampler);
    }
}
END_TEST

START_TEST(draws_follow_the_probabilities) {
    enum { DRAWS = 3000 };
    inputs in = recorded_inputs();
    for (size_t c = 0; c < json_array_size(in.cases); c++) {
        const json_t *recorded = json_array_get(in.cases, c);
        const double *expected = probabilities_of(recorded, in.vocab);
        double *counts = test_alloc(in.vocab, sizeof *counts);
        qr_sampler *sampler = new_sampler(&in, settings_of(recorded));
        for (int i = 0; i < DRAWS; i++) counts[sample(sampler, &in)]++;
        qr_sampler_free(sampler);
        /* Kolmogorov-Smirnov: a true sample strays beyond 2.3 / sqrt(n) once in 20,000 times. */
        double drift = 0;
        for (size_t id = 0; id < in.vocab; id++) {
            drift += counts[id] / DRAWS - expected[id];
            ck_assert_msg(fabs(drift) < 2.3 / sqrt(DRAWS) && (expected[id] > 0 || counts[id] == 0),
                          "case %zu, id %zu", c, id);
        }
    }
}
END_TEST

START_TEST(the_seed_decides_the_draws) {
    inputs in = recorded_inputs();
    qr_sampling next = plain;
    next.seed++;
    qr_sampler *first = new_sampler(&in, plain), *same = new_sampler(&in, plain),
               *other = new_sampler(&in, next);
    int differences = 0;
    for (int i = 0; i < 50; i++) {
        int32_t token = sample(first, &in);
        ck_assert_int_eq(sample(same, &in), token);
        differences += sample(other, &in) != token;
    }
    ck_assert_int_gt(differences, 25);
    qr_sampler_free(first);
    qr_sampler_free(same);
    qr_sampler_free(other);
}
END_TEST

static const size_t vocabulary_sizes[] = {1, 127, 128, 129, 151936};

START_TEST(greedy_takes_the_first_of_the_largest) {
    qr_sampling greedy = plain;
    greedy.temperature = 0;
    inputs in = new_inputs(vocabulary_sizes[_i]);
    uint64_t state = 1;
    for (size_t i = 0; i < in.vocab; i++) in.logits[i] = random_uniform(&state) - 3;
    in.logits[in.vocab - 1] = -1;
    ck_assert_int_eq(sample_once(&in, greedy), in.vocab - 1);
    in.logits[in.vocab / 2] = -1;
    ck_assert_int_eq(sample_once(&in, greedy), in.vocab / 2);
}
END_TEST

static const double extreme_temperatures[] = {0, 1e-300, 1, 1e300};

START_TEST(forbidden_tokens_are_never_drawn) {
    qr_sampling settings = plain;
    settings.temperature = extreme_temperatures[_i];
    inputs in = new_inputs(300);
    for (size_t i = 0; i < in.vocab; i++) in.logits[i] = -INFINITY;
    ck_assert_int_eq(sample_once(&in, settings), -1);
    in.logits[200] = -FLT_MAX;
    ck_assert_int_eq(sample_once(&in, settings), 200);
    settings.top_k = 2;
    settings.top_p = 0.99;
    ck_assert_int_eq(sample_once(&in, settings), 200);

    in.logits[200] = FLT_MAX;
    in.history = (int32_t[]){3, 200};
    in.length = 2;
    settings.repetition_penalty = 0.001;
    ck_assert_int_eq(sample_once(&in, settings), 200);
}
END_TEST

START_TEST(log_sum_exp_matches_libm) {
    inputs in = recorded_inputs();
    in.logits[3] = -1000;
    double sum = 0;
    for (size_t i = 0; i < in.vocab; i++) sum += exp((double)in.logits[i]);
    ck_assert_double_eq_tol(qr_log_sum_exp(in.logits, in.vocab), log(sum), 1e-6);
    double worst = 0;
    for (int i = 0; i <= 80 * 1024; i++)
        worst = fmax(worst, fabs(qr_exp_negative((float)i / -1024) / exp(i / -1024.0) - 1));
    ck_assert_double_lt(worst, 3e-7);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, probabilities_match_transformers);
    tcase_add_test(tests, draws_follow_the_probabilities);
    tcase_add_test(tests, the_seed_decides_the_draws);
    add_each(tests, greedy_takes_the_first_of_the_largest, vocabulary_sizes);
    add_each(tests, forbidden_tokens_are_never_drawn, extreme_temperatures);
    tcase_add_test(tests, log_sum_exp_matches_libm);
}
