/* The two charts, as inline SVG. A chart is 400 units wide, so that its text stays readable on a phone. */
#include "quantize/page/figures.h"

#include <math.h>
#include <stdlib.h>

enum { WIDTH = 400, LEFT = 52, TOP = 24, FOOT = 40, LABEL_PITCH = 16, LABEL_ROOM = 112, LABEL_COLUMNS = 14 };

/* A log axis has no 0: smaller values are drawn here. */
static const double least_value = 1e-7;

/* In decades. Grid lines at 2 and 5 lie within this of a third and two thirds of a decade. */
static const double grid_slack = 0.035;

/* x is linear, and y logarithmic. The ranges start as the data's and are then widened to round figures. */
typedef struct {
    double x_low, x_high, x_spacing;
    double y_low, y_high; /* in decades */
    double y_spacing;     /* between grid lines */
    double right, bottom;
} plot;

static plot empty_plot(double right, double height) {
    return (plot){INFINITY, -INFINITY, 1, INFINITY, -INFINITY, 1, right, TOP + height};
}

static double power_of(double value) {
    return log10(fmax(value, least_value));
}

static void include_point(plot *p, double x, double y) {
    p->x_low = fmin(p->x_low, x);
    p->x_high = fmax(p->x_high, x);
    p->y_low = fmin(p->y_low, power_of(y));
    p->y_high = fmax(p->y_high, power_of(y));
}

/* 1, 2 or 5 times a power of ten. */
static double grid_value(double decades) {
    static const double digits[] = {1, 2, 5};
    double thirds = round(3 * decades), power = floor(thirds / 3);
    return digits[(int)(thirds - 3 * power)] * pow(10, power);
}

/* Makes room for about `ticks` intervals of 1, 2 or 5 times a power of ten. */
static void round_ranges(plot *p, double ticks) {
    double span = p->x_high > p->x_low ? p->x_high - p->x_low : p->x_high;
    double wanted = fmax(1, span / ticks), unit = pow(10, floor(log10(wanted)));
    p->x_spacing = unit * (wanted > 5 * unit ? 10 : wanted > 2 * unit ? 5 : wanted > unit ? 2 : 1);
    p->x_low = floor(p->x_low / p->x_spacing) * p->x_spacing;
    p->x_high = fmax(ceil(p->x_high / p->x_spacing) * p->x_spacing, p->x_low + p->x_spacing);
    p->y_spacing = p->y_high - p->y_low < 2 ? 1.0 / 3 : ceil((p->y_high - p->y_low) / 10);
    p->y_low = log10(grid_value(floor((p->y_low - grid_slack) / p->y_spacing) * p->y_spacing));
    p->y_high = log10(grid_value(ceil((p->y_high + grid_slack) / p->y_spacing) * p->y_spacing));
}

static double x_at(const plot *p, double x) {
    return LEFT + (p->right - LEFT) * (x - p->x_low) / (p->x_high - p->x_low);
}

static double height_of(const plot *p, double decades) {
    return p->bottom - (p->bottom - TOP) * (decades - p->y_low) / (p->y_high - p->y_low);
}

static double y_at(const plot *p, double y) {
    return height_of(p, power_of(y));
}

/* Opens the svg element, and draws the grid. Figures on the x axis are in units of x_unit. */
static void begin_plot(FILE *out, const plot *p, double x_unit, const char *x_title, const char *y_title) {
    fprintf(out, "<svg viewBox=\"0 0 %d %.0f\" role=\"img\" aria-label=\"%s against %s\">\n", WIDTH,
            p->bottom + FOOT, y_title, x_title);
    fprintf(out, "<text x=\"0\" y=\"11\">%s</text>\n", y_title);
    fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%s</text>\n", (LEFT + p->right) / 2,
            p->bottom + 35, x_title);
    for (long i = 0; i <= lround((p->y_high - p->y_low) / p->y_spacing); i++) {
        double value = grid_value(p->y_low + (double)i * p->y_spacing), y = height_of(p, log10(value));
        fprintf(out, "<path class=\"grid\" d=\"M%d %.1fH%.1f\"/>", LEFT, y, p->right);
        fprintf(out, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n", LEFT - 8, y + 4, value);
    }
    for (long i = 0; i <= lround((p->x_high - p->x_low) / p->x_spacing); i++) {
        double value = p->x_low + (double)i * p->x_spacing, x = x_at(p, value);
        fprintf(out, "<path class=\"grid\" d=\"M%.1f %.1fv5\"/>", x, p->bottom);
        fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%g</text>\n", x, p->bottom + 18,
                value / x_unit);
    }
}

/* Its two lines differ in dashes as well as in colour. */
static const struct {
    const char *key, *class, *label;
} series[] = {
    {"accumulated_error", "accumulated", "accumulated"},
    {"own_error", "own", "own"},
};

static void put_series(FILE *out, const plot *p, const json_t *layers, size_t which) {
    const json_t *layer;
    size_t i;
    fprintf(out, "<polyline class=\"%s\" points=\"", series[which].class);
    json_array_foreach (layers, i, layer) {
        if (!qf_json_get(layer, series[which].key)) continue;
        fprintf(out, "%.1f,%.1f ", x_at(p, cli_number_at(layer, "layer")),
                y_at(p, 100 * cli_number_at(layer, series[which].key)));
    }
    size_t x = 210 + 120 * which;
    fprintf(out, "\"/>\n<path class=\"%s\" d=\"M%zu 7h20\"/><text x=\"%zu\" y=\"11\">%s</text>\n",
            series[which].class, x, x + 25, series[which].label);
}

