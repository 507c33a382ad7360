/* Checking a converted directory: that it is whole, and that it is what its report says. */
#ifndef QUANTIZE_VERIFY_VERIFY_H
#define QUANTIZE_VERIFY_VERIFY_H

#include "formats/open/amend.h"
#include "quantize/base/progress.h"

typedef struct {
    const char *directory;
    const char *source;       /* NULL to take the report's errors on trust */
    qf_amendments amendments; /* of the source */
    double max_error;         /* the most relative error, over all matrices together; INFINITY for no limit */
    size_t threads;           /* 0 for the default */
    qq_progress progress;     /* of measuring against the source */
} qq_verification;

/* Makes every check that it can, and returns the findings as docs/reference.md describes them. NULL only
 * without memory. */
json_t *qq_verify(const qq_verification *verification);

#endif
