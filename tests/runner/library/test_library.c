/* libqrun's functions. tests/check_install.sh uses the installed library, on two threads. */
#include "runner/library/qrun.h"
#include "tests/support/chats.h"
#include "tests/support/recordings.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

const char suite_name[] = "library";

static qrun_model *model;
static qrun_session *session;
static char written[4096];

static void open_model(const char *path) {
    ck_assert_msg(model = qrun_model_open(path), "%s", qrun_error());
    ck_assert_msg(session = qrun_session_new(model, 0, 1), "%s", qrun_error());
}

static void close_model(void) {
    qrun_session_free(session);
    qrun_model_close(model);
}

static bool keep(void *goes_on, const char *text, size_t size) {
    strncat(written, text, size);
    return goes_on;
}

START_TEST(it_writes_what_the_command_does) {
    open_model(chat_model());
    ck_assert(qrun_set(session, "max_new_tokens", 12) && qrun_set(session, "top_k", 3) &&
              qrun_set(session, "seed", 8));
    ck_assert(_i ? qrun_chat(session, &(qrun_message){"user", "Hi"}, 1, keep, written)
                 : qrun_generate(session, "Hi", keep, written));
    ck_assert_str_eq(format_text("%s\n", written),
                     output_of(RUN("qrun", "generate", SOURCE, "-p", "Hi", "-n12", "--top-k=3", "--seed=8",
                                   _i ? "--chat" : NULL)));
    ck_assert_str_eq(qrun_stop_reason(session), "max_new_tokens");
    ck_assert(qrun_generate(session, "Hi", keep, NULL));
    ck_assert_str_eq(qrun_stop_reason(session), "cancelled");
    int32_t ids[2] = {-1, -1};
    const json_t *expected = parse_json(output_of(RUN("qrun", "tokenize", SOURCE, "-p", "Hi")));
    ck_assert_int_eq(qrun_tokenize(model, "Hi", ids, 1), (ptrdiff_t)json_array_size(expected));
    ck_assert(ids[0] == json_integer_value(json_array_get(expected, 0)) && ids[1] == -1);
    close_model();
}
END_TEST

typedef struct {
    char text[1024], reason[32], error[256];
} batched;

static bool keep_batched(void *user, const char *text, size_t size) {
    strncat(((batched *)user)->text, text, size);
    return true;
}

static void end_batched(void *user, const char *reason, const char *error) {
    batched *b = user;
    snprintf(b->reason, sizeof b->reason, "%s", reason);
    snprintf(b->error, sizeof b->error, "%s", error ? error : "");
}

START_TEST(a_batch_writes_what_a_session_does) {
    static batched texts[4];
    const qrun_message message = {"user", "Hi"};
    open_model(chat_model());
    ck_assert(qrun_set(session, "max_new_tokens", 12) && qrun_set(session, "top_k", 3));
    ck_assert(!qrun_batch_new(session, 65) && strstr(qrun_error(), "limit of 64"));
    qrun_batch *batch = qrun_batch_new(session, 2);
    ck_assert(qrun_batch_generate(batch, "Hi", keep_batched, end_batched, &texts[0]) &&
              qrun_batch_chat(batch, &message, 1, keep_batched, end_batched, &texts[1]) &&
              qrun_batch_generate(batch, memset(test_alloc(5001, 1), '\1', 5000), keep_batched, end_batched,
                                  &texts[2]));
    ck_assert(!qrun_batch_chat(batch, &message, 0, keep_batched, end_batched, &texts[3]));
    while (qrun_batch_step(batch)) continue;
    ck_assert(qrun_batch_generate(batch, "Hi", keep_batched, end_batched, &texts[3]));
    qrun_batch_free(batch);
    ck_assert(qrun_set(session, "seed", 0) && qrun_generate(session, "Hi", keep, written) &&
              qrun_chat(session, &message, 1, keep, written));
    ck_assert_str_eq(format_text("%s%s", texts[0].text, texts[1].text), written);
    ck_assert_str_eq(
        format_text("%s%s %s %s", texts[0].reason, texts[0].error, texts[2].reason, texts[3].reason),
        "max_new_tokens none cancelled");
    assert_contains(texts[2].error, "the context holds only");
    close_model();
}
END_TEST

/* Longer, the same, shorter, and after a detour. */
START_TEST(predictions_do_not_depend_on_what_was_held) {
    recording r = load_recording(_i ? "testdata/models/qwen3.5" : "testdata/models/llama");
    open_model(r.directory);
    ck_assert_uint_eq(qrun_model_vocabulary(model), r.vocab);
    float *logits = test_alloc(r.vocab, sizeof *logits);
    static const size_t counts[] = {5, 18, 22, 21, 9, 30, 30, 9, 20};
    for (size_t i = 0; i < QF_COUNT(counts); i++) {
        if (counts[i] == 20) ck_assert(qrun_predict(session, r.ids + 1, 25, logits));
        ck_assert(qrun_predict(session, r.ids, counts[i], logits));
        assert_logits_near(logits, r.logits + (counts[i] - 1) * r.vocab, 1, r.vocab, INT8_TOLERANCE,
                           r.directory);
    }
    close_model();
}
END_TEST

START_TEST(failures_say_why) {
    ck_assert_ptr_null(qrun_model_open("no such model"));
    assert_contains(qrun_error(), "no such model");
    open_model("testdata/models/llama");
    ck_assert_ptr_null(qrun_session_new(model, qrun_model_context(model) + 1, 1));
    assert_contains(qrun_error(), "context");
    ck_assert(!qrun_generate(session, "Hi", keep, NULL));
    assert_contains(qrun_error(), "tokenizer");
    ck_assert_str_eq(qrun_stop_reason(session), "none");
    ck_assert(!qrun_predict(session, &(int32_t){400}, 1, (float[400]){0}));
    assert_contains(qrun_error(), "400");
    ck_assert(!qrun_set(session, "top_p", 2) && !qrun_set(session, "top_k", 0.5) &&
              !qrun_set(session, "seed", NAN) && !qrun_set(session, "beams", 2));
    assert_contains(qrun_error(), "beams");
    close_model();
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_batch_writes_what_a_session_does);
    add_both_ways(tests, it_writes_what_the_command_does);
    add_both_ways(tests, predictions_do_not_depend_on_what_was_held);
    tcase_add_test(tests, failures_say_why);
}
