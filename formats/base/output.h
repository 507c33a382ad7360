/* A directory, or a file, that appears whole or not at all.
 *
 * It is built in a hidden sibling under a lock, synced, and exchanged with the old one. Where the
 * filesystem cannot exchange, the old one is moved aside first. Whatever a killed run leaves behind,
 * the next run to the same output puts back or clears away. It is no more readable than what it
 * replaces. */
#ifndef FORMATS_BASE_OUTPUT_H
#define FORMATS_BASE_OUTPUT_H

#include "formats/base/lock.h"

/* Decides whether a file, or a directory that is not empty, may be replaced; sets err if not. */
typedef bool qf_replace_check(const char *directory, qf_error *err);

typedef struct {
    qf_path target;  /* absolute, with links resolved */
    qf_path staging; /* write the files here */
    qf_path parent, aside, lock_file;
    qf_replace_check *may_replace;
    bool is_file;
    qf_lock lock;
} qf_output;

/* Fails if replacing `path` would remove or replace `input`, under whatever names the two go by. */
bool qf_output_spares(const char *path, const char *input, qf_error *err);

/* Creates missing parents, takes the lock and makes an empty staging directory. Fails if another run
 * holds the lock, or fewer than `bytes` are free. Call qf_output_end whatever the result. */
bool qf_output_begin(qf_output *output, const char *path, size_t bytes, qf_replace_check *may_replace,
                     qf_error *err);

/* The same for an output that is one file, to be staged as QF_STAGED_FILE. */
#define QF_STAGED_FILE "output"
bool qf_output_begin_file(qf_output *output, const char *path, size_t bytes, qf_replace_check *may_replace,
                          qf_error *err);

/* Makes the output no more readable than a file or directory that it is made from. Call it before writing. */
void qf_output_restrict(const qf_output *output, const char *input);

/* Stages an entry of the directory that is being replaced, in place of any of its name. The old directory is
 * left as it is, so the entry is there whenever the run ends. */
bool qf_output_keep(const qf_output *output, const char *name, qf_error *err);

/* Puts the staged files, which must be synced, in place. Asks `may_replace` again first. */
bool qf_output_commit(qf_output *output, qf_error *err);

/* Removes the unfinished or the replaced directory, and the lock. Accepts a zeroed output. */
void qf_output_end(qf_output *output);

/* Puts back or clears away what a killed run left of an output, unless another run is at work there. */
void qf_output_recover(const char *path);

#endif
