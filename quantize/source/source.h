/* A checkpoint to convert: its tensors, what each is for, and the files that travel with them. */
#ifndef QUANTIZE_SOURCE_SOURCE_H
#define QUANTIZE_SOURCE_SOURCE_H

#include "formats/base/output.h"
#include "formats/model/model.h"
#include "formats/open/amend.h"
#include "quantize/source/companions.h"
#include "quantize/source/exact.h"

typedef struct {
    qf_store store;
    qf_model model; /* only if `bound` */
    bool bound;     /* whether the architecture is one that qrun knows */
    qf_error why_unbound;
    qq_companions companions;
    char name[NAME_MAX + 1]; /* UTF-8, and never a path of this machine */
} qq_source;

typedef struct {
    char text[NAME_MAX + 1];
} qq_name;

/* The name of a store that was opened by `path`, as a source has it. */
qq_name qq_name_store(const qf_store *store, const char *path);

/* Reads no weights but an adapter's. Refuses a converted or plain plane directory. NULL on failure. */
qq_source *qq_source_open(const char *path, const qf_amendments *amendments, qf_error *err);
void qq_source_close(qq_source *source);

/* The types that hold the codes of one of its tensors; none for floats. */
qq_exact qq_exact_of_source(const qq_source *source, const qf_tensor *tensor);

enum { QQ_FAULT_REACH = 2 << 20 }; /* touching one page may map this much of the file around it */

/* Drops a tensor's pages from resident memory, and the neighbours that faults brought in with them. */
void qq_source_release_entry(const qq_source *source, const qf_entry *entry);

/* Fails if replacing the directory `output` would harm any file of the source. */
bool qq_source_is_spared(const qq_source *source, const char *output, qf_error *err);

/* Makes an output no more readable than the directory and the files that it is made from. */
void qq_restrict_to_source(const qf_output *output, const qq_source *source);

/* {file name: size} for the files that hold a store's tensors. NULL without memory. */
json_t *qq_store_files_json(const qf_store *store);

#endif
