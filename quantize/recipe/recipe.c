#include "quantize/recipe/recipe.h"

#include "formats/base/array.h"
#include "formats/base/text.h"
#include "quantize/base/json_build.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

qq_recipe qq_default_recipe(void) {
    return (qq_recipe){.ternary_threshold = QQ_DEFAULT_TERNARY_THRESHOLD};
}

void qq_recipe_release(qq_recipe *recipe) {
    for (size_t i = 0; i < recipe->override_count; i++) free(recipe->overrides[i].glob);
    free(recipe->overrides);
    free(recipe->calibration.text.data);
    json_decref(recipe->replayed_types);
    *recipe = qq_default_recipe();
}

bool qq_parse_group(qq_group *group, const char *text, qf_error *err) {
    char *end;
    size_t size = strtoul(text, &end, 10);
    if (strcasecmp(text, "row") == 0)
        *group = (qq_group){true, QF_PER_ROW, 0};
    else if (strcasecmp(text, "tensor") == 0)
        *group = (qq_group){true, QF_PER_TENSOR, 0};
    else if (isdigit((unsigned char)text[0]) && !*end && qf_is_valid_group_size(size))
        *group = (qq_group){true, QF_PER_GROUP, size};
    else
        return qf_fail(err, "'%s' is not a group; use row, tensor, or a multiple of %d up to %d", text,
                       QF_MIN_GROUP, QF_MAX_GROUP);
    return true;
}

qq_encoding_list qq_list_encodings(void) {
    qq_encoding_list list = {""};
    for (size_t id = 0, used = 0; id < QF_ENCODING_COUNT && used < sizeof list.text; id++)
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%s", id ? ", " : "",
                                 qf_encodings[id]->name);
    return list;
}

static bool parse_type_option(qq_type *type, const char *option, qf_error *err) {
    if (strcasecmp(option, "byte") == 0) return (type->byte_scales = true);
    if (strcasecmp(option, "offsets") == 0) return (type->offsets = true);
    return type->group.given ? qf_fail(err, "'%s' is neither byte nor offsets", option)
                             : qq_parse_group(&type->group, option, err);
}

bool qq_check_type(qq_type type, qf_error *err) {
    qf_tensor sample = qq_describe(type, 1, 1);
    return !qf_find_flaw(&sample) || qf_fail(err, "'%s': %s", qq_name_type(type).text, qf_find_flaw(&sample));
}

bool qq_parse_type(qq_type *type, const char *text, qf_error *err) {
    *type = (qq_type){0};
    if (strcasecmp(text, "auto") == 0) return true;
    qq_type_name words;
    char *rest = words.text;
    if ((size_t)snprintf(words.text, sizeof words.text, "%s", text) < sizeof words.text)
        type->encoding = qf_find_encoding(strsep(&rest, ":"));
    if (!type->encoding)
        return qf_fail(err, "'%s' is not a type; use one of auto, %s", text, qq_list_encodings().text);
    if (rest && !qf_is_quantized(type->encoding))
        return qf_fail(err, "'%s': %s has no scales, so it takes no group", text, type->encoding->name);
    while (rest)
        if (!parse_type_option(type, strsep(&rest, ":"), err)) return false;
    return qq_check_type(*type, err);
}

bool qq_recipe_add_override(qq_recipe *recipe, const char *text, qf_error *err) {
    const char *equals = strrchr(text, '=');
    if (!equals || equals == text)
        return qf_fail(err, "'%s' is not GLOB=TYPE, such as '*.down_proj.weight=int8'", text);
    qq_type type;
    if (!qf_check_utf8(text, strlen(text), err) || !qq_parse_type(&type, equals + 1, err)) return false;
    if (!type.encoding) return qf_fail(err, "'%s': name a type other than auto", text);

    if (!QF_RESERVE(recipe->overrides, recipe->override_capacity, recipe->override_count + 1, err))
        return false;
    char *glob = strndup(text, (size_t)(equals - text));
    if (!glob) return qf_fail(err, "out of memory");
    recipe->overrides[recipe->override_count++] = (qq_override){glob, type};
    return true;
}

