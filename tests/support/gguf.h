/* The GGUF files of testdata/gguf, and changed copies of them. */
#ifndef TESTS_SUPPORT_GGUF_H
#define TESTS_SUPPORT_GGUF_H

#include "quantize/source/gguf/header.h"
#include "tests/support/calibration.h"

#define EVERY_TYPE "testdata/gguf/every-type"

/* The models of testdata/models that llama.cpp's converter has made a GGUF of. */
enum { GGUF_MODELS = 8 };
extern const char *const gguf_models[GGUF_MODELS];

char *gguf_path(const char *name);

/* The tensors have the file's own names. Its memory lasts until the test ends. */
typedef struct {
    json_t *metadata;
    qf_store store;
} gguf_file;

gguf_file read_gguf(const char *path);

/* Writes scratch_path("changed.gguf"), and returns that. `changes` is JSON with ' for ", and a null in it
 * removes a key. */
char *change_gguf(const char *path, const char *changes);
char *change_gguf_keys(const char *path, json_t *members);

/* Fails unless a directory's tokenizer gives the ids of a recording's texts. */
void assert_recorded_ids(const char *directory, const char *recording);

#endif
