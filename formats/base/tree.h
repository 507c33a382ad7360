/* A file, or a directory and all that is under it. Symbolic links are never followed. */
#ifndef FORMATS_BASE_TREE_H
#define FORMATS_BASE_TREE_H

#include "formats/base/file.h"

/* Gives the files a second name under `to`, which must not exist: by hard links, or as synced copies where
 * there are none. Modes and times are kept. Fails at a mount point. */
bool qf_clone_tree(const char *from, const char *to, qf_error *err);

/* Removes read-only directories too, but nothing on another filesystem. `path` need not exist. */
bool qf_remove_tree(const char *path, qf_error *err);

/* Waits until a directory's entries are on disk. */
bool qf_sync_directory(const char *path, qf_error *err);

/* For scandir: all entries but "." and "..". */
struct dirent;
int qf_is_real_entry(const struct dirent *entry);

#endif
