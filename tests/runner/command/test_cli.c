/* What both programs share: options, help and the terminal. */
#include "tests/support/support.h"

#include "runner/cli/options.h"
#include "runner/cli/terminal.h"

#include <stdlib.h>
#include <string.h>

const char suite_name[] = "cli";

START_TEST(options_fill_their_targets) {
    const cli_command command = {.name = "try", .min_operands = 1, .max_operands = 3};
    bool flag = false;
    const char *text = NULL;
    cli_list list = {0};
    size_t size = 0, absent = 9;
    double number = 0;
    qr_options options = {0};
    cli_run_table running = cli_run_options(&options);
    const cli_option own[] = {
        {"flag", 'f', CLI_FLAG, &flag, .help = ""},
        {"text", 't', CLI_TEXT, &text, .help = ""},
        {"list", 0, CLI_LIST, &list, .help = ""},
        {"size", 'n', CLI_SIZE, &size, .help = ""},
        {"absent", 0, CLI_SIZE, &absent, .help = ""},
        {"number", 0, CLI_NUMBER, &number, .min = -1, .max = 1},
        {0},
    };
    char *argv[] = {"try", "one",       "-ft",      "-x",    "--list=a", "two",  "--list",
                    "b",   "-n12",      "--number", "-0.25", "--kv",     "INT8", "--activations",
                    "F32", "--threads", "3",        "--",    "--three"};
    cli_common common = cli_parse(&command, CLI_TABLES(own, running.rows), QF_COUNT(argv), argv);
    ck_assert(flag && size == 12 && absent == 9 && number == -0.25 && common.threads == 3);
    ck_assert(options.kv == QR_KV_INT8 && options.exact_activations);
    ck_assert_str_eq(text, "-x");
    ck_assert(list.count == 2 && common.operands.count == 3);
    ck_assert_str_eq(format_text("%s %s", list.items[0], list.items[1]), "a b");
    const char **operands = common.operands.items;
    ck_assert_str_eq(format_text("%s %s %s", operands[0], operands[1], operands[2]), "one two --three");
}
END_TEST

static const struct {
    const char *arguments[8], *message;
} misuses[] = {
    {{"qrun"}, "Usage: qrun COMMAND"},
    {{"qrun", "fly\033[2J"}, "unknown command 'fly\\x1b[2J'"},
    {{"qrun", "generate"}, "missing argument: expected MODEL"},
    {{"qrun", "generate", "m", "hello"}, "unexpected argument 'hello'"},
    {{"qrun", "generate", "m", "--colour"}, "unknown option '--colour'"},
    {{"qrun", "generate", "m", "-z"}, "unknown option '-z'"},
    {{"qquant", "report", "--html", "--json"}, "--html needs a value, but --json follows it"},
    {{"qrun", "generate", "m", "-n"}, "--max-new-tokens needs a value"},
    {{"qrun", "generate", "m", "--quiet=1"}, "--quiet takes no value"},
    {{"qrun", "generate", "m", "-n", "-1"}, "whole number from 0 to 2147483647, not '-1'"},
    {{"qrun", "generate", "m", "-n", "5x"}, "not '5x'"},
    {{"qrun", "generate", "m", "--max-seq-len", "99999999999999999999"}, "whole number of 1 or more"},
    {{"qrun", "generate", "m", "--threads", "0"}, "from 1 to 1024"},
    {{"qrun", "generate", "m", "--temperature", "nan"}, "not 'nan'"},
    {{"qrun", "generate", "m", "--top-p", "0,9"}, "from 0 to 1, not '0,9'"},
    {{"qrun", "generate", "m", "--kv", "int"}, "one of f16|f32|int8|int4"},
    {{"qrun", "generate", "m", "--isa", "mmx"}, "scalar"},
    {{"qrun", "generate", "m", "--stop", ""}, "not empty"},
    {{"qrun", "generate", "m", "-n3", "--min-new-tokens=4"}, "4 is more than --max-new-tokens 3"},
    {{"qrun", "tokenize", "m", "-pa", "--prompt-file=b"}, "not both"},
    {{"qrun", "logits", "m"}, "--ids is required"},
    {{"qrun", "logits", "m", "--ids", "1,,2"}, "separated by commas"},
    {{"qrun", "logits", "m", "--ids", "4294967297"}, "separated by commas"},
    {{"qrun", "logits", "m", "--ids=1,2", "--prefill=3"}, "more than the 2 ids"},
    {{"qrun", "perplexity", "m"}, "--text is required"},
};

START_TEST(wrong_usage_is_explained) {
    run_result result = run_arguments(NULL, misuses[_i].arguments);
    ck_assert_int_eq(result.status, CLI_USAGE);
    ck_assert_str_eq(result.out, "");
    assert_contains(result.err, misuses[_i].message);
    assert_contains(result.err, "--help");
}
END_TEST

static const char *const commands[] = {"generate", "chat", "tokenize", "logits", "perplexity", "bench"};

START_TEST(every_command_has_help_and_the_manual_has_its_options) {
    const char *command = commands[_i], *manual = read_file("docs/reference.md", NULL);
    assert_contains(output_of(RUN("qrun", "--help")), command);
    ck_assert_str_eq(output_of(RUN("qrun", command, "--version")), "qrun " QF_VERSION "\n");
    const char *help = output_of(RUN("qrun", command, "--help"));
    assert_contains(help, format_text("Example:\n  qrun %s ", command));
    for (const char *at = help; (at = strstr(at, " --")); at++)
        assert_contains(manual,
                        format_text("%.*s", (int)strspn(at + 1, "-abcdefghijklmnopqrstuvwxyz"), at + 1));
}
END_TEST

static const struct {
    const char *text;
    bool keep_lines;
    const char *shown;
    size_t columns;
} escapes[] = {
    {"é漢", false, "é漢", 3},           {"\033]0;x\a\177", false, "\\x1b]0;x\\x07\\x7f", 16},
    {"a\n\t", false, "a\\x0a\\x09", 9}, {"a\r\n\t", true, "a\\x0d\n\t", 5},
    {"\xC2\x9B", true, "\\u009b", 6},   {"\xFFz\xE6\xBC", true, "\\xffz\\xe6\\xbc", 13},
};

START_TEST(control_characters_are_shown_as_escapes) {
    char shown[64] = "";
    FILE *stream = fmemopen(shown, sizeof shown, "w");
    size_t columns =
        cli_write_escaped(stream, escapes[_i].text, strlen(escapes[_i].text), escapes[_i].keep_lines);
    fclose(stream);
    ck_assert_str_eq(shown, escapes[_i].shown);
    ck_assert_uint_eq(columns, escapes[_i].columns);
}
END_TEST

START_TEST(amounts_round_into_the_next_unit) {
    const cli_amount amounts[] = {cli_bytes(999),     cli_bytes(999600),  cli_bytes(1.25e9),
                                  cli_bytes(42.04e6), cli_duration(0.25), cli_duration(59.7),
                                  cli_duration(3900)};
    const char *const expected[] = {"999 B",  "1.00 MB",    "1.25 GB",   "42.0 MB",
                                    "250 ms", "1 min 00 s", "1 h 05 min"};
    for (size_t i = 0; i < QF_COUNT(amounts); i++) ck_assert_str_eq(amounts[i].text, expected[i]);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, options_fill_their_targets);
    add_each(tests, wrong_usage_is_explained, misuses);
    add_each(tests, every_command_has_help_and_the_manual_has_its_options, commands);
    add_each(tests, control_characters_are_shown_as_escapes, escapes);
    tcase_add_test(tests, amounts_round_into_the_next_unit);
}
