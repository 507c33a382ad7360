#include "quantize/command/commands.h"

#include <signal.h>

int main(int argc, char **argv) {
    static const cli_command *const commands[] = {
        &cli_convert_command, &cli_batch_command,  &cli_eval_command,    &cli_report_command,
        &cli_verify_command,  &cli_export_command, &cli_inspect_command, NULL};
    signal(SIGXFSZ, SIG_IGN); /* a file size limit then fails the write, as a full disk does */
    return cli_main("qquant", "Shrink a language model for qrun, and measure what that cost.", commands, argc,
                    argv);
}
