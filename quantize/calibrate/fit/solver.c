/* Groups are settled from the last place to the first. Each candidate for a group's scale is judged by
 * rounding the whole group with it, feedback included, so the search also finds the scale that happens to fit
 * well. */
#include "quantize/calibrate/fit/solver.h"

#include "pack/scales.h"
#include "pack/sparse.h"
#include "quantize/calibrate/observe/blas.h"

#include <math.h>
#include <string.h>

#define EACH_ROW(r) for (size_t r = 0; (r) < QQ_SOLVED_ROWS; (r)++)

enum { TILES = QQ_SOLVED_ROWS / QF_TILE_ROWS, CHUNK = QF_MAX_GROUP, COARSE_TRIALS = 8, FINE_TRIALS = 4 };

/* The ratio of neighbouring byte scales. */
#define FINE_RATIO 1.024F

/* How far a byte scale may exceed the largest that plain rounding would need. */
#define BYTE_HEADROOM 1.5F
#define HALF_HEADROOM 16.0F

/* The values that a group's codes stand for: code * scale + offset. */
typedef struct {
    qq_lanes scale, offset;
} grid;

typedef struct {
    const qq_band_problem *p;
    const qf_tensor *t;
    size_t low, high; /* the group's places */
    float ranges[TILES];
    qq_lanes *pull;          /* [place]: T[place] . errors, over the groups already settled */
    qq_lanes *aims;          /* [place]: the weight that would have cost nothing */
    qq_lanes *kept;          /* [place]: 0 where the code must be 0, and 1 elsewhere */
    qq_lanes *codes;         /* [place] */
    float *scales, *offsets; /* [row][group] */
    int8_t *row_codes;
} solver;

size_t qq_solver_bytes(size_t cols) {
    return (4 * cols + 2 * qf_ceil_div(cols, QF_MIN_GROUP)) * sizeof(qq_lanes) + qf_round_up(cols, 64);
}

static solver lay_out(const qq_band_problem *p) {
    size_t n = p->metric->cols, groups = qf_row_groups(&p->buffer->tensor);
    qq_lanes *next = p->scratch;
    return (solver){.p = p,
                    .t = &p->buffer->tensor,
                    .pull = next,
                    .aims = next + n,
                    .kept = next + 2 * n,
                    .codes = next + 3 * n,
                    .scales = next[4 * n],
                    .offsets = next[4 * n + groups],
                    .row_codes = (int8_t *)next[4 * n + 2 * groups]};
}

static bool has_feedback(const solver *s) {
    return s->p->feeds_back && s->p->metric->triangle;
}

/* Adds to sums[place - first] what the errors of the places from `end` to `last` - 1 pass on. */
static void pass_errors(const solver *s, qq_lanes *sums, size_t first, size_t end, size_t last) {
    size_t n = s->t->cols;
    if (!has_feedback(s) || end == last) return;
    qq_blas.sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)(end - first), QQ_SOLVED_ROWS,
                  (int)(last - end), 1, s->p->metric->triangle + first * n + end, (int)n, s->p->errors[end],
                  QQ_SOLVED_ROWS, 1, sums[0], QQ_SOLVED_ROWS);
}

/* Sets the aim of a place from the errors of the chunk's later places, and returns the cost of missing by 1.
 */
QF_INLINE float take_aim(const solver *s, size_t place, size_t end, const float *pull, float *restrict aim) {
    const qq_band_problem *p = s->p;
    if (!has_feedback(s)) {
        EACH_ROW (r) aim[r] = p->wanted[place][r];
        return p->metric->diagonal[place];
    }
    const float *factors = p->metric->triangle + place * s->t->cols, inverse = 1 / factors[place];
    qq_lanes sum;
    EACH_ROW (r) sum[r] = pull[r];
    for (size_t later = place + 1; later < end; later++)
        EACH_ROW (r) sum[r] += factors[later] * p->errors[later][r];
    EACH_ROW (r) aim[r] = p->wanted[place][r] + sum[r] * inverse;
    return factors[place] * factors[place];
}

/* Rounds the places from `first` to `end` - 1; with no grid, takes each aim as it is. */
QF_VECTORIZED(void, round_chunk,
              (const solver *s, const grid *g, size_t first, size_t end, qq_lanes *pull,
               float *restrict costs),
              (s, g, first, end, pull, costs)) {
    qq_lanes inverse = {0}, aim, value;
    if (g)
        EACH_ROW (r) inverse[r] = g->scale[r] != 0 ? 1 / g->scale[r] : 0;
    for (size_t place = end; place-- > first;) {
        float weight = take_aim(s, place, end, pull[place - first], aim);
        memcpy(value, aim, sizeof value);
        if (g) {
            float *restrict code = s->codes[place];
            EACH_ROW (r) code[r] = (aim[r] - g->offset[r]) * inverse[r] * s->kept[place][r];
            s->t->encoding->round(&(qf_aims){code, QQ_SOLVED_ROWS, 1, QF_NEAREST_THRESHOLD});
            EACH_ROW (r) value[r] = code[r] * g->scale[r] + g->offset[r];
        }
        EACH_ROW (r) costs[r] += weight * (aim[r] - value[r]) * (aim[r] - value[r]);
        EACH_ROW (r) value[r] = s->p->wanted[place][r] - value[r];
        memcpy(s->p->errors[place], value, sizeof value);
        memcpy(s->aims[place], aim, sizeof aim);
    }
}

