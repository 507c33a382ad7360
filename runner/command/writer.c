#include "runner/command/writer.h"

#include <stdlib.h>
#include <unistd.h>

cli_common writer_parse(writer *w, const cli_command *command, const cli_option *first,
                        const cli_option *last, int argc, char **argv) {
    prompt_table form = prompt_form_options(&w->prompter);
    generation_table flags = generation_options(&w->flags);
    engine_table running = engine_options(&w->engine);
    const cli_option own[] = {
        {"max-seq-len", 0, CLI_SIZE, &w->max_seq_len, "N",
         "most tokens, prompt included (default: the model's context)", .min = 1},
        {"ignore-setting", 0, CLI_LIST, &w->prompter.ignored, "KEY",
         .help = "pass over this key of the model's generation settings; may be repeated"},
        engine_two_stage_option(&w->engine),
        {0},
    };
    cli_common common =
        cli_parse(command, CLI_TABLES(first, form.rows, flags.rows, own, last, running.rows), argc, argv);
    if (prompt_check_usage(command, &w->prompter) || generation_check_usage(command, &w->flags))
        exit(CLI_USAGE);
    return common;
}

bool writer_open(writer *w, const cli_common *common, qf_error *err) {
    engine *e = &w->engine;
    qr_generation_config *config = &w->prompter.config;
    if (!engine_open(e, common, err) || !engine_open_tokenizer(e, err) ||
        !prompter_open(&w->prompter, qr_model_store(e->model), e->tokenizer, err))
        return false;
    if (w->prompter.is_chat) qr_configure_for_chat(config, &w->prompter.chat);
    generation_apply(&w->flags, config);
    return qr_check_implemented(config, err) &&
           qr_set_stop_strings(config, e->tokenizer, w->flags.stops.items, w->flags.stops.count, err);
}

void writer_close(writer *w) {
    free(w->sequence.ids);
    prompter_close(&w->prompter);
    engine_close(&w->engine);
}

bool writer_run(writer *w, qr_text_sink sink, qf_error *err) {
    const qr_session *session = w->engine.session;
    return qr_generate(qr_session_engine(session), qr_session_sequence(session), w->engine.tokenizer,
                       &w->prompter.config, &w->sequence, sink, &w->outcome, err);
}

bool print_text(void *unused, const char *text, size_t size) {
    (void)unused;
    if (isatty(STDOUT_FILENO))
        cli_write_escaped(stdout, text, size, true);
    else
        fwrite(text, 1, size, stdout);
    return fflush(stdout) == 0 && !ferror(stdout);
}

void warn_of_early_stop(const writer *w) {
    if (w->outcome.reason == QR_STOP_CONTEXT_FULL)
        cli_warn("stopped because the context of %zu tokens is full", qr_session_context(w->engine.session));
    if (w->outcome.reason == QR_STOP_NO_TOKEN_LEFT)
        cli_warn("stopped because every token would repeat an n-gram or is forbidden");
}

static json_t *id_array(const int32_t *ids, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(array, json_integer(ids[i])) == 0) continue;
        json_decref(array);
        return NULL;
    }
    return array;
}

json_t *outcome_json(const writer *w, const qr_tokens *tokens, const qr_outcome *outcome) {
    size_t prompt_tokens = tokens->count - outcome->new_tokens;
    return json_pack(
        "{sI sI so so so ss sI ss sI sI sI sI}", "prompt_tokens", (json_int_t)prompt_tokens, "new_tokens",
        (json_int_t)outcome->new_tokens, "token_ids",
        id_array(tokens->ids + prompt_tokens, outcome->new_tokens), "prefill_tokens_per_s",
        json_figure(token_rate(outcome->prefill_tokens, outcome->prefill_seconds)), "decode_tokens_per_s",
        json_figure(token_rate(outcome->decode_steps, outcome->decode_seconds)), "stop_reason",
        qr_stop_reason_name(outcome->reason), "seed", (json_int_t)w->prompter.config.sampling.seed, "isa",
        qr_session_isa(w->engine.session), "threads", (json_int_t)engine_threads(&w->engine),
        "guessed_tokens", (json_int_t)outcome->guessed, "right_guesses", (json_int_t)outcome->guessed_right,
        "cached_tokens", (json_int_t)(outcome->new_tokens ? prompt_tokens - outcome->prefill_tokens : 0));
}
