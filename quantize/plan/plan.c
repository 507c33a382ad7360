#include "quantize/plan/plan.h"

#include "formats/store/manifest.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

bool qq_plan_warn(qq_plan *plan, qf_error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_t *text = json_vsprintf(format, arguments);
    va_end(arguments);
    return json_array_append_new(plan->warnings, text) == 0 || qf_fail(err, "out of memory");
}

bool qq_is_folded_scale(const qf_entry *skipped) {
    return fnmatch("*.weight_scale", skipped->name, 0) == 0;
}

static qq_plan_file *file_for_part(qq_plan *plan, qf_part part) {
    const char *name = qf_part_file(part);
    size_t index = 0;
    while (index < plan->file_count && strcmp(plan->files[index].name, name) != 0) index++;
    if (index == plan->file_count) plan->files[plan->file_count++].name = name;
    plan->part_file[part] = index;
    return &plan->files[index];
}

static void place_parts(qq_plan *plan, qq_item *item) {
    for (qf_part part = 0; part < QF_PART_COUNT; part++) {
        size_t bytes = qf_part_bytes(&item->target, part);
        if (!bytes) continue;
        qq_plan_file *file = file_for_part(plan, part);
        item->offsets[part] = qf_round_up(file->size, QF_PART_ALIGNMENT);
        file->size = item->offsets[part] + bytes;
    }
}

void qq_plan_place_parts(qq_plan *plan) {
    memset(plan->files, 0, sizeof plan->files);
    plan->file_count = 0;
    for (size_t i = 0; i < plan->item_count; i++) place_parts(plan, &plan->items[i]);
}

size_t qq_count_class(const qq_plan *plan, qq_class class) {
    size_t count = 0;
    for (size_t i = 0; i < plan->item_count; i++) count += plan->items[i].class == class;
    return count;
}

void qq_plan_release(qq_plan *plan) {
    free(plan->items);
    free(plan->skipped);
    free(plan->head_column_scales);
    free(plan->sketch_center);
    json_decref(plan->warnings);
    json_decref(plan->calibration);
    *plan = (qq_plan){0};
}

qq_item *qq_find_head(const qq_plan *plan) {
    for (qq_item *item = plan->items; item < plan->items + plan->item_count; item++)
        if (item->class == QQ_HEAD) return item;
    return NULL;
}
