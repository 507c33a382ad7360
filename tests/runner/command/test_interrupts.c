/* Stopping a prefill, and going on afterwards. */
#include "tests/support/chats.h"
#include "tests/support/recordings.h"

#include <signal.h>

const char suite_name[] = "interrupts";

static size_t layers_left = SIZE_MAX;

static bool count_layer(void) {
    return layers_left == 0 || layers_left-- == 0;
}

static const char *const models[] = {"llama", "qwen3.5", "hrm-text"};

/* The rewind makes a DeltaNet run its tokens again, so that is interrupted too. */
START_TEST(a_feed_stopped_at_any_layer_leaves_no_trace) {
    recording r = load_recording(format_text("testdata/models/%s", models[_i]));
    qf_error err;
    qr_model *model = qr_model_open(r.directory, &err);
    assert_ok(model, err);
    qr_options options = exact_options(NULL);
    options.is_interrupted = count_layer;
    qr_session *session = qr_session_new(model, &options, &err);
    assert_ok(session, err);
    size_t kept = r.prompt ? r.prompt : 15, rest = r.tokens - kept;
    float *logits = test_alloc(rest * r.vocab, sizeof *logits);
    assert_ok(qr_session_feed(session, r.ids, kept, NULL, 0, &err), err);
    size_t layers = 0;
    for (;; layers++) {
        layers_left = layers;
        if (qr_session_feed(session, r.ids, rest, NULL, 0, &err)) break;
        ck_assert_uint_eq(qr_session_length(session), kept);
        layers_left = SIZE_MAX;
        assert_ok(qr_session_feed(session, r.ids + kept, rest, logits, rest, &err), err);
        assert_logits_near(logits, r.logits + kept * r.vocab, rest, r.vocab, EXACT_TOLERANCE, models[_i]);
        qr_session_rewind(session, kept);
    }
    ck_assert_uint_ge(layers, qr_model_config(model)->layers);
    qr_session_free(session);
    qr_model_close(model);
}
END_TEST

/* On these kernels, a prefill this long would not end before the test's time does. The second prompt is as
 * long as the first, so the first message was dropped. */
START_TEST(ctrl_c_stops_a_chats_prefill) {
    chat_model();
    update_json_file(scratch_path("source/config.json"), "{\"max_position_embeddings\": 4000000}");
    const char *system = letter_text(120000, 1);
    size_t tokens = json_array_size(
        parse_json(output_of(RUN("qrun", "tokenize", SOURCE, "--chat", "--system", system, "-pHi"))));
    live_program *chat = start_on_terminal((const char *const[]){"qrun", "chat", SOURCE, "--system", system,
                                                                 "--json-stats", "--isa=scalar", NULL});
    for (int turn = 0; turn < 2; turn++) {
        await_text(chat, "\n> ");
        type_text(chat, "Hi\n");
        await_text(chat, "\n");
        ck_assert_int_eq(kill(chat->id, SIGINT), 0);
        await_text(chat, "the message was not kept");
        await_text(chat, format_text("{\"prompt_tokens\": %zu, \"new_tokens\": 0,", tokens));
        await_text(chat, "cancelled");
    }
    await_text(chat, "\n> ");
    type_text(chat, "\004");
    ck_assert_int_eq(await_exit(chat), 0);
}
END_TEST

void add_tests(TCase *tests) {
    add_each(tests, a_feed_stopped_at_any_layer_leaves_no_trace, models);
    tcase_add_test(tests, ctrl_c_stops_a_chats_prefill);
}
