/* testdata/models/llama with a tokenizer whose text is easy to predict. */
#ifndef TESTS_SUPPORT_WORD_MODEL_H
#define TESTS_SUPPORT_WORD_MODEL_H

#include <stdbool.h>
#include <stddef.h>

enum { WORD_MODEL_VOCAB = 400, WORD_MODEL_CONTEXT = 256 };

/* Copies the model to scratch_path(name) with a SentencePiece-style tokenizer of `tokens` ids, 8 or
 * more. Ids 0 to 2 are the special <unk>, <s> and </s>; ids 3 to 7 are a space, "a", "b", ESC and "é";
 * every later id N reads " wN". */
char *word_model(const char *name, size_t tokens, bool adds_bos);

#endif
