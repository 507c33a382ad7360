#include "quantize/recipe/recipe_file.h"

#include "formats/base/file.h"

#include <libgen.h>
#include <string.h>

#define FORMAT_NAME "qquant-recipe"
enum { FORMAT_VERSION = 1, MAX_BYTES = 16 << 20 };

json_t *qq_recipe_file_json(const qq_recipe *recipe, json_t *types) {
    return json_pack("{ss si so sb ss* so}", "format", FORMAT_NAME, "format_version", FORMAT_VERSION,
                     "calibration", qq_calibration_json(&recipe->calibration), "head_sketch",
                     recipe->head_sketch, "for", recipe->for_gguf ? "gguf" : NULL, "types", types);
}

static bool check_keys(json_t *file, qf_error *err) {
    if (!qf_json_is(json_object_get(file, "format"), FORMAT_NAME))
        return qf_fail(err, "this is not a recipe: it lacks \"format\": \"%s\"", FORMAT_NAME);
    json_error_t problem;
    json_t *unused, *sketch = json_false(), *destination = NULL;
    size_t version;
    if (!qf_json_to_size(json_object_get(file, "format_version"), &version))
        return qf_fail(err, "format_version must be a whole number");
    if (version != FORMAT_VERSION)
        return qf_fail(err, "it has format_version %zu, and this qquant reads %d", version, FORMAT_VERSION);
    if (json_unpack_ex(file, &problem, JSON_STRICT, "{so so s?o s?o s?o so}", "format", &unused,
                       "format_version", &unused, "calibration", &unused, "head_sketch", &sketch, "for",
                       &destination, "types", &unused))
        return qf_fail(err, "%s", problem.text);
    if (!json_is_boolean(sketch)) return qf_fail(err, "head_sketch must be true or false");
    return !destination || qf_json_is(destination, "gguf") || qf_fail(err, "\"for\" must be \"gguf\"");
}

static bool read_types(qq_recipe *recipe, json_t *types, qf_error *err) {
    if (!json_object_size(types)) return qf_fail(err, "\"types\" must give a type for each tensor's name");
    json_decref(recipe->replayed_types);
    recipe->replayed_types = json_incref(types);
    const char *name;
    json_t *text;
    json_object_foreach (types, name, text) {
        qq_type type;
        if (!json_is_string(text)) return qf_fail(err, "the type of %s is not a string", name);
        if (!qq_parse_type(&type, json_string_value(text), err)) return qf_fail_in(err, "%s", name);
        if (!type.encoding) return qf_fail(err, "%s: name a type other than auto", name);
        json_string_set(text, qq_name_type(type).text);
    }
    return true;
}

static bool read_recipe(qq_recipe *recipe, json_t *file, qf_error *err) {
    json_t *calibration = qf_json_get(file, "calibration");
    recipe->head_sketch |= json_is_true(json_object_get(file, "head_sketch"));
    recipe->for_gguf |= json_object_get(file, "for") != NULL;
    return check_keys(file, err) && read_types(recipe, json_object_get(file, "types"), err) &&
           (!calibration || qq_calibration_replay(&recipe->calibration, calibration, err) ||
            qf_fail_in(err, "calibration"));
}

bool qq_recipe_file_load(qq_recipe *recipe, const char *path, qf_error *err) {
    qf_path directory, name;
    if (!qf_path_format(&name, err, qf_is_directory(path) ? "%s/" QQ_RECIPE_NAME : "%s", path)) return false;
    directory = name;
    json_t *file = qf_json_load(dirname(directory.text), basename(name.text), MAX_BYTES, 0, err);
    bool ok = file && (read_recipe(recipe, file, err) || qf_fail_in(err, "%s", path));
    json_decref(file);
    return ok;
}
