/* Typed reads from a JSON object. */
#include "formats/base/settings.h"
#include "tests/support/support.h"

const char suite_name[] = "settings";

typedef struct {
    size_t count;
    double share;
    size_t side;
} values;

static bool read_values(values *to, const char *json, qf_error *err) {
    static const char *const sides[] = {"left", "right"};
    qf_settings s = {.json = parse_json(json), .err = err};
    to->count = qf_setting_count(&s, "count", 5);
    to->share = qf_setting_number(&s, "share", 0.5, 0, 1);
    to->side = qf_setting_choice(&s, "side", 1, sides, QF_COUNT(sides));
    return !s.failed;
}

static const struct {
    const char *json;
    values expected;
    const char *message; /* NULL if it is accepted */
} cases[] = {
    {"{}", {5, 0.5, 1}, NULL},
    {"{\"count\": null, \"share\": null, \"side\": null}", {5, 0.5, 1}, NULL},
    {"{\"count\": 0, \"share\": 0, \"side\": \"left\"}", {0, 0, 0}, NULL},
    {"{\"count\": 3.0, \"share\": 1, \"side\": \"right\"}", {3, 1, 1}, NULL},
    {"{\"count\": -1, \"share\": 2}", {5, 0.5, 1}, "count must be a whole number, 0 or more"},
    {"{\"share\": 1.5}", {5, 0.5, 1}, "share must be a number from 0 to 1"},
    {"{\"share\": \"0\"}", {5, 0.5, 1}, "share must be a number from 0 to 1"},
    {"{\"side\": \"up\"}", {5, 0.5, 1}, "side \"up\" is not supported"},
    {"{\"side\": 0}", {5, 0.5, 1}, "side must be a string"},
};

START_TEST(gives_the_value_or_the_fallback_and_the_first_failure) {
    qf_error err;
    values got, expected = cases[_i].expected;
    ck_assert(read_values(&got, cases[_i].json, &err) == !cases[_i].message);
    ck_assert(got.count == expected.count && got.share == expected.share && got.side == expected.side);
    if (cases[_i].message) ck_assert_str_eq(err.text, cases[_i].message);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, gives_the_value_or_the_fallback_and_the_first_failure, cases);
}
