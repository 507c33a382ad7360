/* generate --jsonl: lines are read as they arrive, run as a batch, and answered in order. */
#ifndef RUNNER_COMMAND_JSONL_H
#define RUNNER_COMMAND_JSONL_H

#include "runner/command/writer.h"

/* Returns the exit status. `parallel` is as in qr_batch_options. */
int answer_lines(writer *w, const char *path, size_t parallel);

#endif
