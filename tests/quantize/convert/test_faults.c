/* convert and batch, killed, failed and raced at their calls to the filesystem: see fault_shim.c. */
#include "tests/support/conversion.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

const char suite_name[] = "faults";

enum {
    SEEDED_KILLS = 100,
    RACES = 30,
    MODELS = 2,
    VERSIONS = 3,
    KILLED = 128 + SIGKILL,
    PAUSED = -1,
    ROWS = 16,
    COLS = 32
};

typedef struct {
    bool batch, exchange, no_flock;
} setting;

static const setting settings[] = {
    {.exchange = true}, {.no_flock = true}, {.batch = true, .exchange = true}, {.batch = true}};
static const char *const model_names[MODELS] = {"a", "b"};

/* Each version of the source has other weights and another config, so any mixture of two shows. */
static struct {
    setting setting;
    char *root;            /* holds the outputs, and nothing else */
    char *outputs[MODELS]; /* convert makes only the first */
    size_t output_count;
    char *trees[VERSIONS];            /* the root after an undisturbed run */
    char *contents[VERSIONS][MODELS]; /* and each output */
} world;

/* A line for everything under `path`, hidden or not, with each file's size and checksum. */
static char *describe(const char *path) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0) return "absent";
    char *text = "";
    for (int i = 0; i < count; i++) {
        char *name = format_text("%s", entries[i]->d_name), *inner = format_text("%s/%s", path, name);
        free(entries[i]);
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) continue;
        if (qf_is_directory(inner)) {
            text = format_text("%s%s {\n%s}\n", text, name, describe(inner));
            continue;
        }
        qf_mapping file;
        qf_error err;
        if (!qf_map_file(&file, inner, &err)) ck_abort_msg("%s", err.text);
        text = format_text("%s%s %zu %08x\n", text, name, file.size, qf_crc32(file.data, file.size));
        qf_unmap_file(&file);
    }
    free(entries);
    return text;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
    (void)status, (void)type;
    return position->level ? remove(path) : 0;
}

static void empty_root(void) {
    ck_assert_int_eq(nftw(world.root, remove_entry, 16, FTW_DEPTH | FTW_PHYS), 0);
}

static void write_sources(size_t version) {
    uint64_t state = version;
    ck_assert_int_eq(mkdir(scratch_path(format_text("v%zu", version)), 0777), 0);
    for (size_t model = 0; model < MODELS; model++) {
        float weights[ROWS * COLS];
        for (size_t i = 0; i < QF_COUNT(weights); i++) weights[i] = random_uniform(&state);
        const test_tensor tensors[] = {
            {"w", "F32", format_text("[%d, %d]", ROWS, COLS), weights, sizeof weights},
            {"w.bias", "F32", format_text("[%d]", ROWS), weights, ROWS * sizeof(float)}};
        char *directory = scratch_path(format_text("v%zu/%s", version, model_names[model]));
        ck_assert_int_eq(mkdir(directory, 0777), 0);
        write_safetensors(format_text("%s/model.safetensors", directory), tensors, QF_COUNT(tensors));
        write_text(format_text("%s/added_tokens.json", directory),
                   format_text("{\"version\": %zu}", version));
    }
}

typedef struct {
    pid_t id;
    int status; /* the exit status, 128 plus the signal, or PAUSED */
    char *log, *messages;
} process;

static void await(process *p) {
    int status;
    ck_assert_int_eq(waitpid(p->id, &status, WUNTRACED), p->id);
    p->status = WIFSTOPPED(status)  ? PAUSED
                : WIFEXITED(status) ? WEXITSTATUS(status)
                                    : 128 + WTERMSIG(status);
}

