/* The tokens that calibration runs on: the start of the user's text, or text that the model writes. */
#ifndef QUANTIZE_CALIBRATE_OBSERVE_CORPUS_H
#define QUANTIZE_CALIBRATE_OBSERVE_CORPUS_H

#include "quantize/calibrate/observe/workspace.h"

/* The corpus that the settings ask for, without its ids. A short text gives a smaller one. */
qq_corpus qq_wanted_corpus(const qq_workspace *space);

/* Sets space->corpus, and warns in the plan of a text that is short or repeats itself. */
bool qq_corpus_load(qq_workspace *space, qf_error *err);

#endif
