/* qquant batch: what it finds, skips, redoes and reports. */
#include "tests/support/batches.h"
#include "tests/support/gguf.h"
#include "tests/support/word_model.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

const char suite_name[] = "batch";

static ino_t inode(const char *name) {
    struct stat status;
    ck_assert_int_eq(stat(scratch_path(name), &status), 0);
    return status.st_ino;
}

static void flip_bit(const char *path, size_t from_end) {
    size_t size;
    char *bytes = read_file(path, &size);
    bytes[size - from_end] ^= 1;
    write_file(path, bytes, size);
}

START_TEST(writes_what_convert_writes) {
    char *source = add_llama("in/org/tiny");
    json_t *jobs = JOBS(0, "-t", "INT8, Int4:64,int8", "-t", "ternary", "--set", "*.down_proj.weight=f16");
    ck_assert_str_eq(job_column(jobs, "type"), "int8 int4:64 ternary ");
    ck_assert_str_eq(list_directory(scratch_path("out/org/tiny")),
                     ".int4:64.origin .int8.origin .ternary.origin int4:64 int8 ternary ");
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        json_t *report = parse_json(
            output_of(RUN("qquant", "convert", source, "-o", scratch_path("single"), "--force", "--json",
                          "-t", text_at(job, "type"), "--set", "*.down_proj.weight=f16")));
        assert_same_directories(text_at(job, "output"), scratch_path("single"));
        ck_assert_str_eq(text_at(job, "status"), "converted");
        ck_assert(number_at(job, "total_bytes") == number_at(report, "total_bytes"));
        ck_assert(number_at(job, "bits_per_weight") == number_at(report, "bits_per_weight"));
        ck_assert(number_at(job, "relative_error") == number_at(report, "relative_error"));
    }
}
END_TEST

START_TEST(finds_models_and_nothing_else) {
    const float *weights = random_weights(MODEL_COLUMNS);
    add_model("in/a b/é", 1);
    add_model("in/run", 1);
    add_model("in/run/checkpoint-500", 1);
    write_text(nested_path("in/run/original/consolidated.00.pth"), "pickle");
    add_checkpoint("in/loose/one.safetensors", 1, weights);
    add_checkpoint("in/loose/two.SafeTensors", 1, weights);
    add_model("in/.run.qquant-new", 1);
    add_model("in/datasets--org--rows/snapshots/aa", 1);
    write_text(nested_path("in/notes/config.json"), "{}");
    add_model("elsewhere/far", 1);
    add_model("neighbour", 1);
    link_to("../elsewhere/far", "in/linked");
    link_to("run", "in/alias");
    link_to("..", "in/run/loop");
    link_to("..", "in/up");
    link_to("self", "in/self");
    output_of(RUN("qquant", "convert", scratch_path("neighbour"), "-o", scratch_path("in/converted")));
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int8"), "model"),
                     "a b/é linked loose/one loose/two run run/checkpoint-500 ");
}
END_TEST

static void add_cache(const char *hub) {
    char *repository = format_text("%s/models--org--name", hub);
    add_checkpoint(format_text("%s/blobs/f00d", repository), 2, random_weights((size_t)2 * MODEL_COLUMNS));
    link_to("../../blobs/f00d", format_text("%s/snapshots/0123456789ab/model.safetensors", repository));
    write_text(nested_path(format_text("%s/refs/main", repository)), "0123456789ab");
}

START_TEST(names_cache_snapshots) {
    add_cache("in/hub");
    add_model("in/hub/models--org--name/snapshots/fedcba987654", 1);
    add_model("in/hub/models--gpt2/snapshots/abc", 1);
    write_text(nested_path("in/hub/models--gpt2/refs/main"), "abc\r\n");
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int8"), "model"), "gpt2 org/name org/name@fedcba98 ");
    ck_assert(scratch_has("out/org/name/int8/manifest.json"));

    char *snapshot = scratch_path("in/hub/models--org--name/snapshots/0123456789ab");
    json_t *jobs =
        jobs_of(RUN("qquant", "batch", snapshot, "-o", scratch_path("out"), "-t", "int8", "--json"), 0);
    ck_assert_str_eq(job_column(jobs, "model"), "org/name ");
    ck_assert_str_eq(job_column(jobs, "status"), "current ");
}
END_TEST

