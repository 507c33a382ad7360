/* Reading a safetensors file. */
#ifndef FORMATS_STORE_SAFETENSORS_H
#define FORMATS_STORE_SAFETENSORS_H

#include "formats/store/store.h"

/* The format allows 100 MB, but parsing takes ten times the text. */
enum { QF_MAX_HEADER_BYTES = 16 << 20 };

/* Adds the tensors of a whole file's bytes, which must outlive the store. Errors don't name the file. */
bool qf_safetensors_parse(qf_store *store, const uint8_t *bytes, size_t size, qf_error *err);

/* Maps a file of the store's directory and adds its tensors. */
bool qf_safetensors_read_file(qf_store *store, const char *name, qf_error *err);

#endif
