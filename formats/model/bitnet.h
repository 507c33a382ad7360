/* Checkpoints of models trained with BitNet's rounding (Ma et al., arXiv:2402.17764).
 *
 * Their bit-linear modules round the input to int8 with one scale a token, and have ternary weights with
 * one scale. A checkpoint holds either packed trits with that scale, or the float master weights from
 * which training derived both. Either way the module's tensor is a quantized view of the mapped bytes,
 * so nothing is copied and every reader sees the weights that the model was trained with. */
#ifndef FORMATS_MODEL_BITNET_H
#define FORMATS_MODEL_BITNET_H

#include "formats/base/settings.h"
#include "formats/model/model.h"

/* BitNet's bound from below on the magnitudes that its scales come from. */
#define QF_BITNET_LEAST_MAGNITUDE 1e-5F

enum { QF_TRITS_PER_BYTE = 4 };

/* Whether config.json describes such a checkpoint through its quantization_config. */
bool qf_has_bitnet_config(const json_t *config);

/* Sets config->bitnet from that, if it is there. */
void qf_read_bitnet(qf_config *config, qf_settings *settings);

/* Whether a projection, named as in "model.layers.0.mlp.up_proj", is bit-linear. */
bool qf_is_bit_linear(const json_t *config, const char *module_name, bool *is_bit_linear, qf_error *err);

/* Turns module->tensor, which describes the checkpoint's bytes, into the view of their trits. The view
 * points into the module, and its scale is not valid until qf_bitnet_read_scales. */
void qf_view_trits(qf_module *module, qf_bitnet_form form);

/* Finds the scale of every such view in a bound model, and checks its data. Reads the weights once,
 * without keeping them resident. Does nothing for other models. */
bool qf_bitnet_read_scales(qf_model *model, qf_error *err);

#endif