START_TEST(stays_inside_the_output_root) {
    add_model("in/models--..--up/snapshots/abc", 1);
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int8"), "model"), "models--..--up/snapshots/abc ");
    ck_assert(!scratch_has("up"));
}
END_TEST

static const char *const output_roots[] = {"in/out", "in", "in/m"};

START_TEST(never_takes_outputs_for_sources) {
    add_model("in/m", 1);
    if (_i == 0) add_model("in/out/exported", 1);
    if (_i == 2) add_model("in", 1); /* the root is a model too, and "m" is the output root */
    for (size_t round = 0; round < 2; round++) {
        json_t *jobs = JOBS(0, "-t", "int8", "-o", scratch_path(output_roots[_i]));
        ck_assert_str_eq(job_column(jobs, "model"), _i == 2 ? "in " : "m ");
        ck_assert_str_eq(job_column(jobs, "status"), round ? "current " : "converted ");
    }
}
END_TEST

START_TEST(refuses_two_sources_for_one_output) {
    add_cache("in/hub");
    add_model("in/org/name", 1);
    add_model("in/m", 1);
    add_model("in/m/int4", 1);
    json_t *jobs = JOBS(1, "-t", "int8");
    ck_assert_str_eq(job_column(jobs, "model"), "m m/int4 org/name org/name ");
    ck_assert_str_eq(job_column(jobs, "status"), "converted failed failed failed ");
    assert_contains(text_at(job_for(jobs, "m/int4"), "reason"), "named like a type");
    assert_contains(text_at(job_for(jobs, "org/name"), "reason"), scratch_path("in/org/name"));
    assert_contains(text_at(job_for(jobs, "org/name"), "reason"), "models--org--name");
    ck_assert_str_eq(list_directory(scratch_path("out")), "m ");
}
END_TEST

START_TEST(one_bad_model_does_not_stop_the_rest) {
    add_model("in/a", 1);
    const char *reason = add_broken_model("in/b", (size_t)_i);
    add_model("in/c", 1);
    json_t *jobs = JOBS(1, "-t", "int8");
    ck_assert_str_eq(job_column(jobs, "status"), "converted failed converted ");
    assert_contains(text_at(job_for(jobs, "b"), "reason"), reason);
    ck_assert_ptr_null(json_object_get(job_for(jobs, "b"), "total_bytes"));
    ck_assert(!scratch_has("out/b/int8"));
    run_result table = BATCH("-t", "int8", "--quiet");
    assert_contains(table.out, reason);
    assert_contains(table.out, "3 jobs: 2 current, 1 failed\n");
}
END_TEST

START_TEST(checks_every_input_before_any_work) {
    add_model("in/a", 1);
    add_broken_model("in/z", 1);
    char *log = BATCH("-t", "int8").err;
    assert_contains(log, "Git LFS");
    assert_contains(strstr(log, "Git LFS"), "a int8: converted");
}
END_TEST

/* A sparse source, as f32, outgrows any disk that a test may meet at little cost. */
START_TEST(checks_the_free_space_of_the_whole_batch) {
    struct statvfs disk;
    ck_assert_int_eq(statvfs(scratch_path(""), &disk), 0);
    size_t rows = disk.f_bavail * disk.f_frsize / 8 / 4096 / 4 + 1; /* as f64, a quarter of the space */
    char *header = format_text("{\"w\":{\"dtype\":\"BF16\",\"shape\":[%zu,4096],\"data_offsets\":[0,%zu]}}",
                               rows, rows * 4096 * 2);
    for (int i = 0; i < 8; i++) {
        char *path = nested_path(format_text("in/huge%d/model.safetensors", i));
        write_raw_safetensors(path, header, 0);
        ck_assert_int_eq(truncate(path, (off_t)(8 + strlen(header) + rows * 4096 * 2)), 0);
    }
    run_result refused = BATCH("-t", "f64", "--dry-run");
    ck_assert_int_eq(refused.status, 1);
    assert_contains(refused.err, "MB free");
    ck_assert_str_eq(job_column(JOBS(0, "-t", "f64", "--dry-run", "--shard", "1/8"), "status"), "planned ");
}
END_TEST

START_TEST(dry_run_gives_sizes_and_writes_nothing) {
    add_llama("in/m");
    json_t *planned = JOBS(0, "-t", "int4", "--dry-run");
    ck_assert_str_eq(job_column(planned, "status"), "planned ");
    ck_assert(!scratch_has("out"));
    ck_assert(number_at(job_for(planned, "m"), "total_bytes") ==
              number_at(job_for(JOBS(0, "-t", "int4"), "m"), "total_bytes"));
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int4,int8", "--dry-run"), "status"), "current planned ");
    ck_assert_str_eq(list_directory(scratch_path("out/m")), ".int4.origin int4 ");
}
END_TEST

