/* What --kv and --isa do. */
#include "runner/cli/options.h"
#include "runner/kernels/levels.h"
#include "tests/support/divergence.h"
#include "tests/support/levels.h"
#include "tests/support/recordings.h"

#include <string.h>

const char suite_name[] = "run_options";

/* From transformers, in nats a token, when qrun takes half of the recording as a prompt and the rest singly.
 */
static double kl_with_cache(const recording *r, const char *kv) {
    const char *ids = format_text("%d", r->ids[0]);
    for (size_t i = 1; i < r->tokens; i++) ids = format_text("%s,%d", ids, r->ids[i]);
    json_t *rows = parse_json(output_of(RUN("qrun", "logits", r->directory, "--ids", ids, "--kv", kv,
                                            "--threads=1", format_text("--prefill=%zu", r->tokens / 2))));
    ck_assert_uint_eq(json_array_size(rows), r->tokens);
    float *logits = test_alloc(r->vocab, sizeof *logits);
    double sum = 0;
    for (size_t row = 0; row < r->tokens; row++) {
        for (size_t i = 0; i < r->vocab; i++)
            logits[i] = (float)json_number_value(json_array_get(json_array_get(rows, row), i));
        sum += divergence_of_row(r->logits + row * r->vocab, logits, r->vocab, 0).kl;
    }
    return sum / (double)r->tokens;
}

#define MARGIN 1.2

static const struct {
    const char *model;
    double measured_kl;
} int4_caches[] = {
    {"llama", 0.0049}, {"qwen2", 0.0272}, {"qwen3", 0.0101}, {"mistral", 0.0114}, {"gpt2", 0.0044}};

START_TEST(an_int4_cache_costs_no_more_than_was_measured) {
    recording r = load_recording(format_text("testdata/models/%s", int4_caches[_i].model));
    double kl = kl_with_cache(&r, "int4");
    ck_assert_double_gt(kl, 16 * kl_with_cache(&r, "int8")); /* or the option did nothing */
    ck_assert_double_le(kl, MARGIN * int4_caches[_i].measured_kl);
}
END_TEST

static void parse_isa(const char *name) {
    qr_options options = {0};
    cli_run_table table = cli_run_options(&options);
    char *arguments[] = {format_text("logits"), format_text("--isa=%s", name), NULL};
    cli_common common =
        cli_parse(&(cli_command){.name = "logits", .operands = ""}, CLI_TABLES(table.rows), 2, arguments);
    ck_assert_uint_eq(common.operands.count, 0);
    ck_assert_str_eq(options.isa, name);
}

/* By name, so that a wrong row of qr_levels shows. */
static qf_vector_level vectors_of(const char *isa) {
    return strstr(isa, "avx512") ? QF_AVX512 : strstr(isa, "avx2") ? QF_AVX2 : QF_BASELINE;
}

#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12
__attribute__((noipa)) static uintptr_t return_address(void) {
    return (uintptr_t)__builtin_return_address(0);
}

/* An address in the copy of this function that runs. The subtraction prevents a tail call. */
QF_VECTORIZED(uintptr_t, locate, (void), ()) {
    return return_address() - 1;
}

static qf_vector_level vectors_in_use(void) {
    const uintptr_t copies[] = {[QF_BASELINE] = (uintptr_t)locate_baseline,
                                [QF_AVX2] = (uintptr_t)locate_avx2,
                                [QF_AVX512] = (uintptr_t)locate_avx512};
    uintptr_t address = locate();
    qf_vector_level nearest = QF_BASELINE;
    for (qf_vector_level level = QF_AVX2; level <= QF_AVX512; level++)
        if (address - copies[level] < address - copies[nearest]) nearest = level;
    return nearest;
}
#else
/* This compiler makes one copy. */
static qf_vector_level vectors_in_use(void) {
    return qf_vectors;
}
#endif

START_TEST(isa_governs_the_vectorized_loops) {
    const char *name = qr_levels[_i].name;
    size_t expected = qf_min(qf_vectors, vectors_of(name));
    ck_assert_uint_eq(vectors_in_use(), qf_vectors);
    parse_isa(name);
    ck_assert_uint_eq(vectors_in_use(), expected);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, an_int4_cache_costs_no_more_than_was_measured, int4_caches);
    for (size_t level = 0; level < qr_level_count; level++)
        add_at_level(tests, isa_governs_the_vectorized_loops, level);
}