static void round_group(const solver *s, const grid *g, float *costs) {
    memset(costs, 0, sizeof(qq_lanes));
    for (size_t end = s->high, first; end > s->low; end = first) {
        first = end - qf_min(CHUNK, end - s->low);
        qq_lanes pull[CHUNK];
        memcpy(pull, s->pull[first], (end - first) * sizeof *pull);
        pass_errors(s, pull, first, end, s->high);
        round_chunk(s, g, first, end, pull, costs);
    }
}

/* Where the search starts for values[place] of the group: at what plain rounding would choose, but that an
 * extreme always takes the lowest code. `offset` is the middle of their span. */
QF_VECTORIZED(grid, plain_grid, (const solver *s, const qq_lanes *values), (s, values)) {
    const qf_encoding *e = s->t->encoding;
    qq_lanes least, most, magnitudes = {0};
    EACH_ROW (r) least[r] = most[r] = values[s->low][r];
    for (size_t place = s->low; place < s->high; place++)
        EACH_ROW (r) {
            float value = values[place][r];
            least[r] = value < least[r] ? value : least[r];
            most[r] = value > most[r] ? value : most[r];
            magnitudes[r] += fabsf(value);
        }
    grid g = {{0}, {0}};
    EACH_ROW (r) {
        if (s->t->has_offsets) g.offset[r] = least[r] / 2 + most[r] / 2;
        g.scale[r] = e->scale_rule == QF_ABSMEAN ? magnitudes[r] / (float)(s->high - s->low)
                     : s->t->has_offsets         ? (most[r] - least[r]) / (float)(e->max_code - e->min_code)
                                         : (most[r] > -least[r] ? most[r] : least[r]) / (float)e->min_code;
    }
    return g;
}

static void snap(const solver *s, float *values) {
    for (size_t tile = 0; tile < TILES; tile++)
        qf_snap_scales(s->t->scale_type, s->ranges[tile], values + tile * QF_TILE_ROWS, QF_TILE_ROWS);
}

/* A mirrored grid is another lattice over the same span: its scale has the other sign, or with offsets it is
 * moved by half a code. Codes reach one further down than up, hence the other half. */
static grid vary_grid(const solver *s, const grid *plain, const float *factors, bool mirrored) {
    grid g = *plain;
    EACH_ROW (r) g.scale[r] *= mirrored && !s->t->has_offsets ? -factors[r] : factors[r];
    snap(s, g.scale);
    if (!s->t->has_offsets) return g;
    EACH_ROW (r) g.offset[r] += mirrored ? g.scale[r] : g.scale[r] / 2;
    snap(s, g.offset);
    return g;
}

typedef struct {
    grid plain, best;
    qq_lanes factors, costs; /* of the best */
} search;

static void try_factors(const solver *s, search *found, const float *centres, float ratio, bool mirrored) {
    qq_lanes factors, costs;
    EACH_ROW (r) factors[r] = centres[r] * ratio;
    grid g = vary_grid(s, &found->plain, factors, mirrored);
    round_group(s, &g, costs);
    EACH_ROW (r) {
        if (!(costs[r] < found->costs[r])) continue;
        found->costs[r] = costs[r];
        found->factors[r] = factors[r];
        found->best.scale[r] = g.scale[r];
        found->best.offset[r] = g.offset[r];
    }
}

/* The best scale is more than the mean magnitude, but less than the extreme's, the narrower the less. */
static float coarse_ratio(const qf_encoding *e) {
    if (e->scale_rule == QF_ABSMEAN) return 1.14F;
    float codes = e->levels ? QF_LEVELS : (float)(e->max_code - e->min_code + 1);
    return 1 / fmaxf(FINE_RATIO, 1 + 0.8F / codes);
}

/* Whether a mirrored grid is another one. */
static bool is_lopsided(const qf_encoding *e) {
    return e->min_code != -e->max_code;
}

static grid choose_grid(const solver *s) {
    search found = {.plain = plain_grid(s, s->aims)};
    qq_lanes centres;
    EACH_ROW (r) {
        centres[r] = found.factors[r] = 1;
        found.costs[r] = INFINITY;
    }
    found.best = vary_grid(s, &found.plain, centres, false);
    if (!s->p->searches) return found.best;
    for (int trial = 0; trial < COARSE_TRIALS; trial++)
        try_factors(s, &found, centres, powf(coarse_ratio(s->t->encoding), (float)trial), false);
    memcpy(centres, found.factors, sizeof centres);
    for (int trial = -FINE_TRIALS; trial <= FINE_TRIALS; trial++) {
        if (trial) try_factors(s, &found, centres, powf(FINE_RATIO, (float)trial), false);
        if (is_lopsided(s->t->encoding))
            try_factors(s, &found, centres, powf(FINE_RATIO, (float)trial), true);
    }
    return found.best;
}

