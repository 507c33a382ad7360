/* Command lines, for both programs: one table of options gives the parsing and the help. */
#ifndef RUNNER_CLI_OPTIONS_H
#define RUNNER_CLI_OPTIONS_H

#include "formats/open/amend.h"
#include "runner/cli/terminal.h"
#include "runner/model/session.h"

/* Strings from the command line. Start from zeros; the items last until the program ends. */
typedef struct {
    const char **items;
    size_t count;
} cli_list;

typedef enum {
    CLI_FLAG,   /* bool, set to true */
    CLI_TEXT,   /* const char * */
    CLI_LIST,   /* cli_list: the option may be repeated */
    CLI_SIZE,   /* size_t from min to max */
    CLI_NUMBER, /* double from min to max */
    CLI_CHOICE, /* int: the index among the |-separated words of `argument`, in any letter case */
    CLI_CUSTOM, /* whatever `parse` fills in */
} cli_kind;

/* A target keeps its value when the option is absent. A table ends with a zeroed row. */
typedef struct {
    const char *name; /* without the dashes */
    char letter;      /* 0 for none */
    cli_kind kind;
    void *target;
    const char *argument; /* as the help shows it */
    const char *help;
    double min, max; /* a max of 0 sets no upper limit */
    bool (*parse)(void *target, const char *text, qf_error *err);
    bool *given; /* if not NULL, set when the option appears */
} cli_option;

typedef struct cli_command cli_command;
struct cli_command {
    const char *name;
    const char *operands; /* as the help shows them, such as "SOURCE -o OUT" */
    const char *summary;
    const char *example;
    size_t min_operands, max_operands;
    int (*run)(const cli_command *command, int argc, char **argv); /* returns the exit status */
};

/* Runs the command that argv[1] names, or answers --help or --version. Checks at the end that all
 * output was written. `commands` ends with NULL. */
int cli_main(const char *program, const char *summary, const cli_command *const *commands, int argc,
             char **argv);

/* What every command takes, --help and --version aside. */
typedef struct {
    cli_list operands;
    size_t threads; /* 0 for the default */
} cli_common;

/* Parses a command's arguments, argv[0] being its name. `tables` ends with NULL. Exits on --help,
 * --version and wrong usage. */
cli_common cli_parse(const cli_command *command, const cli_option *const *tables, int argc, char **argv);
#define CLI_TABLES(...) ((const cli_option *const[]){__VA_ARGS__, NULL})

/* Prints the problem and how to get help, and returns CLI_USAGE. `command` may be NULL. */
int cli_usage_error(const cli_command *command, const char *format, ...) QF_PRINTF(2, 3);

cli_option cli_tokenizer_option(const char **path);

/* The table for --adapter, --no-adapter and --ignore-key. */
typedef struct {
    cli_option rows[4];
} cli_amendment_table;

cli_amendment_table cli_amendment_options(qf_amendments *amendments);
cli_option cli_no_verify_option(bool *skips);

/* The table for --isa, --kv and --activations, which sets `options`. */
typedef struct {
    cli_option rows[4];
} cli_run_table;

cli_run_table cli_run_options(qr_options *options);

#endif
