#include "runner/command/commands.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    qr_tokens tokens;
    size_t prefill; /* SIZE_MAX for all */
    engine engine;
    float *logits; /* [tokens][vocab] */
} logits_job;

static bool parse_ids(void *target, const char *text, qf_error *err) {
    qr_tokens *tokens = target;
    tokens->count = 0;
    for (const char *at = text;; at++) {
        at += strspn(at, " ");
        char *end;
        unsigned long id = strtoul(at, &end, 10);
        const char *next = end + strspn(end, " ");
        if (!isdigit((unsigned char)*at) || id > INT32_MAX || (*next && *next != ','))
            return qf_fail(err, "expected token ids separated by commas, not '%.40s'", *at ? at : text);
        if (!qr_tokens_push(tokens, (int32_t)id, err)) return false;
        if (!*next) return true;
        at = next;
    }
}

static bool compute(logits_job *job, const cli_common *common, qf_error *err) {
    engine *e = &job->engine;
    size_t count = job->tokens.count;
    if (!engine_open(e, common, err)) return false;
    const qf_config *config = qr_model_config(e->model);
    if (count > config->longest)
        return qf_fail(err, "%zu ids, but the model's context holds only %zu", count, config->longest);
    if (!engine_start_session(e, count, err)) return false;
    job->logits = qf_alloc(count, config->vocab * sizeof *job->logits, err);
    if (!job->logits) return false;
    for (size_t at = 0, batch; at < count; at += batch) {
        batch = at < job->prefill ? job->prefill : 1;
        if (!qr_session_feed(e->session, job->tokens.ids + at, batch, job->logits + at * config->vocab, batch,
                             err))
            return false;
    }
    return true;
}

/* Nine digits bring every float back exactly. */
static int print_rows(const logits_job *job) {
    size_t vocab = qr_model_config(job->engine.model)->vocab;
    for (size_t row = 0; row < job->tokens.count && !ferror(stdout); row++) {
        fputs(row ? ",\n [" : "[[", stdout);
        for (size_t id = 0; id < vocab; id++) printf("%s%.9g", id ? ", " : "", job->logits[row * vocab + id]);
        putchar(']');
    }
    puts("]");
    return CLI_DONE;
}

static int check_and_print(logits_job *job, const cli_command *command, const cli_common *common) {
    if (job->tokens.count == 0) return cli_usage_error(command, "--ids is required");
    if (job->prefill == SIZE_MAX) job->prefill = job->tokens.count;
    if (job->prefill > job->tokens.count)
        return cli_usage_error(command, "--prefill %zu is more than the %zu ids", job->prefill,
                               job->tokens.count);
    qf_error err;
    return compute(job, common, &err) ? print_rows(job) : engine_fail(&job->engine, &err);
}

static int run(const cli_command *command, int argc, char **argv) {
    logits_job job = {.prefill = SIZE_MAX};
    engine_table running = engine_options(&job.engine);
    const cli_option own[] = {
        {"ids", 0, CLI_CUSTOM, &job.tokens, "1,2,3", "the token ids to feed", .parse = parse_ids},
        {"prefill", 0, CLI_SIZE, &job.prefill, "N",
         "feed the first N as the prompt, the rest singly (default: all)", .max = INT32_MAX},
        {0},
    };
    cli_common common = cli_parse(command, CLI_TABLES(own, running.rows), argc, argv);
    int status = check_and_print(&job, command, &common);
    free(job.logits);
    free(job.tokens.ids);
    engine_close(&job.engine);
    return status;
}

const cli_command logits_command = {
    .name = "logits",
    .operands = "MODEL --ids 1,2,3",
    .summary = "Print the logits after each token, as a JSON array of rows.",
    .example = "qrun logits model-int4 --ids 1,2,3 --activations f32 --kv f32",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