/* As in SparseGPT (Frantar and Alistarh, arXiv:2301.00774), a weight is worth what zeroing it would cost. */
static void choose_kept(const solver *s, size_t first_col) {
    const qq_metric *m = s->p->metric;
    for (size_t quad = first_col; quad < first_col + s->high - s->low; quad += 4) {
        size_t members = qf_min(4, m->cols - quad);
        const uint32_t *places = m->place_of + quad;
        EACH_ROW (r) {
            float worth[4] = {0};
            for (size_t i = 0; i < members; i++)
                worth[i] =
                    fabsf(s->aims[places[i]][r]) * (has_feedback(s) ? m->triangle[places[i] * (m->cols + 1)]
                                                                    : sqrtf(m->diagonal[places[i]]));
            for (size_t i = 0; i < members; i++) s->kept[places[i]][r] = qf_is_in_top_two(worth, i);
        }
    }
}

static size_t count_clipped(const solver *s, const grid *g) {
    const qf_encoding *e = s->t->encoding;
    float margin = e->levels ? (float)(e->levels[1] - e->levels[0]) / 2 : 0.5F;
    size_t clipped = 0;
    for (size_t place = s->low; place < s->high; place++)
        EACH_ROW (r) {
            float ratio = (s->aims[place][r] - g->offset[r]) / g->scale[r];
            clipped += (ratio < (float)e->min_code - margin) | (ratio > (float)e->max_code + margin);
        }
    return clipped;
}

/* Moves to the group before the places from s->low on, and returns its number. */
static size_t previous_group(solver *s) {
    size_t width = qf_group_cols(s->t), group = s->p->metric->column_at[s->low - 1] / width;
    s->high = s->low;
    s->low -= qf_min(width, s->t->cols - group * width);
    return group;
}

static void choose_ranges(solver *s) {
    float largest[TILES] = {0};
    for (s->low = s->t->cols; s->low > 0;) {
        previous_group(s);
        grid g = plain_grid(s, s->p->wanted);
        EACH_ROW (r)
            largest[r / QF_TILE_ROWS] =
                fmaxf(largest[r / QF_TILE_ROWS], fabsf(g.scale[r]) + fabsf(g.offset[r]));
    }
    float headroom = s->t->scale_type == QF_SCALE_BYTE ? BYTE_HEADROOM : HALF_HEADROOM;
    for (size_t tile = 0; tile < TILES; tile++)
        s->ranges[tile] = qf_scale_range(s->t, largest[tile] * headroom);
}

static void settle_group(const solver *s, size_t group, qq_solution *solution) {
    qq_lanes costs;
    memset(s->pull[s->low], 0, (s->high - s->low) * sizeof(qq_lanes));
    pass_errors(s, s->pull + s->low, s->low, s->high, s->t->cols);
    round_group(s, NULL, costs);
    if (s->t->encoding->two_of_four) choose_kept(s, group * qf_group_cols(s->t));
    grid g = choose_grid(s);
    round_group(s, &g, costs);
    solution->clipped += count_clipped(s, &g);
    EACH_ROW (r) {
        solution->cost += costs[r];
        s->scales[r * qf_row_groups(s->t) + group] = g.scale[r];
        s->offsets[r * qf_row_groups(s->t) + group] = g.offset[r];
    }
}

static void store_band(const solver *s) {
    const qq_band_problem *p = s->p;
    size_t rows = qf_min(QQ_SOLVED_ROWS, s->t->rows - p->first), groups = qf_row_groups(s->t);
    for (size_t r = 0; r < rows; r++) {
        for (size_t col = 0; col < s->t->cols; col++)
            s->row_codes[col] = (int8_t)s->codes[p->metric->place_of[col]][r];
        s->t->encoding->store_codes(p->buffer, p->first + r, s->row_codes);
    }
    for (size_t r = 0; r < rows; r += QF_TILE_ROWS) {
        size_t tile = (p->first + r) / QF_TILE_ROWS;
        qf_store_in_range(p->buffer, QF_PART_SCALES, tile, s->ranges[r / QF_TILE_ROWS],
                          s->scales + r * groups);
        if (s->t->has_offsets)
            qf_store_in_range(p->buffer, QF_PART_OFFSETS, tile, s->ranges[r / QF_TILE_ROWS],
                              s->offsets + r * groups);
    }
}

qq_solution qq_solve(const qq_band_problem *problem) {
    solver s = lay_out(problem);
    qq_solution solution = {0};
    for (size_t place = 0; place < s.t->cols; place++)
        EACH_ROW (r) s.kept[place][r] = 1;
    choose_ranges(&s);
    for (s.low = s.t->cols; s.low > 0;) settle_group(&s, previous_group(&s), &solution);
    store_band(&s);
    return solution;
}
