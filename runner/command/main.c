#include "runner/command/commands.h"

int main(int argc, char **argv) {
    static const cli_command *const commands[] = {
        &generate_command, &chat_command, &tokenize_command, &logits_command, &perplexity_command,
        &bench_command,    NULL,
    };
    return cli_main("qrun", "Run a language model on the CPU, converted by qquant or as it was published.",
                    commands, argc, argv);
}
