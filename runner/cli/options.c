#include "runner/cli/options.h"

#include "runner/cli/terminal.h"
#include "runner/kernels/levels.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_OPTIONS = 64, FIRST_LONG_CODE = 256, HELP_COLUMN = 32 };

/* A command's tables joined, and the same in getopt's terms. */
typedef struct {
    const cli_option *rows[MAX_OPTIONS];
    size_t count;
    struct option names[MAX_OPTIONS + 1];
    char letters[2 * MAX_OPTIONS + 3];
} option_set;

/* Lists last until the program ends, so their memory hangs from here. */
typedef struct list_memory {
    struct list_memory *next;
    const char *items[];
} list_memory;

static list_memory *all_lists;

int cli_usage_error(const cli_command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    cli_print_line("error", format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try '%s%s%s --help'.\n", cli_program, command ? " " : "", command ? command->name : "");
    return CLI_USAGE;
}

/* No list is longer than the command line, so `capacity` is argc. */
static void append(cli_list *list, const char *item, size_t capacity) {
    if (!list->items) {
        list_memory *memory = malloc(sizeof *memory + capacity * sizeof *memory->items);
        if (!memory) exit(cli_error("out of memory"));
        memory->next = all_lists;
        all_lists = memory;
        list->items = memory->items;
    }
    list->items[list->count++] = item;
}

static bool refuse_range(const cli_option *option, const char *what, const char *text, qf_error *err) {
    if (option->max == 0)
        return qf_fail(err, "expected %s of %.16g or more, not '%s'", what, option->min, text);
    return qf_fail(err, "expected %s from %.16g to %.16g, not '%s'", what, option->min, option->max, text);
}

static bool is_in_range(const cli_option *option, double value) {
    return isfinite(value) && value >= option->min && (option->max == 0 || value <= option->max);
}

static bool parse_size(const cli_option *option, const char *text, qf_error *err) {
    char *end;
    errno = 0;
    size_t value = strtoul(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || !is_in_range(option, (double)value))
        return refuse_range(option, "a whole number", text, err);
    *(size_t *)option->target = value;
    return true;
}

static bool parse_number(const cli_option *option, const char *text, qf_error *err) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !is_in_range(option, value))
        return refuse_range(option, "a number", text, err);
    *(double *)option->target = value;
    return true;
}

static bool parse_choice(const char *choices, int *index, const char *text, qf_error *err) {
    const char *word = choices;
    for (int i = 0; *word; i++) {
        size_t length = strcspn(word, "|");
        if (strlen(text) == length && strncasecmp(text, word, length) == 0) {
            *index = i;
            return true;
        }
        word += length + (word[length] == '|');
    }
    return qf_fail(err, "expected one of %s, not '%s'", choices, text);
}

static bool set_option(const cli_option *option, const char *text, size_t argc, qf_error *err) {
    if (option->given) *option->given = true;
    switch (option->kind) {
    case CLI_FLAG: *(bool *)option->target = true; break;
    case CLI_TEXT: *(const char **)option->target = text; break;
    case CLI_LIST: append(option->target, text, argc); break;
    case CLI_SIZE: return parse_size(option, text, err);
    case CLI_NUMBER: return parse_number(option, text, err);
    case CLI_CHOICE: return parse_choice(option->argument, option->target, text, err);
    case CLI_CUSTOM: return option->parse(option->target, text, err);
    }
    return true;
}

static void add_table(option_set *set, const cli_option *table) {
    for (const cli_option *option = table; option->name; option++) {
        assert(set->count < MAX_OPTIONS);
        bool has_value = option->kind != CLI_FLAG;
        int code = option->letter ? option->letter : FIRST_LONG_CODE + (int)set->count;
        set->names[set->count] = (struct option){option->name, has_value, NULL, code};
        set->rows[set->count++] = option;
        if (!option->letter) continue;
        char *end = strchr(set->letters, '\0');
        end[0] = option->letter;
        end[1] = has_value ? ':' : '\0';
    }
}

static const cli_option *find_option(const option_set *set, int code) {
    for (size_t i = 0; i < set->count; i++)
        if (set->names[i].val == code) return set->rows[i];
    return NULL;
}

