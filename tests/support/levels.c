#include "tests/support/levels.h"

#include "runner/kernels/levels.h"

START_TEST(lacking_level) {
    SKIP(format_text("%s, which this CPU lacks", qr_levels[_i].name));
}
END_TEST

void add_at_level(TCase *tests, const TTest *test, size_t level) {
    tcase_add_loop_test(tests, qr_levels[level].is_usable() ? test : lacking_level, (int)level,
                        (int)level + 1);
}

void add_lacking_levels(TCase *tests) {
    for (size_t level = 0; level < qr_level_count; level++)
        if (!qr_levels[level].is_usable()) add_at_level(tests, lacking_level, level);
}
