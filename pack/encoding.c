#include "pack/encoding.h"

#include <strings.h>

#define ROW(id, encoding) [id] = &(encoding),
const qf_encoding *const qf_encodings[QF_ENCODING_COUNT] = {QF_EACH_ENCODING(ROW)};

const qf_encoding *qf_find_encoding(const char *name) {
    for (size_t id = 0; id < QF_ENCODING_COUNT; id++)
        if (strcasecmp(name, qf_encodings[id]->name) == 0) return qf_encodings[id];
    return NULL;
}
