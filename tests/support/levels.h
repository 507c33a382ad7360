/* Tests of kernel levels, which count as skipped where the CPU lacks the level. */
#ifndef TESTS_SUPPORT_LEVELS_H
#define TESTS_SUPPORT_LEVELS_H

#include "tests/support/support.h"

/* Adds a test whose _i is `level`, an index into qr_levels. */
void add_at_level(TCase *tests, const TTest *test, size_t level);

/* For a suite whose tests each go through the usable levels: adds one skip for each of the others. */
void add_lacking_levels(TCase *tests);

#endif
