#include "runner/model/blocks/own.h"

#include <string.h>

const qr_own_block *qr_find_own_block(const qf_config *config) {
    static const qr_own_block *const blocks[] = {&qr_hrm_text_block, &qr_topogpt2_block};
    for (size_t i = 0; i < QF_COUNT(blocks); i++)
        if (strcmp(blocks[i]->model_type, config->architecture->model_type) == 0) return blocks[i];
    return NULL;
}
