#include "formats/model/model.h"

#include <string.h>

qf_modules *qf_new_modules(const qf_modules *from, size_t sets, size_t count, qf_error *err) {
    qf_modules *made = qf_alloc(sets, sizeof(qf_modules) + count * sizeof(qf_module), err);
    for (size_t i = 0; made && i < sets; i++) {
        made[i] = (qf_modules){(qf_module *)(made + sets) + i * count, count};
        if (from) memcpy(made[i].role, from[i].role, count * sizeof(qf_module));
    }
    return made;
}
