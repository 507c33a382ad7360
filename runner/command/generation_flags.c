#include "runner/command/generation_flags.h"

#include "formats/base/text.h"

#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Seeds are printed in JSON, whose readers may keep only 53 bits. */
static const double max_seed = 0x1p53 - 1, max_count = INT32_MAX;

generation_table generation_options(generation_flags *flags) {
    *flags = (generation_flags){
        .max_new_tokens = SIZE_MAX,
        .min_new_tokens = SIZE_MAX,
        .top_k = SIZE_MAX,
        .no_repeat_ngram = SIZE_MAX,
        .seed = SIZE_MAX,
        .temperature = NAN,
        .top_p = NAN,
        .min_p = NAN,
        .repetition_penalty = NAN,
    };
    return (generation_table){{
        {"max-new-tokens", 'n', CLI_SIZE, &flags->max_new_tokens, "N",
         "stop after N tokens (default: the model's, or 256; in a chat, no limit)", .max = max_count},
        {"min-new-tokens", 0, CLI_SIZE, &flags->min_new_tokens, "N", "allow no stop token before N tokens",
         .max = max_count},
        {"stop", 0, CLI_LIST, &flags->stops, "TEXT", .help = "stop before this text; may be repeated"},
        {"seed", 0, CLI_SIZE, &flags->seed, "N", "seed for sampling (default: a new one)", .max = max_seed},
        {"temperature", 0, CLI_NUMBER, &flags->temperature, "T",
         .help = "sample at this temperature; 0 is greedy"},
        {"top-k", 0, CLI_SIZE, &flags->top_k, "K",
         "sample the K likeliest; 0 for all (default: the model's, or 50)", .max = max_count},
        {"top-p", 0, CLI_NUMBER, &flags->top_p, "P", "sample the likeliest that add up to P", .max = 1},
        {"min-p", 0, CLI_NUMBER, &flags->min_p, "P", "sample those at least P times as likely as the best",
         .max = 1},
        {"repetition-penalty", 0, CLI_NUMBER, &flags->repetition_penalty, "R",
         "above 1, discourage tokens that have appeared", .min = QR_MIN_PENALTY, .max = QR_MAX_PENALTY},
        {"no-repeat-ngram-size", 0, CLI_SIZE, &flags->no_repeat_ngram, "N", "never repeat a run of N tokens",
         .max = max_count},
        {"speculate", 0, CLI_FLAG, &flags->speculate,
         .help = "guess tokens from the context and check several a step; the text is the same"},
    }};
}

int generation_check_usage(const cli_command *command, const generation_flags *flags) {
    if (flags->min_new_tokens != SIZE_MAX && flags->min_new_tokens > flags->max_new_tokens)
        return cli_usage_error(command, "--min-new-tokens %zu is more than --max-new-tokens %zu",
                               flags->min_new_tokens, flags->max_new_tokens);
    for (size_t i = 0; i < flags->stops.count; i++) {
        const char *stop = flags->stops.items[i];
        qf_error err;
        if (!*stop || !qf_check_utf8(stop, strlen(stop), &err))
            return cli_usage_error(command, "--stop needs UTF-8 text that is not empty");
    }
    return CLI_DONE;
}

/* These return whether the flag was given. */
static bool override_size(size_t *setting, size_t flag) {
    if (flag != SIZE_MAX) *setting = flag;
    return flag != SIZE_MAX;
}

static bool override_number(double *setting, double flag) {
    if (!isnan(flag)) *setting = flag;
    return !isnan(flag);
}

static uint32_t new_seed(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint32_t)now.tv_sec * 1000000000U + (uint32_t)now.tv_nsec + ((uint32_t)getpid() << 16);
}

void generation_apply(const generation_flags *flags, qr_generation_config *config) {
    qr_sampling *sampling = &config->sampling;
    config->do_sample |= override_number(&sampling->temperature, flags->temperature);
    config->do_sample |= override_size(&sampling->top_k, flags->top_k);
    config->do_sample |= override_number(&sampling->top_p, flags->top_p);
    config->do_sample |= override_number(&sampling->min_p, flags->min_p);
    override_number(&sampling->repetition_penalty, flags->repetition_penalty);
    override_size(&sampling->no_repeat_ngram, flags->no_repeat_ngram);
    sampling->seed = flags->seed != SIZE_MAX ? flags->seed : new_seed();

    if (override_size(&config->min_new_tokens, flags->min_new_tokens)) config->min_length = 0;
    if (config->max_new_tokens < config->min_new_tokens) config->max_new_tokens = config->min_new_tokens;
    config->has_own_length |= override_size(&config->max_new_tokens, flags->max_new_tokens);
    if (flags->max_new_tokens != SIZE_MAX) config->max_length = 0;
    config->speculate = flags->speculate;
}
