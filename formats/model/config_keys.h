/* The keys of config.json that no family reads. Each is known to be harmless, or is refused. */
#ifndef FORMATS_MODEL_CONFIG_KEYS_H
#define FORMATS_MODEL_CONFIG_KEYS_H

#include "formats/base/settings.h"

/* Call this once all that applies has been read. Refuses the settings of other families unless they are at
 * their neutral values and, if `s` is strict, every other key that is not known to be harmless. */
void qf_check_other_keys(qf_settings *s);

#endif
