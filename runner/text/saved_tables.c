#include "runner/text/saved_tables.h"

#include "formats/store/manifest.h"
#include "runner/text/component.h"
#include "runner/text/pipeline.h"
#include "runner/text/tokenizer_config.h"

#include <stdlib.h>
#include <string.h>

enum { TABLES_VERSION = 1 };

/* The vocabulary block follows, and then the description as JSON. */
typedef struct {
    uint32_t crc32; /* of all that follows it */
    uint32_t version;
    uint32_t source_bytes, source_crc32; /* of the files that they were made from */
} tables_header;

/* Without tokenizer.json, the description depends on the settings too. */
static bool describe_source(tables_header *header, const char *directory, qf_error *err) {
    static const char *const names[] = {"tokenizer.json", "tokenizer.model", "vocab.json",
                                        "merges.txt",     "config.json",     QR_TOKENIZER_CONFIG_NAME};
    *header = (tables_header){.version = TABLES_VERSION};
    for (size_t i = 0; i < (qf_has_file(directory, names[0]) ? 1 : QF_COUNT(names)); i++) {
        qf_mapping source;
        if (!qf_has_file(directory, names[i])) continue;
        if (!qf_map_in(&source, directory, names[i], err)) return false;
        bool fits = source.size <= QR_MAX_TOKENIZER_BYTES;
        header->source_bytes += (uint32_t)source.size;
        if (fits) header->source_crc32 = qf_crc32_extend(header->source_crc32, source.data, source.size);
        qf_unmap_file(&source);
        if (!fits) return qf_fail(err, "%s is over the limit of %d bytes", names[i], QR_MAX_TOKENIZER_BYTES);
    }
    return true;
}

static uint32_t own_crc32(const uint8_t *file, size_t size) {
    return qf_crc32(file + sizeof(uint32_t), size - sizeof(uint32_t));
}

void *qr_tokenizer_save_tables(const qr_tokenizer *tokenizer, const char *directory, size_t *size,
                               qf_error *err) {
    const qr_vocabulary *vocabulary = &tokenizer->model.vocabulary;
    size_t block = qr_vocabulary_bytes(&vocabulary->header),
           text = json_dumpb(tokenizer->description, NULL, 0, JSON_COMPACT);
    tables_header header;
    *size = sizeof header + block + text;
    uint8_t *file = describe_source(&header, directory, err) ? qf_alloc(*size, 1, err) : NULL;
    if (!file) return NULL;
    memcpy(file, &header, sizeof header);
    memcpy(file + sizeof header, (const qr_vocabulary_header *)vocabulary->merges - 1, block);
    if (!text || json_dumpb(tokenizer->description, (char *)file + sizeof header + block, text,
                            JSON_COMPACT) != text) {
        free(file);
        qf_set_error(err, "out of memory");
        return NULL;
    }
    header.crc32 = own_crc32(file, *size);
    return memcpy(file, &header, sizeof header);
}

static bool is_current(const qf_mapping *file, const char *directory, qf_error *err) {
    tables_header expected;
    if (file->size < sizeof expected || file->size > 4 * (size_t)QR_MAX_TOKENIZER_BYTES ||
        !describe_source(&expected, directory, err))
        return false;
    expected.crc32 = own_crc32(file->data, file->size);
    return memcmp(file->data, &expected, sizeof expected) == 0;
}

static bool read_tables(qr_tokenizer *tokenizer, qf_error *err) {
    const uint8_t *block = tokenizer->saved.data + sizeof(tables_header);
    size_t size = tokenizer->saved.size - sizeof(tables_header);
    if (!qr_vocabulary_is_sound(block, size)) return false;
    tokenizer->model.vocabulary = qr_vocabulary_view(block);
    size_t used = qr_vocabulary_bytes(&tokenizer->model.vocabulary.header);
    tokenizer->description = qf_json_parse(block + used, size - used, QF_JSON_FOREIGN, err);
    return tokenizer->description != NULL;
}

bool qr_load_saved_tables(qr_tokenizer *tokenizer, const char *directory) {
    qf_error unusable;
    if (qf_map_in(&tokenizer->saved, directory, QF_TOKENIZER_TABLES_NAME, &unusable) &&
        is_current(&tokenizer->saved, directory, &unusable) && read_tables(tokenizer, &unusable))
        return true;
    qf_unmap_file(&tokenizer->saved);
    tokenizer->model.vocabulary = (qr_vocabulary){0};
    return false;
}
