#include "runner/command/lines.h"

#include "formats/base/text.h"
#include "runner/chat/chat.h"

#include <editline/readline.h>
#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_bool interrupted;

static void note_interrupt(int number) {
    (void)number;
    interrupted = true;
}

bool lines_are_typed(void) {
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

/* Reading must be cut short, but writing must not. */
static void set_handler(int flags) {
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt, .sa_flags = flags}, NULL);
}

void lines_catch_interrupts(void) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* the editor drops what its locale can't spell */
    rl_inhibit_completion = 1;
    set_handler(SA_RESTART);
}

bool lines_interrupted(void) {
    return interrupted;
}

static lines_result append_typed(qr_bytes *message, qf_error *err) {
    set_handler(0);
    char *line = readline(message->size ? "  " : "> ");
    set_handler(SA_RESTART);
    if (!line) {
        putchar('\n');
        message->size = 0;
        return atomic_exchange(&interrupted, false) ? LINES_READ : LINES_ENDED;
    }
    if (*line) add_history(line);
    bool ok = qr_bytes_append(message, (qr_span){line, strlen(line)}, err);
    free(line);
    return ok ? LINES_READ : LINES_FAILED;
}

static lines_result append_piped(qr_bytes *message, qf_error *err) {
    size_t start = message->size;
    int c;
    while ((c = getchar()) != EOF && c != '\n') {
        bool fits = message->size < QR_MAX_MESSAGE_BYTES ||
                    qf_fail(err, "a message is over the limit of %d bytes", QR_MAX_MESSAGE_BYTES);
        if (!fits || !qr_bytes_append(message, (qr_span){&(char){(char)c}, 1}, err)) return LINES_FAILED;
        if (qf_bom_length(message->data, message->size)) message->size = 0;
    }
    if (message->size > start && message->data[message->size - 1] == '\r') message->size--;
    if (!ferror(stdin)) return c == EOF && !message->size ? LINES_ENDED : LINES_READ;
    qf_set_error(err, "cannot read standard input: %s", strerror(errno));
    return LINES_FAILED;
}

static bool is_blank(const qr_bytes *text) {
    for (size_t i = 0; i < text->size; i++)
        if (!strchr(" \t\n", text->data[i])) return false;
    return true;
}

lines_result lines_read(qr_bytes *message, qf_error *err) {
    for (message->size = 0;;) {
        interrupted = false;
        lines_result result = (lines_are_typed() ? append_typed : append_piped)(message, err);
        if (result != LINES_READ) return result;
        if (is_blank(message))
            message->size = 0;
        else if (message->data[message->size - 1] == '\\')
            message->data[message->size - 1] = '\n';
        else
            return LINES_READ;
    }
}