START_TEST(rerun_skips_what_is_current) {
    add_llama("in/m");
    json_t *first = JOBS(0, "-t", "int4,ternary", "--ternary-threshold", "0.6123456789012345678");
    ino_t written = inode("out/m/int4");
    write_text(nested_path("out/m/.int4.qquant-new/weights.codes"), "left by a killed run");
    write_text(scratch_path("out/m/.int4.qquant-lock"), "");
    write_text(scratch_path("in/m/README.md"), "not carried over");
    json_t *second = JOBS(0, "-t", "INT4,ternary,int8", "--ternary-threshold", "0.6123456789012345678");
    ck_assert_str_eq(job_column(second, "status"), "current current converted ");
    ck_assert(inode("out/m/int4") == written);
    ck_assert(number_at(job_for(first, "m"), "relative_error") ==
              number_at(job_for(second, "m"), "relative_error"));
    ck_assert_str_eq(list_directory(scratch_path("out/m")),
                     ".int4.origin .int8.origin .ternary.origin int4 int8 ternary ");
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int8", "--force"), "status"), "converted ");
}
END_TEST

static void assert_redone(const char *option, const char *value) {
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int4", option, value), "status"), "converted ");
    output_of(RUN("qquant", "convert", scratch_path("in/m"), "-o", scratch_path("fresh"), "--force", "-t",
                  "int4", option, value));
    assert_same_directories(scratch_path("out/m/int4"), scratch_path("fresh"));
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int4", option, value), "status"), "current ");
}

static const char *const recipe_changes[][2] = {{"--group-size", "64"},
                                                {"--head", "f16"},
                                                {"--set", "*.up_proj.weight=int8"},
                                                {"--steps", "none"},
                                                {"--tokenizer", "testdata/tokenizers/gpt2-style"}};

START_TEST(another_recipe_needs_force) {
    add_llama("in/m");
    JOBS(0, "-t", "int4", recipe_changes[_i][0], recipe_changes[_i][1]);
    const char *before = copy_directory(scratch_path("out/m/int4"), "before");
    assert_contains(job_column(JOBS(1, "-t", "int4"), "reason"), "add --force");
    assert_same_directories(scratch_path("out/m/int4"), before);
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int4", "--force"), "status"), "converted ");
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int4"), "status"), "current ");
}
END_TEST

static run_result batch_of(const char *root) {
    return RUN("qquant", "batch", scratch_path(root), "-o", scratch_path("out"), "-t", "int4", "--json");
}

START_TEST(another_model_of_the_name_needs_force) {
    add_model("in/m", 1);
    add_model("other/m", 2);
    JOBS(0, "-t", "int4");
    const char *before = copy_directory(scratch_path("out/m/int4"), "before");
    assert_contains(job_column(jobs_of(batch_of("other"), 1), "reason"), "add --force");
    assert_same_directories(scratch_path("out/m/int4"), before);

    /* A root that has moved is known by its contents, and from then on by its place. */
    ck_assert_int_eq(rename(scratch_path("in"), scratch_path("moved")), 0);
    ck_assert_str_eq(job_column(jobs_of(batch_of("moved"), 0), "status"), "current ");
    add_model("moved/m", 3);
    ck_assert_str_eq(job_column(jobs_of(batch_of("moved"), 0), "status"), "converted ");

    output_of(RUN("qquant", "convert", scratch_path("other/m"), "-o", scratch_path("out/m/int4"), "--force"));
    assert_contains(job_column(jobs_of(batch_of("moved"), 1), "reason"), "add --force");
}
END_TEST

static void copy_gguf(const char *path, const char *name) {
    size_t size;
    const char *bytes = read_file(path, &size);
    write_file(nested_path(name), bytes, size);
}

