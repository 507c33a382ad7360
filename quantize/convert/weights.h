/* Carries out a plan: writes the files that hold the tensors, measuring and checksumming on the way. */
#ifndef QUANTIZE_CONVERT_WEIGHTS_H
#define QUANTIZE_CONVERT_WEIGHTS_H

#include "quantize/encode/sweep.h"
#include "quantize/plan/plan.h"

/* What became of one item. */
typedef struct {
    qq_errors errors;
    uint32_t source_crc; /* of its bytes in the checkpoint */
    uint32_t part_crc[QF_PART_COUNT];
} qq_outcome;

/* Writes and syncs the plan's files in `directory`, and sets outcomes[item], which start zeroed. An f16
 * item whose values f16 cannot hold is changed to bf16, the same size, with a warning in the plan. */
bool qq_write_weights(qq_plan *plan, const char *directory, size_t threads, qq_progress progress,
                      qq_outcome *outcomes, qf_error *err);

/* The CRC-32 of plan->files[file] as written. */
uint32_t qq_weights_file_crc(const qq_plan *plan, const qq_outcome *outcomes, size_t file);

#endif
