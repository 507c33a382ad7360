#include "quantize/page/cells.h"

#include <math.h>

const char *cli_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "?";
}

double cli_number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

cli_cell cli_format_cell(const char *format, ...) {
    cli_cell cell;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell.text, sizeof cell.text, format, arguments);
    va_end(arguments);
    return cell;
}

cli_cell cli_figure_cell(double value) {
    double size = fabs(value);
    if (size == 0) return (cli_cell){"0"};
    if (size < 1e-5 || size >= 1e7) return cli_format_cell("%.2e", value);
    return cli_format_cell("%.*f", (int)fmax(0, 2 - floor(log10(size))), value);
}

cli_cell cli_percent_cell(double error) {
    double percent = 100 * error;
    if (percent == 0) return (cli_cell){"exact"};
    return cli_format_cell(percent < 0.01 || percent >= 1e6 ? "%.0e%%" : "%.2f%%", percent);
}

cli_cell cli_shape_cell(const json_t *tensor) {
    cli_cell cell = {"scalar"};
    const json_t *shape = json_object_get(tensor, "shape");
    for (size_t axis = 0, used = 0; axis < json_array_size(shape) && used < sizeof cell.text; axis++)
        used += (size_t)snprintf(cell.text + used, sizeof cell.text - used, "%s%.0f", axis ? " x " : "",
                                 json_number_value(json_array_get(shape, axis)));
    return cell;
}

cli_cell cli_error_cell(const json_t *object) {
    const json_t *error = qf_json_get(object, "relative_error");
    return error ? cli_percent_cell(json_number_value(error)) : (cli_cell){"-"};
}
