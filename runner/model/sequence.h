/* The tokens of one text, and what each visit of a layer remembers of them: pages of keys and values, or a
 * DeltaNet's state. Pages and states are counted, and copied before they are written if another holds them
 * too. So sequences share a prefix, and saving one costs no memory until it goes on. Sequences that share are
 * for one thread at a time. */
#ifndef RUNNER_MODEL_SEQUENCE_H
#define RUNNER_MODEL_SEQUENCE_H

#include "formats/model/config.h"
#include "runner/kernels/kv_cache.h"

typedef struct qr_sequence qr_sequence;

/* The config must outlive it. */
qr_sequence *qr_sequence_new(const qf_config *config, qr_kv_type kv, size_t context, qf_error *err);
void qr_sequence_free(qr_sequence *sequence);

size_t qr_sequence_length(const qr_sequence *sequence);

/* Those past the length stay until others are appended. */
const int32_t *qr_sequence_tokens(const qr_sequence *sequence);

/* How many of its first tokens all see each other: in a prefix model, those of the first feed. */
size_t qr_sequence_prompt(const qr_sequence *sequence);

/* Whether it can go back to any length. A state can't, nor can a sliding layer, which lets old pages go. */
bool qr_sequence_rewinds_freely(const qr_sequence *sequence);

/* Remembers the present length as one to go back to, in place of the last of that kind. */
typedef enum { QR_SAVED_START, QR_SAVED_PREFIX, QR_SAVED_GUESSES, QR_SAVED_KINDS } qr_saved;
void qr_sequence_save(qr_sequence *sequence, qr_saved kind);

/* Keeps as many of the first `length` tokens as it can, and returns their number. */
size_t qr_sequence_rewind(qr_sequence *sequence, size_t length);

/* How many tokens two texts start with in common. */
size_t qr_common_prefix(const int32_t *a, const int32_t *b, size_t most);

/* How many of these tokens, from the first, need not be computed by one who starts from this sequence. */
size_t qr_sequence_reusable(const qr_sequence *sequence, const int32_t *tokens, size_t count);

/* Makes the sequence hold just those, sharing the memory of `from`, which may be itself. Returns their
 * number. */
size_t qr_sequence_reuse(qr_sequence *sequence, const qr_sequence *from, const int32_t *tokens, size_t count);

/* The memory of a sequence of this length that shares nothing. */
size_t qr_sequence_bytes(const qr_sequence *sequence, size_t length);

/* For the engine: appends tokens that fit, with pages and states that are the sequence's own to write. */
bool qr_sequence_extend(qr_sequence *sequence, const int32_t *tokens, size_t count, qf_error *err);

/* A visit's table of pages, each with all its heads. A DeltaNet's has one entry: the state. */
uint8_t *const *qr_sequence_pages(const qr_sequence *sequence, size_t visit);

static inline size_t qr_page_bytes(const qf_config *config, qr_kv_type kv) {
    return config->kv_heads * qr_kv_page_bytes(kv, config->head_dim);
}

/* Each head's matrix, then the channels of the last taps - 1 tokens. */
static inline size_t qr_state_bytes(const qf_delta *d) {
    return qf_round_up(d->value_heads * d->key_dim * d->value_dim + (d->taps - 1) * qf_delta_channels(d),
                       16) *
           sizeof(float);
}

/* The first position that the token at `position` sees. */
static inline size_t qr_first_visible(const qf_layer_traits *traits, size_t position) {
    return traits->window && position >= traits->window ? position + 1 - traits->window : 0;
}

#endif
