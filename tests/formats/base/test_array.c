/* Arrays that grow. */
#include "formats/base/array.h"
#include "tests/support/support.h"

#include <stdlib.h>

const char suite_name[] = "array";

START_TEST(items_survive_growth_which_is_rare) {
    qf_error err;
    size_t *items = NULL, capacity = 0, growths = 0, wrong = 0;
    for (size_t count = 0; count < 10000; count++) {
        growths += count == capacity;
        if (!QF_RESERVE(items, capacity, count + 1, &err)) ck_abort_msg("%s", err.text);
        items[count] = 3 * count;
    }
    for (size_t i = 0; i < 10000; i++) wrong += items[i] != 3 * i;
    ck_assert_uint_eq(wrong, 0);
    ck_assert_uint_le(growths, 20);
    free(items);
}
END_TEST

START_TEST(an_overflowing_size_leaves_the_array_as_it_was) {
    static const size_t counts[] = {SIZE_MAX, SIZE_MAX / 3 * 2, SIZE_MAX / sizeof(int32_t) + 1};
    qf_error err;
    int32_t *items = NULL;
    size_t capacity = 0;
    assert_ok(QF_RESERVE(items, capacity, (size_t)1, &err), err);
    items[0] = 7;
    const int32_t *before = items;
    size_t capacity_before = capacity;
    for (size_t i = 0; i < QF_COUNT(counts); i++) {
        err = (qf_error){0};
        ck_assert(!QF_RESERVE(items, capacity, counts[i], &err));
        assert_contains(err.text, "out of memory");
        ck_assert(items == before && capacity == capacity_before && items[0] == 7);
    }
    free(items);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, items_survive_growth_which_is_rare);
    tcase_add_test(tests, an_overflowing_size_leaves_the_array_as_it_was);
}
