/* A model and a text to calibrate it on. */
#ifndef TESTS_SUPPORT_CALIBRATION_H
#define TESTS_SUPPORT_CALIBRATION_H

#include "tests/support/conversion.h"

enum { LETTERS = 60 };

/* Copies a model of testdata/models to scratch_path(name), with a tokenizer that makes each letter one token.
 */
char *letter_model(const char *model, const char *name);

/* Seeded text of those letters. Its 30th is a newline. */
char *letter_text(size_t length, uint64_t seed);

/* Writes SOURCE, which is the Llama, and TEXT, which fills the windows that CALIBRATED fits on and holds out.
 */
void write_calibration_inputs(void);

enum { CALIBRATION_WINDOW = 256, FITTED_TOKENS = 1024, HELD_OUT_TOKENS = 512 };
#define SOURCE scratch_path("source")
#define TEXT scratch_path("text")
#define OUT scratch_path("out")
#define CALIBRATED "--calibrate", TEXT, "--calibration-tokens=1024"

/* What `qquant eval` measures for OUT against SOURCE on this text. */
json_t *evaluate_output(const char *text);

/* All of a report's warnings as one text. */
char *warnings_of(const json_t *report);

#endif
