/* Batches of a hundred models: memory, shards and interruption. */
#include "tests/support/batches.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

const char suite_name[] = "batch_large";

enum { MODELS = 100, BROKEN_EVERY = 10, TYPES = 2, SHARDS = 7 };

static char *folder_of(size_t model) {
    return format_text("in/group%zu/model%02zu", model % 3, model);
}

static bool is_broken(size_t model) {
    return model % BROKEN_EVERY == 3;
}

static size_t count_status(const json_t *jobs, const char *status) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(jobs); i++)
        count += qf_json_is(json_object_get(json_array_get(jobs, i), "status"), status);
    return count;
}

/* Links, not copies: a child's peak memory starts from this process's, which must stay small. */
static void link_models(const char *llama, size_t first, size_t end) {
    static const char *const files[] = {"model.safetensors", "config.json", "tokenizer.json"};
    for (size_t model = first; model < end; model++) {
        if (is_broken(model)) add_broken_model(folder_of(model), model / BROKEN_EVERY % BREAKAGES);
        for (size_t i = 0; i < QF_COUNT(files) && !is_broken(model); i++)
            link_to(format_text("%s/%s", llama, files[i]), format_text("%s/%s", folder_of(model), files[i]));
    }
}

static long own_peak_kilobytes(void) {
    struct rusage usage;
    ck_assert_int_eq(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}

/* Converts and evaluates everything, or finds it current. A run's peak is up to a few MB higher by chance,
 * with the pages that the kernel maps beside those asked for, so this returns the least of several. */
static long run_and_weigh(const char *tally, const char *option) {
    long least = LONG_MAX;
    for (int round = 0; round < (IS_SANITIZED ? 1 : 3); round++) {
        run_result result = BATCH("-t", "int8,int4", "--text", scratch_path("text"), "--context", "8",
                                  "--windows", "1", "--threads", "1", "--quiet", option);
        ck_assert_int_eq(result.status, 1);
        assert_contains(result.out, tally);
        if (result.peak_kilobytes < least) least = result.peak_kilobytes;
    }
    return least;
}

START_TEST(a_hundred_models_take_the_memory_of_ten) {
    enum { MAX_GROWTH_KILOBYTES = 1024, FEW_DESCRIPTORS = 40 };
    const char *llama = add_llama("llama");
    write_text(scratch_path("text"), "a b a b b a a b a b");
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FEW_DESCRIPTORS, FEW_DESCRIPTORS}), 0);
    link_models(llama, 0, 10);
    long ten = run_and_weigh("20 jobs: 18 converted, 2 failed\n", "--force"), own = own_peak_kilobytes();
    link_models(llama, 10, MODELS);
    long converting = run_and_weigh("200 jobs: 180 converted, 20 failed\n", "--force");
    long checking = run_and_weigh("200 jobs: 180 current, 20 failed\n", NULL);
    long hundred = converting > checking ? converting : checking;
    if (IS_SANITIZED) SKIP("peak memory, since a sanitizer holds on to what is freed");
    ck_assert_msg(own < ten, "the test's own %ld kB hide the batch's peak", own);
    ck_assert_msg(hundred - ten <= MAX_GROWTH_KILOBYTES, "%ld kB for 10 models, %ld kB for 100", ten,
                  hundred);
}
END_TEST

/* The outputs go inside the root, so every shard sees another tree. */
static json_t *run_shard(size_t number, const char *types, const char *mode) {
    run_result result = BATCH("-o", scratch_path("in/out"), "-t", types, "--json", "--threads", "1",
                              "--shard", format_text("%zu/%d", number, SHARDS), mode);
    json_t *jobs = json_object_get(parse_json(result.out), "jobs");
    ck_assert_int_eq(result.status, count_status(jobs, "failed") > 0);
    return jobs;
}

static void add_models_of_many_sizes(void) {
    for (size_t model = 0; model < MODELS; model++) {
        if (is_broken(model))
            add_broken_model(folder_of(model), model / BROKEN_EVERY % BREAKAGES);
        else
            add_model(folder_of(model), model % 25 ? 4 + model % 13 : 64 + model);
    }
}

