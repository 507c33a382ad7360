/* A program as a list of commands. */
#include "runner/cli/options.h"

#include "runner/cli/terminal.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* What touching a mapped file gives once it has been cut short, as `cp` does before it writes. */
static void leave_changed_file(int signal_number) {
    static const char message[] =
        ": error: a file was overwritten or became unreadable while in use; run the command again\n";
    const struct iovec parts[] = {{(void *)cli_program, strlen(cli_program)},
                                  {(void *)message, sizeof message - 1}};
    (void)signal_number;
    (void)!writev(STDERR_FILENO, parts, QF_COUNT(parts));
    _exit(CLI_FAILED);
}

/* Where an allocation fails, jansson's parser drops a character and goes on. */
static void *allocate_or_leave(size_t size) {
    void *memory = malloc(size);
    if (!memory) _exit(cli_error("out of memory"));
    return memory;
}

static void print_commands(FILE *stream, const char *summary, const cli_command *const *commands) {
    fprintf(stream, "%s\n\nUsage: %s COMMAND [OPTION]...\n\nCommands:\n", summary, cli_program);
    assert(commands[0]);
    for (size_t i = 0; commands[i]; i++)
        fprintf(stream, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    fprintf(stream, "\nExample:\n  %s\n\n'%s COMMAND --help' lists a command's options.\n",
            commands[0]->example, cli_program);
}

static int dispatch(const char *summary, const cli_command *const *commands, int argc, char **argv) {
    if (argc < 2) {
        print_commands(stderr, summary, commands);
        return CLI_USAGE;
    }
    const char *word = argv[1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_commands(stdout, summary, commands);
        return CLI_DONE;
    }
    if (strcmp(word, "--version") == 0) {
        cli_print_version();
        return CLI_DONE;
    }
    for (size_t i = 0; commands[i]; i++)
        if (strcmp(word, commands[i]->name) == 0) return commands[i]->run(commands[i], argc - 1, argv + 1);
    return cli_usage_error(NULL, "unknown command '%s'", word);
}

int cli_main(const char *program, const char *summary, const cli_command *const *commands, int argc,
             char **argv) {
    cli_program = program;
    json_set_alloc_funcs(allocate_or_leave, free);
    setvbuf(stderr, NULL, _IOLBF, 0); /* messages are escaped a character at a time */
    cli_survive_closed_pipe();
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = leave_changed_file}, NULL);
    return cli_finish(dispatch(summary, commands, argc, argv));
}
