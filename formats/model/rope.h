/* Rotary position embeddings: their settings in config.json, and the frequencies that follow. */
#ifndef FORMATS_MODEL_ROPE_H
#define FORMATS_MODEL_ROPE_H

#include "formats/base/settings.h"
#include "formats/model/config.h"

/* Sets the config's first RoPE from the old or the new keys. Needs config->context, extends it for YaRN and
 * may cut it for LongRoPE. `default_share` is the part of a head that is rotated, or 0 if the family always
 * rotates it all.
 */
void qf_read_rope(qf_config *config, qf_settings *settings, double default_theta, double default_share);

/* The angle per position of the pair (i, i + width / 2), in radians. */
double qf_rope_frequency(const qf_rope *rope, size_t i);

#endif