START_TEST(shards_do_every_job_once_and_evenly) {
    add_models_of_many_sizes();
    json_t *done = parse_json("{}");
    size_t converted = 0, failed = 0, least = SIZE_MAX, most = 0;
    char *foreseen[SHARDS];
    for (size_t shard = 0; shard < SHARDS; shard++)
        foreseen[shard] = job_column(run_shard(shard, "int8,int4", "--dry-run"), "model");
    for (size_t number = 1; number <= SHARDS; number++) {
        json_t *jobs = run_shard(number, number % 2 ? "int8,int4" : "INT4,int8", "--quiet");
        ck_assert_str_eq(job_column(jobs, "model"), foreseen[number % SHARDS]);
        size_t bytes = 0;
        for (size_t i = 0; i < json_array_size(jobs); i++) {
            const json_t *job = json_array_get(jobs, i);
            ck_assert_msg(!json_object_get(done, text_at(job, "output")), "%s twice", text_at(job, "output"));
            json_object_set_new(done, text_at(job, "output"), json_true());
            bytes += (size_t)json_integer_value(json_object_get(job, "source_bytes"));
        }
        converted += count_status(jobs, "converted");
        failed += count_status(jobs, "failed");
        least = qf_min(least, bytes);
        most = qf_max(most, bytes);
    }
    ck_assert_uint_eq(failed, TYPES * MODELS / BROKEN_EVERY);
    ck_assert_uint_eq(converted + failed, (size_t)TYPES * MODELS);
    ck_assert_msg(most - least < most / 20, "shares of %zu to %zu bytes", least, most);
    json_t *whole = JOBS(1, "-o", scratch_path("in/out"), "-t", "int8,int4", "--threads", "1");
    ck_assert_uint_eq(count_status(whole, "current"), converted);
}
END_TEST

START_TEST(a_shard_without_jobs_succeeds) {
    add_model("in/m", 1);
    ck_assert_uint_eq(json_array_size(JOBS(0, "-t", "int8", "--shard", "2/3")), 0);
    ck_assert(!scratch_has("out"));
}
END_TEST

/* Starts a batch whose JSON goes to the file "result", and whose messages go to a pipe. */
static pid_t start_batch(char *types, int messages) {
    const char *bin = getenv("QQ_BIN");
    char *program = format_text("%s/qquant", bin ? bin : "build/bin");
    char *const arguments[] = {program, "batch", scratch_path("in"), "-o", scratch_path("out"),
                               "-t",    types,   "--json",           NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, scratch_path("result"), O_WRONLY | O_CREAT,
                                     0600);
    posix_spawn_file_actions_adddup2(&actions, messages, STDERR_FILENO);
    pid_t child;
    ck_assert_int_eq(posix_spawn(&child, program, &actions, NULL, arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

/* The batch has more to say than the pipe holds, so it can't end before the signal comes. */
START_TEST(ctrl_c_ends_with_a_true_table) {
    char *types = "int8,int4,f16,bf16,f32", message[4096];
    for (size_t model = 0; model < MODELS; model++) add_model(folder_of(model), 1);
    int ends[2], status;
    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    ck_assert_int_ge(fcntl(ends[0], F_SETPIPE_SZ, (int)sizeof message), 0);
    signal(SIGINT, SIG_DFL); /* a shell ignores it for jobs in the background */
    pid_t child = start_batch(types, ends[1]);
    close(ends[1]);
    ck_assert_int_eq(read(ends[0], message, 1), 1);
    ck_assert_int_eq(kill(child, SIGINT), 0);
    while (read(ends[0], message, sizeof message) > 0) continue;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);

    json_t *jobs = json_object_get(parse_json(read_file(scratch_path("result"), NULL)), "jobs");
    size_t converted = count_status(jobs, "converted"), interrupted = count_status(jobs, "interrupted");
    ck_assert(converted > 0 && interrupted > 0 && converted + interrupted == (size_t)5 * MODELS);
    json_t *rerun = JOBS(0, "-t", types, "--dry-run");
    ck_assert_uint_eq(count_status(rerun, "current"), converted);
    ck_assert_uint_eq(count_status(rerun, "planned"), interrupted);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_hundred_models_take_the_memory_of_ten);
    tcase_add_test(tests, shards_do_every_job_once_and_evenly);
    tcase_add_test(tests, a_shard_without_jobs_succeeds);
    tcase_add_test(tests, ctrl_c_ends_with_a_true_table);
}