/* Converts one version into the root, until the run ends or pauses. */
static process run(size_t version, const char *fault, size_t call) {
    process p = {.log = scratch_path(format_text("log%zu", version)),
                 .messages = scratch_path(format_text("messages%zu", version))};
    const char *bin = getenv("QQ_BIN"), *program = format_text("%s/qquant-faults", bin ? bin : "build/bin");
    const char *sources = scratch_path(format_text("v%zu", version));
    const char *convert[] = {
        program,       "convert", format_text("%s/a", sources), "-o", world.outputs[0], "--force",
        "--threads=1", NULL};
    const char *batch[] = {program, "batch", sources,   "-o",          world.root,
                           "-t",    "int4",  "--force", "--threads=1", NULL};
    setenv("QQ_FAULT", format_text("%s:%zu", fault, call), 1);
    setenv("QQ_FAULT_LOG", p.log, 1);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, p.messages, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, 1, 2);
    ck_assert_int_eq(posix_spawn(&p.id, program, &actions, NULL,
                                 (char *const *)(world.setting.batch ? batch : convert), environ),
                     0);
    posix_spawn_file_actions_destroy(&actions);
    await(&p);
    return p;
}

/* Returns the calls that it made, one a line. */
static char *run_undisturbed(size_t version) {
    process p = run(version, "none", 0);
    if (p.status != 0) ck_abort_msg("exit status %d: %.1500s", p.status, read_file(p.messages, NULL));
    if (world.trees[version]) ck_assert_str_eq(describe(world.root), world.trees[version]);
    return read_file(p.log, NULL);
}

static size_t count_of(const char *text, const char *part) {
    size_t count = 0;
    for (const char *at = strstr(text, part); at; at = strstr(at + 1, part)) count++;
    return count;
}

/* Leaves version 0 in the root, and returns the calls that replacing one version with another takes. */
static char *set_up(setting chosen) {
    world.setting = chosen;
    world.root = scratch_path("root");
    world.output_count = chosen.batch ? MODELS : 1;
    for (size_t i = 0; i < MODELS; i++)
        world.outputs[i] = format_text("%s/%s%s", world.root, model_names[i], chosen.batch ? "/int4" : "");
    ck_assert_int_eq(chosen.exchange ? unsetenv("QQ_NO_EXCHANGE") : setenv("QQ_NO_EXCHANGE", "1", 1), 0);
    ck_assert_int_eq(chosen.no_flock ? setenv("QQ_NO_FLOCK", "1", 1) : unsetenv("QQ_NO_FLOCK"), 0);
    ck_assert_int_eq(mkdir(world.root, 0777), 0);
    for (size_t version = 0; version < VERSIONS; version++) {
        write_sources(version);
        empty_root();
        run_undisturbed(version);
        world.trees[version] = describe(world.root);
        ck_assert_ptr_null(strstr(world.trees[version], ".qquant-"));
        for (size_t i = 0; i < world.output_count; i++) {
            output_of(RUN("qquant", "verify", world.outputs[i]));
            world.contents[version][i] = describe(world.outputs[i]);
        }
    }
    char *calls = run_undisturbed(0);
    ck_assert_uint_eq(count_of(calls, "exchange\n"), chosen.exchange ? world.output_count : 0);
    ck_assert_uint_eq(count_of(calls, "rename\n"), chosen.exchange ? 0 : 3 * world.output_count);
    return calls;
}

/* The name of the call that the fault struck. */
static char *struck_call(const process *p) {
    char *log = read_file(p->log, NULL), *mark = strchr(log, '!');
    ck_assert_msg(mark, "the fault did not fire: %.1500s", read_file(p->messages, NULL));
    *mark = '\0';
    char *before = strrchr(log, '\n');
    return before ? before + 1 : log;
}

/* Between the two renames that stand in for an exchange, the old output waits under another name. */
static char *describe_output(size_t output, bool may_be_aside) {
    const char *path = world.outputs[output], *name = basename(path);
    if (qf_is_directory(path) || !may_be_aside || world.setting.exchange) return describe(path);
    return describe(format_text("%.*s.%s.qquant-old", (int)(name - path), path, name));
}

