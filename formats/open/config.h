/* Reading config.json by its family's rules. */
#ifndef FORMATS_OPEN_CONFIG_H
#define FORMATS_OPEN_CONFIG_H

#include "formats/model/config.h"

/* Fails, naming the key, on a missing or bad value and on any setting that changes the maths in a way
 * that we don't implement. config->architecture stays NULL if the family itself is unknown. */
bool qf_config_parse(qf_config *config, const json_t *json, qf_error *err);

/* For a checkpoint. Also fails on whatever may change the maths: see formats/model/config_keys.h. */
bool qf_config_parse_strictly(qf_config *config, const json_t *json, qf_error *err);

#endif