START_TEST(converts_ggufs_and_lists_what_is_no_model) {
    const char *gguf = gguf_path("gpt2-style");
    add_model("in/m", 1);
    copy_gguf(gguf, "in/m.gguf");
    copy_gguf(change_gguf(gguf, "{'general.type': 'mmproj'}"), "in/m/eyes.GGUF");
    copy_gguf(change_gguf(gguf, "{'general.type': 'imatrix'}"), "in/m/stats.gguf");
    copy_gguf(gguf, "in/partial-00002-of-00003.gguf");
    copy_gguf(gguf, "in/partial-00003-of-00003.gguf");
    write_text(nested_path("in/m/lora/adapter_config.json"), "{}");
    write_text(nested_path("in/m/lora/adapter_model.bin"), "PK");
    output_of(RUN("qquant", "convert", gguf, "-o", scratch_path("in/converted")));
    copy_gguf(gguf, "in/converted/export.gguf");
    json_t *jobs = JOBS(1, "-t", "auto");
    ck_assert_str_eq(job_column(jobs, "model"), "m m.gguf m/eyes.GGUF m/lora m/stats.gguf partial.gguf ");
    ck_assert_str_eq(job_column(jobs, "status"), "converted converted failed failed failed failed ");
    assert_contains(text_at(job_for(jobs, "m/eyes.GGUF"), "reason"), "(mmproj), not a language model");
    assert_contains(text_at(job_for(jobs, "m/stats.gguf"), "reason"), "(imatrix), not a language model");
    assert_contains(text_at(job_for(jobs, "partial.gguf"), "reason"), "00001-of-00003.gguf is missing");
    ck_assert_str_eq(text_at(job_for(JOBS(1, "-t", "auto"), "m.gguf"), "status"), "current");
}
END_TEST

START_TEST(a_split_gguf_is_one_model) {
    const json_t *jobs = jobs_of(
        RUN("qquant", "batch", "testdata/gguf/split", "-o", scratch_path("out"), "-t", "int8", "--json"), 0);
    ck_assert_str_eq(job_column(jobs, "model"), "model.gguf ");
}
END_TEST

static const char *const damageable[] = {"in/m/model.safetensors",   "in/m/LICENSE",
                                         "out/m/int4/weights.codes", "out/m/int4/config.json",
                                         "out/m/int4/report.json",   "out/m/int4/manifest.json"};

START_TEST(rerun_notices_one_flipped_bit) {
    add_llama("in/m");
    write_text(scratch_path("in/m/LICENSE"), "Some terms");
    JOBS(0, "-t", "int4");
    flip_bit(scratch_path(damageable[_i]), 4);
    assert_redone("--threads", "1");
}
END_TEST

START_TEST(rerun_notices_files_that_came_or_went) {
    add_llama("in/m");
    JOBS(0, "-t", "int4");
    write_text(scratch_path("in/m/LICENSE"), "Some terms");
    assert_redone("--threads", "1");
    static const char *const lost[] = {"in/m/LICENSE", "out/m/int4/weights.scales"};
    for (size_t i = 0; i < QF_COUNT(lost); i++) {
        ck_assert_int_eq(unlink(scratch_path(lost[i])), 0);
        assert_redone("--threads", "1");
    }
}
END_TEST