/* Each output is all of version `old` or all of version `new`. Returns how many are new. */
static size_t assert_whole(size_t old, size_t new, bool may_be_aside, size_t call) {
    size_t renewed = 0;
    for (size_t i = 0; i < world.output_count; i++) {
        const char *found = describe_output(i, may_be_aside);
        bool is_new = strcmp(found, world.contents[new][i]) == 0;
        ck_assert_msg(is_new || strcmp(found, world.contents[old][i]) == 0,
                      "after call %zu, %s is neither old nor new: %s", call, world.outputs[i], found);
        renewed += is_new;
    }
    return renewed;
}

START_TEST(seeded_kills_leave_a_whole_output) {
    size_t calls = count_of(set_up(settings[_i]), "\n"), kept = 0, replaced = 0;
    /* A shuffle, repeated as needed, so that no call is left out. */
    ck_assert_uint_le(calls, SEEDED_KILLS);
    size_t order[SEEDED_KILLS] = {0};
    uint64_t state = 4 + (uint64_t)_i;
    for (size_t i = 0; i < SEEDED_KILLS; i++) {
        size_t other = random_bits(&state) % (i + 1);
        order[i] = order[other];
        order[other] = 1 + i % qf_max(calls, 1);
    }
    for (size_t i = 0; i < SEEDED_KILLS; i++) {
        size_t old = i % 2, new = 1 - old;
        process p = run(new, "kill", order[i]);
        ck_assert_int_eq(p.status, KILLED);
        struck_call(&p);
        size_t renewed = assert_whole(old, new, true, order[i]);
        kept += renewed == 0;
        replaced += renewed == world.output_count;
        run_undisturbed(new);
    }
    ck_assert(kept > 0 && replaced > 0);
}
END_TEST

/* The run that clears up after a kill is killed too, at each call of its clearing up. */
START_TEST(recovery_can_be_killed) {
    enum { LAST_CALLS = 13, RECOVERY_CALLS = 12 };
    size_t calls = count_of(set_up((setting){.exchange = false}), "\n"), old = 0;
    for (size_t first = calls - LAST_CALLS; first < calls - LAST_CALLS / 2; first++) {
        for (size_t second = 2; second <= RECOVERY_CALLS; second++, old = 1 - old) {
            ck_assert_int_eq(run(1 - old, "kill", first).status, KILLED);
            ck_assert_int_eq(run(1 - old, "kill", second).status, KILLED);
            assert_whole(old, 1 - old, true, first);
            run_undisturbed(1 - old);
        }
    }
}
END_TEST

START_TEST(each_call_fails_in_turn) {
    char *names = set_up(settings[_i]), *fatal = "";
    for (size_t call = 1; call <= count_of(names, "\n"); call++) {
        size_t new = call % 2, old = 1 - new;
        process p = run(new, "fail", call);
        const char *name = struck_call(&p);
        size_t renewed = assert_whole(old, new, false, call);
        if (p.status == 0) {
            /* Only clearing up may fail unreported; without exchange that takes a rename. */
            assert_contains(world.setting.exchange ? "remove unlink" : "remove unlink rename", name);
            ck_assert_uint_eq(renewed, world.output_count);
        } else {
            ck_assert_int_eq(p.status, 1);
            assert_contains(read_file(p.messages, NULL), "cannot ");
            ck_assert_uint_ge(renewed, world.output_count - 1); /* a batch goes on */
            if (strcmp(name, "flock") != 0) ck_assert_ptr_null(strstr(describe(world.root), ".qquant-"));
            fatal = format_text("%s %s", fatal, name);
        }
        run_undisturbed(new);
    }
    static const char *const kinds[] = {"flock", "mkdir", "ftruncate", "pwrite", "fsync", "close"};
    for (size_t i = 0; i < QF_COUNT(kinds); i++) assert_contains(fatal, kinds[i]);
    assert_contains(fatal, world.setting.exchange ? "exchange" : "rename");
}
END_TEST

static const char *const fault_kinds[] = {"fail", "kill"};

