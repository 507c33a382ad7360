/* Running `qquant convert` and looking at what it wrote. */
#ifndef TESTS_SUPPORT_CONVERSION_H
#define TESTS_SUPPORT_CONVERSION_H

#include "tests/support/checkpoint.h"
#include "tests/support/support.h"

/* Converts SOURCE, with any further options, to scratch_path("out"), and returns the report. */
#define CONVERT(...)                                                                                         \
    parse_json(                                                                                              \
        output_of(RUN("qquant", "convert", "--json", "--force", "-o", scratch_path("out"), __VA_ARGS__)))

/* Writes a checkpoint whose only tensor is "w", and returns its path. */
char *write_matrix(const char *dtype, size_t rows, size_t cols, const void *values, size_t bytes);

/* Seeded weights in [-1, 1). */
float *random_weights(size_t count);

/* A tensor's weights, decoded, in the order in which they are stored. */
float *decode_tensor(const char *model, const char *name);

/* The member of a report's "tensors" with that name. */
json_t *reported_tensor(const json_t *report, const char *name);

/* These fail the test if the member is missing. */
double number_at(const json_t *object, const char *key);
const char *text_at(const json_t *object, const char *key);

/* A directory's sorted names, each followed by a space. */
char *list_directory(const char *path);

void assert_same_directories(const char *a, const char *b);

#endif
