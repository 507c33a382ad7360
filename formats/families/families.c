#include "formats/families/families.h"

#include "formats/families/family.h"

#include <stdio.h>
#include <strings.h>

static const qf_architecture *const lists[] = {qf_plain_decoders, qf_hrm_text, qf_qwen3_5, qf_topogpt2};

const qf_architecture *qf_architecture_at(size_t index) {
    for (size_t i = 0; i < QF_COUNT(lists); i++)
        for (const qf_architecture *family = lists[i]; family->model_type; family++)
            if (!index--) return family;
    return NULL;
}

const qf_architecture *qf_find_architecture(const char *model_type, const char *class_name) {
    const qf_architecture *family;
    for (size_t i = 0; (family = qf_architecture_at(i)); i++) {
        bool class_fits =
            !family->class_name || (class_name && strcasecmp(class_name, family->class_name) == 0);
        if (class_fits && strcasecmp(model_type, family->model_type) == 0) break;
    }
    return family;
}

void qf_list_architectures(char *text, size_t size) {
    const qf_architecture *family;
    for (size_t i = 0, used = 0; used < size && (family = qf_architecture_at(i)); i++)
        if (family == qf_find_architecture(family->model_type, NULL))
            used += (size_t)snprintf(text + used, size - used, "%s%s", used ? ", " : "", family->model_type);
}

const qf_own_option *qf_own_option_at(size_t index) {
    for (size_t i = 0; i < QF_COUNT(lists); i++)
        for (const qf_own_option *option = lists[i]->options; option && option->flag; option++)
            if (!index--) return option;
    return NULL;
}

bool qf_set_own_option(qf_config *config, size_t index, size_t value, qf_error *err) {
    const qf_own_option *option = qf_own_option_at(index), *own = config->architecture->options;
    if (!option) return qf_fail(err, "there is no such option");
    while (own && own->flag && own != option) own++;
    if (own != option)
        return qf_fail(err, "a %s model has no %s to set", config->architecture->model_type, option->noun);
    if (value > option->most)
        return qf_fail(err, "more %s than the limit of %zu", option->noun, option->most);
    config->own[option->setting] = value;
    return true;
}