START_TEST(a_first_output_is_whole_or_absent) {
    const char *fault = fault_kinds[_i];
    set_up((setting){.exchange = true});
    empty_root();
    size_t calls = count_of(run_undisturbed(1), "\n");
    world.contents[0][0] = "absent";
    for (size_t call = 1; call <= calls; call++) {
        empty_root();
        process p = run(1, fault, call);
        struck_call(&p);
        ck_assert(assert_whole(0, 1, false, call) == 1 || p.status != 0);
        run_undisturbed(1);
    }
}
END_TEST

START_TEST(the_users_files_outlast_any_fault) {
    set_up((setting){.exchange = _i % 2});
    const char *folder = format_text("%s/notes", world.outputs[0]);
    ck_assert_int_eq(mkdir(folder, 0777), 0);
    write_text(format_text("%s/a.txt", folder), "mine");
    write_text(format_text("%s/chat_template.jinja", world.outputs[0]), "mine too");
    world.trees[0] = world.trees[1] = NULL;
    size_t calls = 0;
    for (size_t version = 2; version-- > 0;) {
        calls = count_of(run_undisturbed(version), "\n");
        world.trees[version] = describe(world.root);
        world.contents[version][0] = describe(world.outputs[0]);
        assert_contains(world.contents[version][0], "notes {\na.txt 4");
        assert_contains(world.contents[version][0], "chat_template.jinja 8");
    }
    for (size_t call = 1; call <= calls; call++) {
        process p = run(call % 2, fault_kinds[_i / 2], call);
        struck_call(&p);
        assert_whole(0, 1, true, call);
        run_undisturbed(call % 2);
    }
}
END_TEST

/* What makes the above hold after a power cut too. */
START_TEST(everything_is_synced_before_it_is_put_in_place) {
    char *calls = set_up((setting){.exchange = true}), *exchange = strstr(calls, "fsync\nexchange\nfsync\n");
    ck_assert_ptr_nonnull(exchange);
    ck_assert_ptr_null(strstr(exchange, "pwrite"));
    *exchange = '\0';
    size_t files = count_of(world.contents[0][0], "\n");
    ck_assert_uint_eq(count_of(calls, "fsync\nclose\n"), files);
}
END_TEST

static void resume(process *p) {
    if (p->status != PAUSED) return;
    ck_assert_int_eq(kill(p->id, SIGCONT), 0);
    await(p);
}

/* Each of two runs pauses at a seeded call, so a race goes the same way every time. */
START_TEST(racing_runs_do_not_mix) {
    size_t calls = qf_max(count_of(set_up(settings[_i]), "\n"), 1), refusals = 0;
    uint64_t state = 9 + (uint64_t)_i;
    for (size_t race = 0; race < RACES; race++) {
        /* Call 1 comes between opening the lock and taking it. */
        process rivals[] = {run(1, "stop", race < 4 ? 1 : 1 + random_bits(&state) % calls), {0}};
        ck_assert_int_eq(rivals[0].status, PAUSED);
        rivals[1] = run(2, "stop", race % 3 ? 1 + random_bits(&state) % calls : 1);
        resume(&rivals[race % 2]);
        resume(&rivals[1 - race % 2]);
        for (size_t i = 0; i < QF_COUNT(rivals); i++) {
            if (rivals[i].status == 0) continue;
            ck_assert_int_eq(rivals[i].status, 1);
            assert_contains(read_file(rivals[i].messages, NULL), "another run is writing");
            refusals++;
        }
        size_t second_won = assert_whole(1, 2, false, race);
        if (!world.setting.batch) ck_assert_int_eq(rivals[second_won].status, 0);
        ck_assert_ptr_null(strstr(describe(world.root), ".qquant-"));
        run_undisturbed(0);
    }
    ck_assert_uint_gt(refusals, 0);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, seeded_kills_leave_a_whole_output, settings);
    tcase_add_test(tests, recovery_can_be_killed);
    add_each(tests, each_call_fails_in_turn, settings);
    add_each(tests, a_first_output_is_whole_or_absent, fault_kinds);
    add_each_both_ways(tests, the_users_files_outlast_any_fault, fault_kinds);
    tcase_add_test(tests, everything_is_synced_before_it_is_put_in_place);
    add_each(tests, racing_runs_do_not_mix, settings);
}