START_TEST(spares_other_files_and_other_runs) {
    add_model("in/m", 1);
    write_text(nested_path("out/m/int4/thesis.txt"), "mine");
    int lock = open(scratch_path("out/m/.int8.qquant-lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    ck_assert_int_eq(flock(lock, LOCK_EX), 0);
    json_t *jobs = JOBS(1, "-t", "int4,int8,f16", "--force");
    ck_assert_str_eq(job_column(jobs, "status"), "failed failed converted ");
    assert_contains(text_at(json_array_get(jobs, 1), "reason"), "another run");
    ck_assert_str_eq(list_directory(scratch_path("out/m/int4")), "thesis.txt ");
    close(lock);
}
END_TEST

static char *write_words(const char *name, const char *words) {
    char *text = "";
    for (size_t i = 0; i < 20; i++) text = format_text("%s%s", text, words);
    write_text(scratch_path(name), text);
    return scratch_path(name);
}

#define EVALUATED(status, text, ...) JOBS(status, "--text", text, "--context", "16", __VA_ARGS__)

START_TEST(evaluates_as_eval_does_and_only_once) {
    char *source = add_llama("in/m"), *text = write_words("text", "a b ab é ");
    json_t *jobs = EVALUATED(0, text, "-t", "int8,int4");
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        json_t *alone =
            parse_json(output_of(RUN("qquant", "eval", text_at(job, "output"), "--reference", source,
                                     "--text", text, "--context", "16", "--no-save", "--json")));
        ck_assert(number_at(job, "kl_mean") > 0);
        ck_assert(number_at(job, "kl_mean") == number_at(alone, "kl_mean"));
        ck_assert(number_at(job, "perplexity") == number_at(alone, "perplexity"));
    }
    double kl = number_at(job_for(jobs, "m"), "kl_mean");
    update_json_file(scratch_path("out/m/int8/eval.json"), "{\"kl_mean\": 7}"); /* shows if it is reused */
    ck_assert(number_at(job_for(EVALUATED(0, text, "-t", "int8"), "m"), "kl_mean") == 7);

    write_words("text", "b b a é a ");
    json_t *waiting = job_for(EVALUATED(0, text, "-t", "int8", "--dry-run"), "m");
    ck_assert(!json_object_get(waiting, "kl_mean"));
    assert_contains(text_at(waiting, "reason"), "not yet evaluated");
    json_t *again = job_for(EVALUATED(0, text, "-t", "int8"), "m");
    ck_assert_str_eq(text_at(again, "status"), "current");
    ck_assert(number_at(again, "kl_mean") != 7 && number_at(again, "kl_mean") != kl);
}
END_TEST

/* Its tokenizer gives "a" an id that the model lacks. */
static void add_llama_that_fails_in_mid_text(const char *folder) {
    char *path = format_text("%s/tokenizer.json", add_llama(folder));
    json_t *tokenizer = parse_json(read_file(path, NULL));
    json_object_set_new(json_object_get(json_object_get(tokenizer, "model"), "vocab"), "a",
                        json_integer(WORD_MODEL_VOCAB));
    ck_assert_int_eq(json_dump_file(tokenizer, path, 0), 0);
}

START_TEST(marks_results_over_a_limit) {
    const char *option = _i ? "--max-kl" : "--max-error", *key = _i ? "kl_mean" : "relative_error";
    add_llama("in/m");
    char *text = write_words("text", "a b ab é ");
    json_t *jobs = EVALUATED(0, text, "-t", "int8,int4");
    char *between = format_text(
        "%g", (number_at(json_array_get(jobs, 0), key) + number_at(json_array_get(jobs, 1), key)) / 2);
    jobs = EVALUATED(3, text, "-t", "int8,int4,ternary", option, between);
    ck_assert_str_eq(job_column(jobs, "status"), "current over_limit over_limit ");
    assert_contains(text_at(json_array_get(jobs, 2), "reason"), "is over the limit");
    ck_assert(scratch_has("out/m/ternary/eval.json"));

    /* A failure outranks a limit, and nothing passes unmeasured. */
    add_llama_that_fails_in_mid_text("in/z");
    jobs = EVALUATED(1, text, "-t", "int4", option, between);
    ck_assert_str_eq(job_column(jobs, "status"), "over_limit failed ");
    assert_contains(text_at(json_array_get(jobs, 1), "reason"), "converted, but not evaluated");
}
END_TEST

START_TEST(checks_the_text_first) {
    add_llama("in/m");
    run_result result = BATCH("-t", "int8", "--text", scratch_path("absent.txt"));
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err, "absent.txt");
    ck_assert_int_eq(BATCH("-t", "int8", "--max-kl", "0.1").status, 2);
    ck_assert(!scratch_has("out"));
}
END_TEST

START_TEST(foresees_what_cannot_be_evaluated) {
    char *text = write_words("text", "a b ab é ");
    add_llama("in/a");
    ck_assert_int_eq(unlink(format_text("%s/tokenizer.json", add_llama("in/b"))), 0);
    add_model("in/c", 1);
    json_t *jobs = EVALUATED(1, text, "-t", "int8,int4", "--dry-run");
    ck_assert_str_eq(job_column(jobs, "status"), "planned planned failed failed failed failed ");
    assert_contains(text_at(job_for(jobs, "b"), "reason"), "cannot be evaluated");
    assert_contains(text_at(job_for(jobs, "b"), "reason"), "tokenizer.json");
    ck_assert_ptr_null(json_object_get(job_for(jobs, "b"), "total_bytes"));

    write_text(text, "a b");
    assert_contains(text_at(job_for(EVALUATED(1, text, "-t", "int8"), "a"), "reason"), "cannot be evaluated");
    ck_assert(!scratch_has("out"));
}
END_TEST

