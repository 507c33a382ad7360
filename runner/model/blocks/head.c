/* In two stages, the sketch scores the whole vocabulary and the head only the tiles that came out best. */
#include "runner/model/blocks/head.h"

#include "pack/sketch.h"
#include "runner/kernels/logits.h"
#include "runner/model/project.h"

/* Calibration deals with outlier channels by a transform. A head without one needs finer input. */
static bool needs_refining(const qr_engine *e, const qf_module *head) {
    const qf_tensor *t = &head->tensor;
    return e->has_outlier_channels && !e->options.exact_activations && qf_is_quantized(t->encoding) &&
           t->encoding != &qf_int8 && !qf_is_transformed(t) && !head->is_bit_linear;
}

/* An int8 head reads 16-bit activations: bytes would raise the fast path's KL by two fifths on SmolLM2. */
static qr_projection through(const qf_modules *shared, const qf_module *matrix, const float *hidden,
                             size_t tokens, float *logits) {
    return (qr_projection){hidden,
                           tokens,
                           &shared->role[QF_ROLE_FINAL_NORM],
                           {matrix},
                           QR_STORE,
                           .output = logits,
                           .precision = matrix->tensor.encoding == &qf_int8 ? QR_WORDS : QR_BYTES};
}

QF_VECTORIZED(void, rank_tiles, (int32_t *restrict keys, const float *restrict logits, size_t vocab),
              (keys, logits, vocab)) {
    size_t last = (vocab - 1) / QF_TILE_ROWS;
    for (size_t tile = 0; tile < last; tile++)
        keys[tile] = qr_order_key(qr_largest(logits + tile * QF_TILE_ROWS, QF_TILE_ROWS));
    keys[last] = qr_order_key(qr_largest(logits + last * QF_TILE_ROWS, qf_tile_rows(vocab, last)));
}

/* The highest key that QR_SHORTLIST_TILES tiles reach. */
QF_VECTORIZED(int32_t, find_cut, (const int32_t *keys, size_t count), (keys, count)) {
    int64_t cut = INT32_MIN;
    for (int64_t step = INT64_C(1) << 31; step; step /= 2) {
        int32_t tried = (int32_t)(cut + step);
        uint32_t reached = 0;
        for (size_t i = 0; i < count; i++) reached += keys[i] >= tried;
        if (reached >= QR_SHORTLIST_TILES) cut = tried;
    }
    return (int32_t)cut;
}

static double mean_of_tiles(const qr_projection *p, size_t vocab) {
    double sum = 0;
    size_t count = 0;
    for (const uint32_t *tile = p->tiles; tile < p->tiles + p->tile_count; tile++)
        for (size_t i = 0; i < qf_tile_rows(vocab, *tile); i++, count++)
            sum += p->output[(size_t)*tile * QF_TILE_ROWS + i];
    return sum / (double)count;
}

QF_VECTORIZED(void, shift_tiles_below,
              (float *restrict logits, const int32_t *restrict keys, size_t vocab, int32_t cut, float shift),
              (logits, keys, vocab, cut, shift)) {
    size_t last = (vocab - 1) / QF_TILE_ROWS;
    for (size_t tile = 0; tile < last; tile++) {
        float own = keys[tile] < cut ? shift : 0;
        for (size_t i = 0; i < QF_TILE_ROWS; i++) logits[tile * QF_TILE_ROWS + i] += own;
    }
    for (size_t id = last * QF_TILE_ROWS; keys[last] < cut && id < vocab; id++) logits[id] += shift;
}

/* The sketch's scores are all off by one amount, which the shortlist shows. The others keep theirs,
 * corrected by it, so that sampling still has a tail to draw from. */
static void rescore(qr_engine *e, const qf_modules *shared, const float *hidden, float *logits) {
    size_t vocab = e->config->vocab, tiles = qf_ceil_div(vocab, QF_TILE_ROWS);
    rank_tiles(e->tile_keys, logits, vocab);
    int32_t cut = find_cut(e->tile_keys, tiles);
    qr_projection exact = through(shared, &shared->role[QF_ROLE_HEAD], hidden, 1, logits);
    if (needs_refining(e, exact.matrices[0])) exact.finish = QR_REFINE;
    exact.tiles = e->shortlist;
    for (uint32_t tile = 0; tile < tiles; tile++)
        if (e->tile_keys[tile] >= cut) e->shortlist[exact.tile_count++] = tile;
    double sketched = mean_of_tiles(&exact, vocab);
    qr_project(e, &exact);
    shift_tiles_below(logits, e->tile_keys, vocab, cut, (float)(mean_of_tiles(&exact, vocab) - sketched));
}

void qr_apply_head(qr_engine *engine, const qf_modules *shared, const float *hidden, size_t tokens,
                   float *logits) {
    const qf_module *head = &shared->role[QF_ROLE_HEAD],
                    sketch = {head->weight, .tensor = qf_sketch(&head->tensor)};
    bool in_stages = engine->options.two_stage_head;
    qr_projection all = through(shared, in_stages ? &sketch : head, hidden, tokens, logits);
    if (!in_stages && needs_refining(engine, head)) all.finish = QR_REFINE;
    qr_project(engine, &all);
    for (size_t token = 0; in_stages && token < tokens; token++)
        rescore(engine, shared, hidden + token * engine->config->hidden,
                logits + token * engine->config->vocab);
}
