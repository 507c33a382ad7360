#include "quantize/page/figures.h"

#include <math.h>
#include <string.h>

enum { SHADES = 6, MAX_ROLES = 32, MAX_LAYERS = 4096 };

/* The scale spans at least this ratio, so that errors which are all alike also look alike. */
static const double least_span = 1.5;

typedef struct {
    const json_t *tensors;
    const char *roles[MAX_ROLES];
    size_t role_count, layer_count;
    double low, high; /* of the errors above 0 */
    bool has_exact;
} heat_map;

static bool is_layer_matrix(const json_t *tensor, size_t *layer) {
    return qf_json_to_size(qf_json_get(tensor, "layer"), layer) && *layer < MAX_LAYERS &&
           json_array_size(json_object_get(tensor, "shape")) >= 2;
}

/* The role's column, or role_count if it has none. */
static size_t column_of(const heat_map *map, const json_t *tensor) {
    size_t column = 0;
    while (column < map->role_count && strcmp(map->roles[column], cli_text_at(tensor, "role")) != 0) column++;
    return column;
}

static heat_map survey(const json_t *report) {
    heat_map map = {.tensors = json_object_get(report, "tensors"), .low = INFINITY};
    const json_t *tensor;
    size_t i, layer;
    json_array_foreach (map.tensors, i, tensor) {
        if (!is_layer_matrix(tensor, &layer)) continue;
        if (column_of(&map, tensor) == map.role_count && map.role_count < MAX_ROLES)
            map.roles[map.role_count++] = cli_text_at(tensor, "role");
        if (layer >= map.layer_count) map.layer_count = layer + 1;
        double error = cli_number_at(tensor, "relative_error");
        map.has_exact |= error <= 0;
        if (error > 0) map.low = fmin(map.low, error);
        map.high = fmax(map.high, error);
    }
    if (map.high > 0) map.high = fmax(map.high, map.low * least_span);
    return map;
}

/* 0 for an exact tensor, else 1 to SHADES in equal ratios. */
static int shade_of(const heat_map *map, double error) {
    if (error <= 0) return 0;
    return 1 + (int)fmin(SHADES - 1, SHADES * log(error / map->low) / log(map->high / map->low));
}

static cli_cell short_percent(double error) {
    double percent = 100 * error;
    if (percent <= 0) return (cli_cell){"0"};
    return cli_format_cell(percent < 0.01 ? "%.0e" : percent < 1 ? "%.2f" : "%.1f", percent);
}

static void put_legend(FILE *out, const heat_map *map) {
    fputs("<div class=\"legend\">", out);
    if (map->has_exact) fputs("<span><i class=\"s0\"></i>exact</span>", out);
    for (int shade = 0; shade < SHADES; shade++)
        fprintf(out, "<span><i class=\"s%d\"></i>%s%%</span>", shade + 1,
                short_percent(map->low * pow(map->high / map->low, (double)shade / SHADES)).text);
    fputs("</div>\n", out);
}

static void put_layer(const qq_markup *markup, const heat_map *map, size_t wanted) {
    const json_t *worst[MAX_ROLES + 1] = {0}, *tensor;
    size_t i, layer;
    json_array_foreach (map->tensors, i, tensor) {
        if (!is_layer_matrix(tensor, &layer) || layer != wanted) continue;
        const json_t **cell = &worst[column_of(map, tensor)];
        if (cli_number_at(tensor, "relative_error") >= cli_number_at(*cell, "relative_error")) *cell = tensor;
    }
    fprintf(markup->out, "<tr><th>%zu</th>", wanted);
    for (size_t column = 0; column < map->role_count; column++) {
        if (!worst[column]) {
            fputs("<td></td>", markup->out);
            continue;
        }
        double error = cli_number_at(worst[column], "relative_error");
        fprintf(markup->out, "<td class=\"s%d\" title=\"", shade_of(map, error));
        qq_put_text(markup, cli_text_at(worst[column], "name"));
        fputs(", ", markup->out);
        qq_put_text(markup, cli_text_at(worst[column], "type"));
        fprintf(markup->out, "\">%s</td>", short_percent(error).text);
    }
    fputs("</tr>\n", markup->out);
}

void qq_put_heat_map(const qq_markup *markup, const json_t *report) {
    heat_map map = survey(report);
    if (map.high == 0) {
        qq_put_paragraph(markup, "%s",
                         map.layer_count
                             ? "Every matrix in the layers is exact."
                             : "The architecture is unknown, so its tensors have no layers or roles.");
        return;
    }
    qq_put_paragraph(markup,
                     "How far each matrix moved from the source, in percent. The scale fits this model; "
                     "each shade starts at the figure under it.");
    put_legend(markup->out, &map);
    fputs("<div class=\"scroll\"><table class=\"heat\">\n<tr><th>Layer</th>", markup->out);
    for (size_t column = 0; column < map.role_count; column++) {
        fputs("<th>", markup->out);
        qq_put_text(markup, map.roles[column]);
        fputs("</th>", markup->out);
    }
    fputs("</tr>\n", markup->out);
    for (size_t layer = 0; layer < map.layer_count; layer++) put_layer(markup, &map, layer);
    fputs("</table></div>\n", markup->out);
}
