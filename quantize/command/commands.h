/* The commands of qquant, one to a file. */
#ifndef QUANTIZE_COMMAND_COMMANDS_H
#define QUANTIZE_COMMAND_COMMANDS_H

#include "runner/cli/options.h"

extern const cli_command cli_convert_command, cli_batch_command, cli_eval_command, cli_report_command,
    cli_verify_command, cli_export_command, cli_inspect_command;

#endif
