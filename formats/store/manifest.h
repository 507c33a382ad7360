/* manifest.json of a converted directory: see docs/format.md. */
#ifndef FORMATS_STORE_MANIFEST_H
#define FORMATS_STORE_MANIFEST_H

#include "formats/store/store.h"

#define QF_TOKENIZER_TABLES_NAME "tokenizer.tables"
#define QF_MANIFEST_NAME "manifest.json"
#define QF_FORMAT_NAME "qquant"
enum { QF_FORMAT_VERSION = 1, QF_PART_ALIGNMENT = 64, QF_MAX_MANIFEST_BYTES = 64 << 20 };

/* Whether a listed file holds settings that are the user's to change or remove: the generation config and
 * the chat template, wherever it is kept. Its record says what was converted, and a difference is no damage.
 */
bool qf_is_editable(const char *name);

/* The file in which writers put a part, such as "weights.pos". Several parts may share one. */
const char *qf_part_file(qf_part part);

/* Returns {"format", "format_version", "files": {}, "tensors": []}, or NULL with err set. Writers add
 * "source" and "recipe", which readers of the weights ignore. */
json_t *qf_manifest_new(qf_error *err);

bool qf_manifest_add_file(json_t *manifest, const char *name, size_t size, uint32_t crc32, qf_error *err);

/* Uses the entry's name, shape and tensor description. offsets[part] is a position in qf_part_file. */
bool qf_manifest_add_tensor(json_t *manifest, const qf_entry *entry, const size_t offsets[QF_PART_COUNT],
                            qf_error *err);

/* Adds the manifest's own checksum, and returns its text, to be released with free. Fails if it would be
 * too large to load again. */
char *qf_manifest_seal(json_t *manifest, qf_error *err);

/* Loads a directory's manifest, checking its format name, version and own checksum. */
json_t *qf_manifest_load(const char *directory, qf_error *err);

/* The manifest as it stands, of any version and with any checksum. NULL if the directory has none of ours. */
json_t *qf_manifest_peek(const char *directory);

/* Tells why a converted directory doesn't open: true if its manifest is intact but has a version, or
 * describes a tensor in a way, that this program doesn't know; false if it is damaged. Reads only the
 * manifest. */
bool qf_is_from_newer_version(const char *directory);

/* Reads one member of "files", refusing a name that leads out of the directory. */
bool qf_manifest_read_file(const char *directory, const char *name, const json_t *record, size_t *size,
                           size_t *crc32, qf_error *err);

/* Fills a store from store->manifest, checking the extent of every part, and the size of every file that is
 * not editable. */
bool qf_manifest_read_tensors(qf_store *store, qf_error *err);

#endif