void qq_put_layer_chart(const qq_markup *markup, const json_t *layers) {
    plot p = empty_plot(WIDTH - 12, 170);
    const json_t *layer;
    size_t i;
    json_array_foreach (layers, i, layer) {
        for (size_t which = 0; which < QF_COUNT(series); which++)
            if (qf_json_get(layer, series[which].key))
                include_point(&p, cli_number_at(layer, "layer"),
                              100 * cli_number_at(layer, series[which].key));
    }
    if (p.x_low > p.x_high) return; /* no figure was finite */
    round_ranges(&p, 8);
    begin_plot(markup->out, &p, 1, "Layer", "Error, % (log scale)");
    for (size_t which = 0; which < QF_COUNT(series); which++) put_series(markup->out, &p, layers, which);
    fputs("</svg>\n", markup->out);
}

typedef struct {
    size_t index; /* among the sheets */
    double bytes, kl, label_y;
} point;

static int by_falling_kl(const void *a, const void *b) {
    const point *p = a, *q = b;
    if (p->kl != q->kl) return p->kl > q->kl ? -1 : 1;
    return p->index < q->index ? -1 : 1;
}

/* Labels stand in a column beside the plot, each as near its point's height as the others allow. */
static void spread_labels(const plot *p, point *points, size_t count) {
    qsort(points, count, sizeof *points, by_falling_kl);
    for (size_t i = 0; i < count; i++)
        points[i].label_y = fmax(y_at(p, points[i].kl), i ? points[i - 1].label_y + LABEL_PITCH : TOP);
    for (size_t i = count; i-- > 0;)
        points[i].label_y =
            fmin(points[i].label_y, i + 1 < count ? points[i + 1].label_y - LABEL_PITCH : p->bottom);
}

/* "2. int4:32", cut between characters to fit its column. */
static cli_cell label_of(const qq_sheet *sheet, size_t index) {
    cli_cell label = cli_format_cell("%zu. %s", index + 1, qq_sheet_type(sheet));
    for (size_t at = 0, columns = 0; label.text[at]; at++) {
        if ((label.text[at] & 0xC0) != 0x80 && columns++ == LABEL_COLUMNS)
            return cli_format_cell("%.*s…", (int)at, label.text);
    }
    return label;
}

static void put_points(const qq_markup *markup, const plot *p, const qq_sheets *sheets, const point *points,
                       size_t count) {
    FILE *out = markup->out;
    for (const point *at = points; at < points + count; at++) {
        fprintf(out, "<path class=\"leader\" d=\"M%.1f %.1fH%.1fL%.1f %.1f\"/>", x_at(p, at->bytes),
                y_at(p, at->kl), p->right + 4, p->right + 14, at->label_y);
        fprintf(out, "<text class=\"label\" x=\"%.1f\" y=\"%.1f\">", p->right + 17, at->label_y + 4);
        qq_put_text(markup, label_of(&sheets->items[at->index], at->index).text);
        fputs("</text>\n", out);
    }
    for (const point *at = points; at < points + count; at++) {
        fprintf(out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"4.5\"><title>", x_at(p, at->bytes),
                y_at(p, at->kl));
        qq_put_text(markup, sheets->items[at->index].label);
        fputs("</title></circle>\n", out);
    }
}

static void put_size_plot(const qq_markup *markup, const qq_sheets *sheets, point *points, size_t count) {
    static const char *const titles[] = {"Size, kB", "Size, MB", "Size, GB"};
    plot p = empty_plot(WIDTH - LABEL_ROOM - 8, fmax(190, (double)count * LABEL_PITCH));
    for (size_t i = 0; i < count; i++) include_point(&p, points[i].bytes, points[i].kl);
    round_ranges(&p, 5);
    spread_labels(&p, points, count);
    int unit = (p.x_high >= 1e6) + (p.x_high >= 1e9);
    begin_plot(markup->out, &p, pow(1000, unit + 1), titles[unit], "Mean KL (log scale)");
    put_points(markup, &p, sheets, points, count);
    fputs("</svg>\n", markup->out);
    qq_put_paragraph(markup, "Lower and further left is better. Models are numbered as in the table.");
    if (points[count - 1].kl < least_value)
        qq_put_paragraph(markup, "A KL below %g is drawn at that.", least_value);
}

void qq_put_size_chart(const qq_markup *markup, const qq_sheets *sheets) {
    point *points = calloc(sheets->count, sizeof *points);
    if (!points) {
        qq_put_paragraph(markup, "There was no memory for this chart.");
        return;
    }
    size_t count = 0;
    for (size_t i = 0; i < sheets->count; i++) {
        const qq_sheet *sheet = &sheets->items[i];
        if (sheet->eval)
            points[count++] = (point){.index = i,
                                      .bytes = cli_number_at(sheet->report, "total_bytes"),
                                      .kl = cli_number_at(sheet->eval, "kl_mean")};
    }
    if (count) put_size_plot(markup, sheets, points, count);
    if (count < sheets->count)
        qq_put_paragraph(markup, "Not drawn, since quality has not been measured: %zu of %zu models.",
                         sheets->count - count, sheets->count);
    free(points);
}