static qq_group group_of(qq_type type) {
    if (!qf_is_quantized(type.encoding)) return (qq_group){0};
    if (type.group.given) return type.group;
    return qq_group_of_size(type.encoding->default_group);
}

qq_type qq_body_type(const qq_recipe *recipe) {
    qq_type type = recipe->body;
    if (!type.encoding) type.encoding = &qf_int4;
    if (!type.group.given) type.group = recipe->body_group;
    return type;
}

static qq_type vocabulary_type(const qq_recipe *recipe, qq_type asked) {
    if (asked.encoding) return asked;
    qq_type body = qq_body_type(recipe);
    return qf_is_quantized(body.encoding) ? (qq_type){.encoding = &qf_int8} : body;
}

qq_type qq_head_type(const qq_recipe *recipe) {
    return vocabulary_type(recipe, recipe->head);
}

qq_type qq_embedding_type(const qq_recipe *recipe) {
    return vocabulary_type(recipe, recipe->embedding);
}

json_t *qq_recipe_json(const qq_recipe *recipe) {
    json_t *overrides = json_array();
    for (size_t i = 0; i < recipe->override_count; i++) {
        const qq_override *override = &recipe->overrides[i];
        json_t *row = json_pack("{ss ss}", "glob", override->glob, "type", qq_name_type(override->type).text);
        if (json_array_append_new(overrides, row)) {
            json_decref(overrides);
            return NULL;
        }
    }
    json_t *json = json_pack(
        "{ss ss ss so sf sb}", "type", qq_name_type(qq_body_type(recipe)).text, "head",
        qq_name_type(qq_head_type(recipe)).text, "embedding", qq_name_type(qq_embedding_type(recipe)).text,
        "set", overrides, "ternary_threshold", recipe->ternary_threshold, "head_sketch", recipe->head_sketch);
    if (recipe->for_gguf) json = qq_json_set(json, "for", json_string("gguf"));
    const qq_calibration *calibration = &recipe->calibration;
    if (qq_calibrates(calibration)) json = qq_json_set(json, "calibration", qq_calibration_json(calibration));
    if (qq_has_target(calibration)) json = qq_json_set(json, "target", qq_target_json(calibration->target));
    return recipe->replayed_types ? qq_json_set(json, "replayed_types", json_incref(recipe->replayed_types))
                                  : json;
}

qf_tensor qq_describe(qq_type type, size_t rows, size_t cols) {
    qq_group group = group_of(type);
    qf_scale_type usual = group.grouping == QF_PER_GROUP ? QF_SCALE_F16 : QF_SCALE_F32;
    return (qf_tensor){.encoding = type.encoding,
                       .rows = rows,
                       .cols = cols,
                       .grouping = group.grouping,
                       .group_size = group.size,
                       .scale_type = type.byte_scales ? QF_SCALE_BYTE : usual,
                       .has_offsets = type.offsets};
}

qq_type qq_type_of(const qf_tensor *tensor) {
    return (qq_type){tensor->encoding,
                     {true, tensor->grouping, tensor->group_size},
                     tensor->scale_type == QF_SCALE_BYTE,
                     tensor->has_offsets};
}

qq_type_name qq_name_type(qq_type type) {
    qq_group group = group_of(type);
    char size[24];
    snprintf(size, sizeof size, ":%zu", group.size);
    const char *groups[] = {[QF_PER_TENSOR] = ":tensor", [QF_PER_ROW] = ":row", [QF_PER_GROUP] = size};
    qq_type_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s%s", type.encoding->name,
             group.given ? groups[group.grouping] : "", type.byte_scales ? ":byte" : "",
             type.offsets ? ":offsets" : "");
    return name;
}
