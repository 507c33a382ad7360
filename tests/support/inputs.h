/* Short ways to write the inputs of readers. */
#ifndef TESTS_SUPPORT_INPUTS_H
#define TESTS_SUPPORT_INPUTS_H

#include "tests/support/support.h"

/* A copy with each ' turned into ", so that JSON needs no escapes in C. */
char *requote(const char *text);

/* scratch_path(name), after making the directories that lead to it. */
char *nested_path(const char *name);

/* Rewrites a text file with a byte-order mark and CRLF. */
void save_as_on_windows(const char *path);

/* Why qf_store_open refuses a path. Fails the test if it doesn't. */
char *store_refusal(const char *path);

#endif