START_TEST(table_gives_each_job_a_line) {
    add_llama("in/m");
    char *text = write_words("text", "a b ab é ");
    char *table = output_of(BATCH("-t", "int4", "--text", text, "--context", "16"));
    static const char *const headings[] = {"type",    "size", "bits/weight", "error",
                                           "mean KL", "time", "status",      "model\n"};
    for (size_t i = 0; i < QF_COUNT(headings); i++) assert_contains(table, headings[i]);
    json_t *job = job_for(EVALUATED(0, text, "-t", "int4"), "m");
    assert_contains(table, format_text(" %.2f ", number_at(job, "bits_per_weight")));
    assert_contains(table, format_text(" %.2f%% ", 100 * number_at(job, "relative_error")));
    assert_contains(table, format_text(" %.6f ", number_at(job, "kl_mean")));
    assert_contains(table, "converted    m\n\n1 job: 1 converted\n");
    ck_assert(number_at(job, "seconds") > 0);
}
END_TEST

START_TEST(names_stay_text) {
    add_model("in/\033[2J<b>\n\xff", 1);
    run_result table = BATCH("-t", "int8");
    assert_contains(output_of(table), "converted    \\x1b[2J<b>\\x0a\\xff\n");
    ck_assert_ptr_null(strchr(table.err, '\033'));
    ck_assert_str_eq(job_column(JOBS(0, "-t", "int8"), "model"), "\033[2J<b>\n? ");
}
END_TEST

START_TEST(refuses_wrong_usage) {
    static const char *const wrong[][3] = {{"-t", "int4,int9", "'int9' is not a type"},
                                           {"-t", ",", "at least one type"},
                                           {"--shard", "3/2", "not a shard"},
                                           {"--shard", "0/0", "not a shard"},
                                           {"--shard", "-1/2", "not a shard"},
                                           {"--shard", "1", "not a shard"},
                                           {"--shard", "/4", "not a shard"},
                                           {"--threads", "1", "name the types"}};
    add_model("in/m", 1);
    for (size_t i = 0; i < QF_COUNT(wrong); i++) {
        run_result result = BATCH(wrong[i][0], wrong[i][1]);
        ck_assert_int_eq(result.status, 2);
        assert_contains(result.err, wrong[i][2]);
    }
    ck_assert(!scratch_has("out"));
}
END_TEST

static void assert_refused(const char *reason) {
    run_result result = BATCH("-t", "int8");
    ck_assert_int_eq(result.status, 1);
    assert_contains(result.err, reason);
}

START_TEST(refuses_roots_that_cannot_work) {
    assert_refused("No such file");
    write_text(nested_path("in/README"), "");
    assert_refused("no models under");
    add_model("in/m", 1);
    write_text(scratch_path("out"), "a file");
    assert_refused("is not a directory");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, writes_what_convert_writes);
    tcase_add_test(tests, finds_models_and_nothing_else);
    tcase_add_test(tests, names_cache_snapshots);
    tcase_add_test(tests, stays_inside_the_output_root);
    add_each(tests, never_takes_outputs_for_sources, output_roots);
    tcase_add_test(tests, refuses_two_sources_for_one_output);
    tcase_add_loop_test(tests, one_bad_model_does_not_stop_the_rest, 0, BREAKAGES);
    tcase_add_test(tests, checks_every_input_before_any_work);
    tcase_add_test(tests, checks_the_free_space_of_the_whole_batch);
    tcase_add_test(tests, dry_run_gives_sizes_and_writes_nothing);
    tcase_add_test(tests, rerun_skips_what_is_current);
    add_each(tests, another_recipe_needs_force, recipe_changes);
    tcase_add_test(tests, another_model_of_the_name_needs_force);
    tcase_add_test(tests, converts_ggufs_and_lists_what_is_no_model);
    tcase_add_test(tests, a_split_gguf_is_one_model);
    add_each(tests, rerun_notices_one_flipped_bit, damageable);
    tcase_add_test(tests, rerun_notices_files_that_came_or_went);
    tcase_add_test(tests, spares_other_files_and_other_runs);
    tcase_add_test(tests, evaluates_as_eval_does_and_only_once);
    add_both_ways(tests, marks_results_over_a_limit);
    tcase_add_test(tests, checks_the_text_first);
    tcase_add_test(tests, foresees_what_cannot_be_evaluated);
    tcase_add_test(tests, table_gives_each_job_a_line);
    tcase_add_test(tests, names_stay_text);
    tcase_add_test(tests, refuses_wrong_usage);
    tcase_add_test(tests, refuses_roots_that_cannot_work);
}
