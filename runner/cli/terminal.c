#include "runner/cli/terminal.h"

#include "runner/system/clock.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

enum { MAX_MESSAGE = 4096, BAR_WIDTH = 24 };
static const double redraw_seconds = 0.1;

const char *cli_program = "";
bool cli_quiet;
static bool bar_is_showing;

/* Control characters, and the marks that reorder the text after them. */
static bool needs_escape(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_CC || (code >= 0x202A && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

static size_t write_escape(FILE *stream, unsigned value, bool is_byte) {
    char escape[16];
    snprintf(escape, sizeof escape, is_byte ? "\\x%02x" : "\\u%04x", value);
    fputs(escape, stream);
    return strlen(escape);
}

size_t cli_write_escaped(FILE *stream, const char *text, size_t size, bool keep_lines) {
    const uint8_t *bytes = (const uint8_t *)text;
    size_t columns = 0;
    for (size_t at = 0; at < size;) {
        int32_t code;
        utf8proc_ssize_t length = utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(size - at), &code);
        if (length <= 0) {
            columns += write_escape(stream, bytes[at++], true);
            continue;
        }
        if (needs_escape(code) && !(keep_lines && (code == '\n' || code == '\t'))) {
            columns += write_escape(stream, (unsigned)code, length == 1);
        } else {
            fwrite(bytes + at, 1, (size_t)length, stream);
            columns += (size_t)utf8proc_charwidth(code);
        }
        at += (size_t)length;
    }
    return columns;
}

static void erase_bar(void) {
    if (bar_is_showing) fputs("\r\033[K", stderr);
    bar_is_showing = false;
}

void cli_print_line(const char *kind, const char *format, va_list arguments) {
    char message[MAX_MESSAGE];
    vsnprintf(message, sizeof message, format, arguments);
    fflush(stdout); /* keeps the order when both streams go to one place */
    erase_bar();
    if (kind) fprintf(stderr, "%s: %s: ", cli_program, kind);
    cli_write_escaped(stderr, message, strlen(message), false);
    fputc('\n', stderr);
}

void cli_note(const char *format, ...) {
    if (cli_quiet) return;
    va_list arguments;
    va_start(arguments, format);
    cli_print_line(NULL, format, arguments);
    va_end(arguments);
}

void cli_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    cli_print_line("warning", format, arguments);
    va_end(arguments);
}

int cli_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    cli_print_line("error", format, arguments);
    va_end(arguments);
    return CLI_FAILED;
}

int cli_fail(const qf_error *err) {
    return cli_error("%s", err->text);
}

int cli_print_json(FILE *stream, json_t *document) {
    if (!document)
        return cli_error("cannot make the JSON output: out of memory, a number that is not finite, or a "
                         "name that is not UTF-8");
    erase_bar();
    int failed = json_dumpf(document, stream, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(document);
    if (failed && !ferror(stream)) return cli_error("out of memory"); /* cli_main reports write errors */
    fputc('\n', stream);
    return CLI_DONE;
}

cli_amount cli_bytes(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < QF_COUNT(units); unit++) bytes /= 1000;
    int decimals = unit == 0 || bytes >= 99.95 ? 0 : bytes >= 9.995 ? 1 : 2;
    cli_amount amount;
    snprintf(amount.text, sizeof amount.text, "%.*f %s", decimals, bytes, units[unit]);
    return amount;
}

cli_amount cli_duration(double seconds) {
    cli_amount amount;
    double whole = round(seconds), minutes = floor(whole / 60);
    if (seconds < 0.9995)
        snprintf(amount.text, sizeof amount.text, "%.0f ms", seconds * 1000);
    else if (whole < 60)
        snprintf(amount.text, sizeof amount.text, "%.1f s", seconds);
    else if (minutes < 60)
        snprintf(amount.text, sizeof amount.text, "%.0f min %02.0f s", minutes, fmod(whole, 60));
    else
        snprintf(amount.text, sizeof amount.text, "%.0f h %02.0f min", floor(minutes / 60),
                 fmod(minutes, 60));
    return amount;
}

/* At the pace up to the last change of the fraction, since one step may take minutes. */
static cli_amount time_left(const cli_progress *progress, double now) {
    double total = (progress->changed - progress->started) / progress->fraction;
    return cli_duration(fmax(progress->started + total - now, 0));
}

static void log_progress(cli_progress *progress, double now) {
    const double log_seconds = 30, fraction = progress->fraction;
    if (!progress->logs || fraction <= 0 || now - progress->logged < log_seconds) return;
    progress->logged = now;
    cli_note("%s: %.0f%%, %s left", progress->label, 100 * fraction, time_left(progress, now).text);
}

void cli_progress_show(cli_progress *progress, double fraction) {
    if (cli_quiet) return;
    double now = qr_now();
    if (progress->started == 0 || fraction < progress->fraction) progress->started = progress->logged = now;
    if (fraction != progress->fraction || progress->started == now) progress->changed = now;
    progress->fraction = fraction;
    if (progress->drawn != 0 && now - progress->drawn < redraw_seconds) return;
    progress->drawn = now;
    if (!isatty(STDERR_FILENO)) {
        log_progress(progress, now);
        return;
    }

    fraction = fmin(fmax(fraction, 0), 1);
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', (size_t)(fraction * BAR_WIDTH));
    fputc('\r', stderr);
    cli_write_escaped(stderr, progress->label, strlen(progress->label), false);
    fprintf(stderr, " [%s] %3.0f%%", bar, 100 * fraction);
    double elapsed = now - progress->started;
    if (fraction > 0 && elapsed >= 1) fprintf(stderr, ", %s left", time_left(progress, now).text);
    fputs("\033[K", stderr);
    fflush(stderr);
    bar_is_showing = true;
}

void cli_progress_end(cli_progress *progress) {
    erase_bar();
    fflush(stderr);
    progress->started = progress->drawn = 0;
}

static volatile sig_atomic_t reader_left;

static void note_closed_pipe(int signal_number) {
    (void)signal_number;
    reader_left = true;
}

void cli_survive_closed_pipe(void) {
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = note_closed_pipe, .sa_flags = SA_RESTART}, NULL);
}

int cli_finish(int status) {
    errno = 0;
    bool written = fflush(stdout) == 0 && !ferror(stdout);
    if (written || reader_left) return status;
    return cli_error("cannot write to standard output%s%s", errno ? ": " : "", errno ? strerror(errno) : "");
}

void cli_print_version(void) {
    printf("%s %s\n", cli_program, QF_VERSION);
}
