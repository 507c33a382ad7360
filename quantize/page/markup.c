#include "quantize/page/markup.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { MAX_PARAGRAPH = 8192 };

static bool is_markdown(const char *text, const char *at) {
    if (*at == '_') /* inside a word it emphasizes nothing */
        return at == text || !isalnum((unsigned char)at[-1]) || !isalnum((unsigned char)at[1]);
    bool makes_link = strncmp(at, "://", 3) == 0 || (at - text >= 3 && strncasecmp(at - 3, "www.", 4) == 0);
    return makes_link || strchr("\\`*[]<>&|~#$", *at);
}

void qq_put_text(const qq_markup *markup, const char *text) {
    const char *plain = text;
    for (const char *at = text; *at; at++) {
        if (markup->is_html ? !strchr("<>&\"'", *at) : !is_markdown(text, at)) continue;
        cli_write_escaped(markup->out, plain, (size_t)(at - plain), false);
        fprintf(markup->out, markup->is_html ? "&#%d;" : "\\%c", *at);
        plain = at + 1;
    }
    cli_write_escaped(markup->out, plain, strlen(plain), false);
}

QF_PRINTF(2, 0) static void put_formatted(const qq_markup *markup, const char *format, va_list arguments) {
    char text[MAX_PARAGRAPH];
    vsnprintf(text, sizeof text, format, arguments);
    qq_put_text(markup, text);
}

void qq_put_heading(const qq_markup *markup, int level, const char *format, ...) {
    if (markup->is_html)
        fprintf(markup->out, "<h%d>", level);
    else
        fprintf(markup->out, "%.*s ", level, "######");
    va_list arguments;
    va_start(arguments, format);
    put_formatted(markup, format, arguments);
    va_end(arguments);
    if (markup->is_html)
        fprintf(markup->out, "</h%d>\n", level);
    else
        fputs("\n\n", markup->out);
}

void qq_put_paragraph(const qq_markup *markup, const char *format, ...) {
    if (markup->is_html) fputs("<p>", markup->out);
    va_list arguments;
    va_start(arguments, format);
    put_formatted(markup, format, arguments);
    va_end(arguments);
    fputs(markup->is_html ? "</p>\n" : "\n\n", markup->out);
}

static void put_cells(const qq_markup *markup, const char *tag, const char *const *cells) {
    FILE *out = markup->out;
    fputs(markup->is_html ? "<tr>" : "|", out);
    for (size_t i = 0; markup->columns[i]; i++) {
        if (markup->is_html)
            fprintf(out, "<%s class=\"%c\">", tag, markup->columns[i]);
        else
            fputc(' ', out);
        qq_put_text(markup, cells[i]);
        if (markup->is_html)
            fprintf(out, "</%s>", tag);
        else
            fputs(" |", out);
    }
    fputs(markup->is_html ? "</tr>\n" : "\n", out);
}

void qq_begin_table(qq_markup *markup, const char *columns, const char *const *titles) {
    markup->columns = columns;
    if (markup->is_html) fputs("<div class=\"scroll\"><table>\n", markup->out);
    put_cells(markup, "th", titles);
    if (markup->is_html) return;
    for (const char *column = columns; *column; column++)
        fputs(strchr("ro", *column) ? "|--:" : "|---", markup->out);
    fputs("|\n", markup->out);
}

void qq_put_row(const qq_markup *markup, const char *const *cells) {
    put_cells(markup, "td", cells);
}

void qq_end_table(const qq_markup *markup) {
    fputs(markup->is_html ? "</table></div>\n" : "\n", markup->out);
}
