#include "quantize/calibrate/target/candidates.h"

#include "quantize/source/gguf/blocks.h"

enum { WIDEST_CODE_BITS = 8 };

/* Whether we can write a type of GGUF that has just these codes, in groups of 32. */
static bool is_gguf_type(const qf_encoding *encoding) {
    for (const qq_gguf_type *type = qq_gguf_types; type < qq_gguf_types + qq_gguf_type_count; type++)
        if (type->encoding == encoding && type->pack && type->weights == QQ_SMALL_BLOCK) return true;
    return false;
}

static void add_groups(qq_candidates *list, const qf_encoding *encoding, bool for_gguf) {
    for (size_t i = 0; i < QF_MAX_TARGET_GROUPS && encoding->target_groups[i]; i++) {
        qq_group group = qq_group_of_size(encoding->target_groups[i]);
        if (for_gguf && !(group.size == QQ_SMALL_BLOCK && is_gguf_type(encoding))) continue;
        bool byte_scales = !for_gguf && encoding->tiled_scales && group.grouping == QF_PER_GROUP;
        list->types[list->count++] = (qq_type){encoding, group, .byte_scales = byte_scales};
    }
}

qq_candidates qq_list_candidates(const qq_recipe *recipe, const qq_item *item) {
    qq_candidates list = {.count = 0};
    for (unsigned bits = 1; bits <= WIDEST_CODE_BITS; bits++)
        for (size_t id = 0; id < QF_ENCODING_COUNT; id++)
            if (qf_encodings[id]->bits == bits) add_groups(&list, qf_encodings[id], recipe->for_gguf);
    list.types[list.count++] = qq_own_float(item);
    return list;
}
