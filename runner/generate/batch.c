#include "runner/generate/batch.h"

#include "runner/system/resources.h"

#include <stdlib.h>
#include <string.h>

enum {
    STEP_TOKENS = 512, /* of prompts, so that answers go on while a long one is read */
    LEAST_SHARED = 16, /* tokens that are worth waiting for, or saving a state for */
};

/* Its sequence outlasts a request, so that later ones can start from it. */
typedef struct {
    qr_sequence *sequence;
    qr_request *request; /* NULL when idle */
    qr_generation *generation;
    bool has_started, lacks_memory;
    size_t save_at; /* a length at which others will want to start; 0 for none */
} slot;

struct qr_batch {
    qr_engine *engine;
    const qr_tokenizer *tokenizer;
    qr_batch_options options;
    bool shares;
    float *logits;
    qr_request *first, *last; /* the queue */
    size_t count;
    slot slots[QR_MAX_SEQUENCES]; /* in the order in which they took their requests */
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares s
#define EACH_SLOT(s, b) for (slot *s = (b)->slots; s < (b)->slots + (b)->options.parallel; s++)

static size_t default_cache_bytes(const qr_engine *engine) {
    const qf_store *store = qr_model_store(qr_engine_model(engine));
    size_t left = qr_available_memory("");
    for (size_t i = 0; i < store->entry_count; i++) left -= qf_min(left, store->entries[i].bytes);
    return left / 2;
}

qr_batch *qr_batch_new(qr_engine *engine, const qr_tokenizer *tokenizer, qr_batch_options options,
                       qf_error *err) {
    const qf_config *config = qr_model_config(qr_engine_model(engine));
    if (options.parallel > QR_MAX_SEQUENCES) {
        qf_set_error(err, "%zu texts at once are more than the limit of %d", options.parallel,
                     QR_MAX_SEQUENCES);
        return NULL;
    }
    if (!options.parallel) options.parallel = QR_DEFAULT_PARALLEL;
    if (!options.cache_bytes) options.cache_bytes = default_cache_bytes(engine);
    qr_batch *b = qf_alloc(1, sizeof *b, err);
    if (!b) return NULL;
    *b = (qr_batch){engine, tokenizer, options, .shares = !config->prefix_lm};
    b->logits = qf_alloc(options.parallel * (1 + QR_MOST_GUESSES), config->vocab * sizeof(float), err);
    bool ok = b->logits != NULL;
    EACH_SLOT (s, b) {
        s->sequence = ok ? qr_engine_new_sequence(engine, err) : NULL;
        ok = s->sequence != NULL;
    }
    if (ok) return b;
    qr_batch_free(b);
    return NULL;
}

static void hand_back(qr_batch *b, qr_request *request) {
    if (!request->has_ended) request->outcome.reason = QR_STOP_CANCELLED;
    request->has_ended = true;
    b->count--;
    if (b->options.ended) b->options.ended(request);
}

static void vacate(qr_batch *b, slot *s) {
    qr_request *request = s->request;
    qr_generation_free(s->generation);
    *s = (slot){.sequence = s->sequence};
    if (request) hand_back(b, request);
}

static qr_request *dequeue(qr_batch *b) {
    qr_request *request = b->first;
    b->first = request->next;
    return request;
}

void qr_batch_free(qr_batch *batch) {
    if (!batch) return;
    EACH_SLOT (s, batch) {
        vacate(batch, s);
        qr_sequence_free(s->sequence);
    }
    while (batch->first) hand_back(batch, dequeue(batch));
    free(batch->logits);
    free(batch);
}

void qr_batch_add(qr_batch *batch, qr_request *request) {
    request->next = NULL;
    *(batch->first ? &batch->last->next : &batch->first) = request;
    batch->last = request;
    batch->count++;
}

size_t qr_batch_count(const qr_batch *batch) {
    return batch->count;
}

bool qr_batch_has_room(const qr_batch *batch) {
    return batch->count < batch->options.parallel;
}

/* The idle slot that was taken longest ago takes the next request, and moves to the end. */
static bool admit(qr_batch *b) {
    slot *idle = b->slots, *last = &b->slots[b->options.parallel - 1];
    while (idle <= last && idle->request) idle++;
    if (idle > last || !b->first) return false;
    qr_sequence *sequence = idle->sequence;
    memmove(idle, idle + 1, (size_t)(last - idle) * sizeof *idle);
    *last = (slot){sequence, .request = dequeue(b)};
    last->generation = qr_generation_new(last->request, b->engine, sequence, b->tokenizer);
    if (last->request->has_ended) vacate(b, last);
    return true;
}

/* What is given up is computed again later, to the same bits. */
static void fit_in_memory(qr_batch *b) {
    size_t bytes = 0, running = 0;
    EACH_SLOT (s, b) {
        if (!s->request) continue;
        bytes += qr_sequence_bytes(s->sequence, s->request->tokens.count);
        s->lacks_memory = running++ && bytes > b->options.cache_bytes;
        if (s->lacks_memory) qr_sequence_rewind(s->sequence, 0);
        s->has_started &= !s->lacks_memory;
    }
    EACH_SLOT (s, b) {
        if (s->request) continue;
        bytes += qr_sequence_bytes(s->sequence, qr_sequence_length(s->sequence));
        if (bytes > b->options.cache_bytes) qr_sequence_rewind(s->sequence, 0);
    }
}

/* How many tokens of a request, short of its last, a text starts with. */
static size_t shared_with(const qr_request *request, const int32_t *ids, size_t count) {
    return qr_common_prefix(request->tokens.ids, ids, qf_min(request->tokens.count - 1, count));
}

static size_t held_by(const qr_request *request, const qr_sequence *sequence) {
    return shared_with(request, qr_sequence_tokens(sequence), qr_sequence_length(sequence));
}

/* Those that another slot has or will have. */
static size_t in_common(const qr_request *request, const slot *other) {
    if (!other->request) return held_by(request, other->sequence);
    return shared_with(request, other->request->tokens.ids, other->request->tokens.count);
}

/* A sequence that can't go back must stop where others part from it, and be saved there. */
static size_t next_parting(qr_batch *b, const slot *s, size_t held) {
    size_t nearest = 0;
    if (qr_sequence_rewinds_freely(s->sequence) || s->request->outcome.new_tokens) return 0;
    EACH_SLOT (other, b) {
        size_t common = other == s ? 0 : in_common(s->request, other);
        if (common >= held + LEAST_SHARED && (!nearest || common < nearest)) nearest = common;
    }
    return nearest;
}

/* Starts from the sequence that has most of the prompt, unless another is on its way to much more. */
static void try_to_start(qr_batch *b, slot *s) {
    const qr_tokens *tokens = &s->request->tokens;
    const qr_sequence *best = s->sequence;
    size_t reusable = 0, coming = 0;
    EACH_SLOT (other, b) {
        size_t own = qr_sequence_reusable(other->sequence, tokens->ids, tokens->count - 1),
               common = b->shares && other->has_started ? in_common(s->request, other) : 0;
        if (own > reusable) best = other->sequence;
        reusable = qf_max(reusable, own);
        if (common > qr_sequence_length(other->sequence)) coming = qf_max(coming, common);
    }
    if (coming >= reusable + LEAST_SHARED) return;
    /* Its old text is about to go, so where the two part is noted now. */
    size_t before = held_by(s->request, s->sequence);
    qr_generation_start(s->generation, best);
    s->has_started = true;
    s->save_at = before >= reusable + LEAST_SHARED && !qr_sequence_rewinds_freely(s->sequence) ? before : 0;
}

static qr_feed next_feed(qr_batch *b, slot *s, size_t most) {
    size_t held = qr_sequence_length(s->sequence), parting = next_parting(b, s, held);
    if (parting && (s->save_at <= held || parting < s->save_at)) s->save_at = parting;
    return qr_generation_next_feed(s->generation, s->save_at > held ? qf_min(most, s->save_at - held) : most);
}

static void advance(qr_batch *b, slot *s, const qr_feed *feed) {
    if (qr_sequence_length(s->sequence) == s->save_at) qr_sequence_save(s->sequence, QR_SAVED_PREFIX);
    qr_generation_advance(s->generation, feed);
    if (s->request && s->request->has_ended) vacate(b, s);
}

void qr_batch_step(qr_batch *batch) {
    while (admit(batch)) continue;
    fit_in_memory(batch);
    qr_feed feeds[QR_MAX_SEQUENCES];
    slot *fed[QR_MAX_SEQUENCES];
    size_t count = 0, room = STEP_TOKENS;
    EACH_SLOT (s, batch) {
        if (!s->request || s->lacks_memory) continue;
        if (!s->has_started) try_to_start(batch, s);
        if (!s->has_started || (!room && !s->request->outcome.new_tokens)) continue;
        fed[count] = s;
        feeds[count] = next_feed(batch, s, qf_max(room, 1));
        room -= qf_min(room, feeds[count++].count);
    }
    qr_engine_feed(batch->engine, feeds, count, batch->logits);
    for (size_t i = 0; i < count; i++) advance(batch, fed[i], &feeds[i]);
}
