#include "quantize/command/interrupt.h"

#include "formats/base/error.h"
#include "runner/cli/terminal.h"

#include <signal.h>
#include <stdatomic.h>

static atomic_int caught;

static void note_signal(int number) {
    caught = number;
}

void cli_catch_interrupts(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = note_signal, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    for (size_t i = 0; i < QF_COUNT(signals); i++) {
        struct sigaction before;
        sigaction(signals[i], NULL, &before);
        if (before.sa_handler != SIG_IGN) sigaction(signals[i], &action, NULL); /* as under nohup */
    }
}

bool cli_interrupted(void) {
    return caught != 0;
}

bool cli_show_progress(void *bar, double fraction) {
    cli_progress_show(bar, fraction);
    return !cli_interrupted();
}

void cli_exit_if_interrupted(void) {
    if (caught) raise(caught);
}
