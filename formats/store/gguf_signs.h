/* Recognising a GGUF file. Reading one is for quantize/gguf/. */
#ifndef FORMATS_STORE_GGUF_SIGNS_H
#define FORMATS_STORE_GGUF_SIGNS_H

#include "formats/base/file.h"

#define QF_GGUF_MAGIC "GGUF"
bool qf_starts_like_gguf(const uint8_t *bytes, size_t size);
bool qf_is_gguf(const char *path);

/* Fails with the command that converts a GGUF file. */
bool qf_refuse_gguf(const char *path, qf_error *err);

#endif
