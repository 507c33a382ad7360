/* Plain plane directories: a Qwen2-style model as raw arrays, a file each. See docs/other-programs.md. */
#ifndef FORMATS_OPEN_PLAIN_PLANES_H
#define FORMATS_OPEN_PLAIN_PLANES_H

#include "formats/model/architecture.h"
#include "formats/store/store.h"

/* A tensor that the format has a place for. */
typedef struct {
    char name[96];
    qf_role role;
    size_t layer;
    bool is_bias, is_projection;
    size_t rank, rows, cols; /* a vector has rank 1 and one row */
} qf_plain_slot;

typedef bool qf_plain_visitor(void *context, const qf_plain_slot *slot, qf_error *err);

/* Visits every slot of a model of these dimensions, optional ones too, until a visit fails. */
bool qf_plain_visit(const qf_config *config, qf_plain_visitor *visit, void *context, qf_error *err);

/* The slot's tensor as stored in qf_ternary or qf_f16, without its bytes. */
qf_tensor qf_plain_describe(const qf_plain_slot *slot, const qf_encoding *encoding);

/* The manifest's map for tensors of one of those two encodings. */
const char *qf_plain_map_name(const qf_encoding *encoding);

/* The name of the file that holds a part of a tensor. Fails for a part that the format lacks. */
bool qf_plain_file_name(qf_path *file, const char *tensor, qf_part part, qf_error *err);

/* What a model has that the format has no place for, separated by semicolons. Start from zeros. */
typedef struct {
    char text[768];
} qf_plain_misfits;

/* Adds one, unless it is there already. */
void qf_plain_add_misfit(qf_plain_misfits *misfits, const char *what);

/* Adds each way in which the config departs from the format's one forward pass. */
void qf_plain_find_misfits(qf_plain_misfits *misfits, const qf_config *config);

bool qf_is_plain_planes(const char *directory);

/* Fills a store, its config included, from store->directory. */
bool qf_plain_read(qf_store *store, qf_error *err);

#endif
