#include "formats/open/open.h"
#include "runner/command/commands.h"
#include "runner/system/clock.h"

#include "formats/store/hub_cache.h"
#include "formats/store/manifest.h"
#include "runner/model/integrity.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

cli_option engine_verify_option(engine *e) {
    return (cli_option){"verify", 0, CLI_FLAG, &e->verify,
                        .help = "insist on checksums, and exit with status 3 on damage"};
}

cli_option engine_two_stage_option(engine *e) {
    return (cli_option){"two-stage-head", 0, CLI_FLAG, &e->options.two_stage_head,
                        .help = "rank tokens by the head's sketch, and score only the best exactly"};
}

engine_table engine_options(engine *e) {
    cli_amendment_table amending = cli_amendment_options(&e->amendments);
    engine_table table = {{
        engine_verify_option(e),
        cli_no_verify_option(&e->no_verify),
        cli_tokenizer_option(&e->amendments.tokenizer),
        amending.rows[0],
        amending.rows[1],
        amending.rows[2],
    }};
    cli_option *row = table.rows;
    while (row->name) row++;
    for (size_t i = 0; i < QF_OWN_OPTIONS; i++) {
        const qf_own_option *own = qf_own_option_at(i);
        *row++ = (cli_option){own->flag, 0,         CLI_SIZE, &e->options.own[i],
                              "N",       own->help, .min = 1, .max = (double)own->most};
    }
    cli_run_table running = cli_run_options(&e->options);
    memcpy(row, running.rows, sizeof running.rows);
    return table;
}

static bool find_conversion(qf_path *directory, const char *name, qf_error *err) {
    bool in_cache = access(name, F_OK) != 0;
    if (in_cache && (errno != ENOENT || !qf_is_hub_name(name)))
        return qf_fail(err, "%s: %s", name, strerror(errno));
    if (!(in_cache ? qf_find_in_hub_cache(directory, name, err) : qf_path_format(directory, err, "%s", name)))
        return false;
    return qf_is_converted(directory->text) ||
           qf_fail(err, "%s is not a converted directory, so --verify has no checksums to check", name);
}

bool engine_verify(engine *e, const cli_common *common, qf_error *err) {
    if (!e->verify) return true;
    if (e->no_verify) return qf_fail(err, "give --verify or --no-verify, not both");
    qf_path directory;
    if (!find_conversion(&directory, common->operands.items[0], err)) return false;
    json_t *manifest = qf_manifest_load(directory.text, err);
    qr_integrity found = manifest ? qr_check_files(directory.text, manifest, NULL, common->threads, err)
                         : qf_is_from_newer_version(directory.text) ? QR_UNCHECKED
                                                                    : QR_DAMAGED;
    json_decref(manifest);
    e->damaged = found == QR_DAMAGED;
    return found == QR_INTACT;
}

/* --verify has checked already. */
static bool check_model(engine *e, qf_error *err) {
    e->check_seconds = NAN;
    if (e->verify || e->no_verify || qr_model_store(e->model)->kind != QF_STORE_CONVERTED) return true;
    double started = qr_now();
    bool intact = qr_model_check(e->model, e->options.threads, err);
    e->check_seconds = qr_now() - started;
    return intact;
}

int engine_fail(const engine *e, const qf_error *err) {
    int status = cli_fail(err);
    return e->damaged ? CLI_NOT_MET : status;
}

bool engine_open(engine *e, const cli_common *common, qf_error *err) {
    e->options.threads = common->threads;
    if (!engine_verify(e, common, err)) return false;
    qf_store store;
    if (qf_store_open(&store, common->operands.items[0], err) && qf_store_amend(&store, &e->amendments, err))
        e->model = qr_model_of_store(&store, err);
    else
        qf_store_close(&store);
    return e->model && check_model(e, err);
}

bool engine_open_tokenizer(engine *e, qf_error *err) {
    e->tokenizer = qr_tokenizer_of_store(qr_model_store(e->model), err);
    return e->tokenizer && (!e->amendments.tokenizer ||
                            qr_tokenizer_fits(e->tokenizer, qr_model_config(e->model)->vocab, err) ||
                            qf_fail_in(err, "--tokenizer"));
}

bool engine_start_session(engine *e, size_t context, qf_error *err) {
    e->options.context = context;
    e->session = qr_session_new(e->model, &e->options, err);
    return e->session != NULL;
}

void engine_close(engine *e) {
    if (e->session) qr_session_free(e->session);
    if (e->tokenizer) qr_tokenizer_close(e->tokenizer);
    if (e->model) qr_model_close(e->model);
    *e = (engine){0};
}

size_t engine_threads(const engine *e) {
    return qr_pool_size(qr_session_pool(e->session));
}

json_t *json_figure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

double token_rate(size_t tokens, double seconds) {
    return tokens ? (double)tokens / seconds : NAN;
}