static void print_help(const cli_command *command, const option_set *set) {
    printf("Usage: %s %s %s [OPTION]...\n\n%s\n\nOptions:\n", cli_program, command->name, command->operands,
           command->summary);
    for (size_t i = 0; i < set->count; i++) {
        const cli_option *option = set->rows[i];
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        width += printf("--%s", option->name);
        if (option->argument) width += printf(" %s", option->argument);
        if (width + 2 > HELP_COLUMN) {
            putchar('\n');
            width = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
    }
    printf("\nExample:\n  %s\n", command->example);
}

/* Explains why getopt_long returned `code`, having just passed `word`. */
static int refuse_option(const cli_command *command, const option_set *set, int code, const char *word) {
    const cli_option *known = find_option(set, optopt);
    if (known)
        return cli_usage_error(command, "--%s %s value", known->name, code == ':' ? "needs a" : "takes no");
    if (optopt) return cli_usage_error(command, "unknown option '-%c'", optopt);
    return cli_usage_error(command, "unknown option '%s'", word);
}

/* Whether a word that getopt_long took for a value is one of the command's options. */
static bool is_option(const option_set *set, const char *word) {
    for (size_t i = 0; strncmp(word, "--", 2) == 0 && i < set->count; i++)
        if (strcmp(word + 2, set->rows[i]->name) == 0) return true;
    return false;
}

static void check_operands(const cli_command *command, const cli_list *operands) {
    if (operands->count < command->min_operands)
        exit(cli_usage_error(command, "missing argument: expected %s", command->operands));
    if (operands->count > command->max_operands)
        exit(cli_usage_error(command, "unexpected argument '%s'", operands->items[command->max_operands]));
}

cli_common cli_parse(const cli_command *command, const cli_option *const *tables, int argc, char **argv) {
    cli_common common = {0};
    bool help = false, version = false;
    const cli_option shared[] = {
        {"threads", 0, CLI_SIZE, &common.threads, "N", "threads to use (default: one a physical core)",
         .min = 1, .max = QR_MAX_THREADS},
        {"quiet", 'q', CLI_FLAG, &cli_quiet, .help = "print no progress or statistics"},
        {"help", 'h', CLI_FLAG, &help, .help = "show this help"},
        {"version", 0, CLI_FLAG, &version, .help = "show the version"},
        {0},
    };
    /* "-" returns operands in place, as code 1; ":" leaves the messages to us. */
    option_set set = {.letters = "-:"};
    for (size_t i = 0; tables[i]; i++) add_table(&set, tables[i]);
    add_table(&set, shared);

    optind = 0;
    for (int code; (code = getopt_long(argc, argv, set.letters, set.names, NULL)) != -1;) {
        const cli_option *option = find_option(&set, code);
        qf_error err;
        if (code == 1)
            append(&common.operands, optarg, (size_t)argc);
        else if (!option)
            exit(refuse_option(command, &set, code, argv[optind - 1]));
        else if (option->kind != CLI_FLAG && optarg == argv[optind - 1] && is_option(&set, optarg))
            exit(cli_usage_error(command, "--%s needs a value, but %s follows it", option->name, optarg));
        else if (!set_option(option, optarg, (size_t)argc, &err))
            exit(cli_usage_error(command, "--%s: %s", option->name, err.text));
        if (help) print_help(command, &set);
        if (version) cli_print_version();
        if (help || version) exit(cli_finish(CLI_DONE));
    }
    for (int i = optind; i < argc; i++) append(&common.operands, argv[i], (size_t)argc);
    check_operands(command, &common.operands);
    return common;
}

static bool parse_isa(void *target, const char *text, qf_error *err) {
    *(const char **)target = text;
    const qr_level *level = qr_find_level(text, err);
    if (level) qf_limit_vectors(level->vectors);
    return level != NULL;
}

static bool parse_activations(void *target, const char *text, qf_error *err) {
    int index;
    if (!parse_choice("int8|f32", &index, text, err)) return false;
    *(bool *)target = index == 1;
    return true;
}

cli_run_table cli_run_options(qr_options *options) {
    _Static_assert(QR_KV_F16 == 0 && QR_KV_F32 == 1 && QR_KV_INT8 == 2 && QR_KV_INT4 == 3, "order of --kv");
    return (cli_run_table){{
        {"isa", 0, CLI_CUSTOM, &options->isa, "NAME", "instruction set (default: the CPU's best)",
         .parse = parse_isa},
        {"kv", 0, CLI_CHOICE, &options->kv, "f16|f32|int8|int4",
         .help = "type of the KV cache (default: f16)"},
        {"activations", 0, CLI_CUSTOM, &options->exact_activations, "int8|f32",
         "f32, with --kv f32, is the exact path (default: int8)", .parse = parse_activations},
    }};
}

cli_option cli_no_verify_option(bool *skips) {
    return (cli_option){"no-verify", 0, CLI_FLAG, skips,
                        .help = "don't check a converted model's checksums first"};
}

static bool parse_ignored_key(void *target, const char *key, qf_error *err) {
    qf_amendments *amendments = target;
    if (amendments->ignored_count == QF_MAX_IGNORED_KEYS)
        return qf_fail(err, "more keys than the limit of %d", QF_MAX_IGNORED_KEYS);
    amendments->ignored_keys[amendments->ignored_count++] = key;
    return true;
}

cli_amendment_table cli_amendment_options(qf_amendments *amendments) {
    return (cli_amendment_table){{
        {"adapter", 0, CLI_TEXT, &amendments->adapter, "DIR",
         .help = "merge this LoRA adapter into the checkpoint"},
        {"no-adapter", 0, CLI_FLAG, &amendments->no_adapter,
         .help = "leave out an adapter that lies beside its weights"},
        {"ignore-key", 0, CLI_CUSTOM, amendments, "KEY",
         "read its config as if this key were absent; repeatable", .parse = parse_ignored_key},
    }};
}

cli_option cli_tokenizer_option(const char **path) {
    return (cli_option){
        "tokenizer", 0,
        CLI_TEXT,    path,
        "PATH",      .help = "take the tokenizer from this directory, tokenizer.json or cached org/name"};
}
