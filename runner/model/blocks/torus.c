/* TopoGPT2's feed-forward block. A token is spread over the nodes of a torus, filtered in the Fourier domain,
 * passed between neighbours and gathered again, all in quaternions. Experts run beside that. */
#include "formats/families/topogpt2.h"
#include "formats/model/gains.h"
#include "runner/model/blocks/experts.h"
#include "runner/model/blocks/own.h"
#include "runner/model/project.h"

#include <math.h>
#include <string.h>

#define SPREAD 0.3F /* of a token over the nodes */
#define EDGE_EPSILON 1e-8F

enum { EDGES = 4, TOKENS_AT_ONCE = 32 };

/* For TOKENS_AT_ONCE tokens. */
typedef struct {
    float *waves;    /* [bin][node][cosine, sine] */
    float *weights;  /* [token][node] */
    float *nodes[2]; /* [token][node][hidden] */
    float *spectrum; /* [token][real, imaginary][hidden], and likewise the next */
    float *filtered;
    float *products; /* what a quaternion matrix gives */
    float *input;    /* [span][hidden] */
} torus_memory;

/* Component p of the left factor times component q of the right one adds to component p ^ q, with this sign.
 */
static const float hamilton[QF_QUATERNION][QF_QUATERNION] = {
    {1, 1, 1, 1}, {1, -1, 1, -1}, {1, -1, -1, 1}, {1, 1, -1, -1}};

/* Up to TOKENS_AT_ONCE tokens on their way through. */
typedef struct {
    qr_engine *engine;
    const torus_memory *memory;
    const qf_module *modules; /* the own ones */
    qf_torus shape;
    size_t tokens, width, nodes;
} job;

static void add_scaled(const job *j, float *y, const float *x, float factor) {
    if (factor != 0) j->engine->kernels->add_scaled(y, x, factor, j->width);
}

static float *cleared(const job *j, float *vectors, size_t count) {
    return memset(vectors, 0, count * j->width * sizeof *vectors);
}

static void apply_gelu(const job *j, float *vectors, size_t count) {
    j->engine->kernels->activate(vectors, vectors, NULL, count * j->width, QF_GELU_ERF);
}

static void project(const job *j, size_t role, const float *input, qr_finish finish, float *output) {
    qr_project(
        j->engine,
        &(qr_projection){input, j->tokens, NULL, {&j->modules[role]}, finish, output, .is_scattered = true});
}

/* Quaternion matrices. Their vectors are planar: all the w, then all the x, and so on. */

typedef struct {
    const float *values; /* [vector][its component][the matrix's component][stride] */
    size_t stride;
} products;

/* Multiplies each component of the vectors by each of a bin of the matrix that starts at role `first`. */
static products multiply(const job *j, size_t first, size_t bin, const float *vectors, size_t count) {
    size_t side = j->width / QF_QUATERNION, skipped = bin * side % QF_TILE_ROWS;
    qr_projection p = {vectors,
                       count * QF_QUATERNION,
                       .finish = QR_STORE,
                       .output = j->memory->products,
                       .first_row = bin * side - skipped,
                       .rows = skipped + side,
                       .is_scattered = true};
    for (size_t i = 0; i < QF_QUATERNION; i++) p.matrices[i] = &j->modules[first + i];
    qr_project(j->engine, &p);
    return (products){p.output + skipped, p.rows};
}

static void add_product(const job *j, float *out, products all, size_t vector, float sign) {
    size_t side = j->width / QF_QUATERNION;
    const float *part = all.values + vector * QF_QUATERNION * QF_QUATERNION * all.stride;
    for (size_t q = 0; q < QF_QUATERNION; q++)
        for (size_t p = 0; p < QF_QUATERNION; p++, part += all.stride)
            j->engine->kernels->add_scaled(out + (p ^ q) * side, part, sign * hamilton[p][q], side);
}

static void apply_linear(const job *j, size_t matrix, size_t bias, const float *input, float *output) {
    products all = multiply(j, matrix, 0, input, j->tokens);
    for (size_t token = 0; token < j->tokens; token++) {
        qf_decode_row(&j->modules[bias].tensor, 0, output + token * j->width);
        add_product(j, output + token * j->width, all, token, 1);
    }
}

/* Placing a token */

/* The square of half the chord from an angle to one of `count` points on a circle. */
static float distance(float raw_angle, size_t point, size_t count) {
    float half_chord = sinf((float)M_PI * ((tanhf(raw_angle) + 1) / 2 - (float)point / (float)count));
    return half_chord * half_chord;
}

static void weigh_nodes(const qf_torus *shape, const float *raw_angles, float *weights) {
    float total = 0;
    for (size_t ring = 0; ring < shape->rings; ring++)
        for (size_t angle = 0; angle < shape->angles; angle++)
            total += weights[ring * shape->angles + angle] =
                expf(-(distance(raw_angles[0], angle, shape->angles) +
                       distance(raw_angles[1], ring, shape->rings)) /
                     SPREAD);
    for (size_t node = 0; node < shape->rings * shape->angles; node++) weights[node] /= total;
}

static void place(const job *j, const float *input, float *nodes) {
    float angles[TOKENS_AT_ONCE][4], *features = j->memory->spectrum, *own = j->memory->filtered;
    apply_linear(j, QF_TORUS_PLACING, QF_TORUS_PLACING_BIAS, input, features);
    apply_gelu(j, features, j->tokens);
    project(j, QF_TORUS_ANGLES, features, QR_STORE, &angles[0][0]);
    for (size_t token = 0; token < j->tokens; token++)
        weigh_nodes(&j->shape, angles[token], j->memory->weights + token * j->nodes);
    cleared(j, nodes, j->tokens * j->nodes);
    for (size_t node = 0; node < j->nodes; node++) {
        qf_decode_row(&j->modules[QF_TORUS_NODES].tensor, node, own);
        for (size_t token = 0, at = node; token < j->tokens; token++, at += j->nodes) {
            add_scaled(j, nodes + at * j->width, own, j->memory->weights[at]);
            add_scaled(j, nodes + at * j->width, input + token * j->width, j->memory->weights[at]);
        }
    }
}

/* The spectral layers */

static float exactly(double wave) {
    return fabs(wave) < 1e-9 ? 0 : (float)wave;
}

static void fill_waves(float *wave, const qf_torus *t) {
    for (size_t bin = 0, columns = t->angles / 2 + 1; bin < qf_torus_bins(t); bin++)
        for (size_t node = 0; node < t->rings * t->angles; node++) {
            size_t radial = bin / columns * (node / t->angles), angular = bin % columns * (node % t->angles);
            double phase =
                2 * M_PI * ((double)radial / (double)t->rings + (double)angular / (double)t->angles);
            *wave++ = exactly(cos(phase));
            *wave++ = exactly(sin(phase));
        }
}

/* Adds one bin's share of a layer's result. A bin that is its own mirror image is real: it has one part where
 * others have two, and its kernel's imaginary part has no effect. */
static void filter_bin(const job *j, size_t layer, size_t bin, const float *nodes, float *result) {
    const qf_torus *t = &j->shape;
    size_t columns = t->angles / 2 + 1;
    bool has_mirror = 2 * (bin % columns) % t->angles != 0; /* that the half spectrum leaves out */
    size_t parts = has_mirror || 2 * (bin / columns) % t->rings ? 2 : 1, count = j->tokens * parts;
    const float *waves = j->memory->waves + bin * j->nodes * 2,
                share = (has_mirror ? 2.0F : 1.0F) / (float)j->nodes;
    float *spectrum = cleared(j, j->memory->spectrum, count),
          *filtered = cleared(j, j->memory->filtered, count);
    for (size_t i = 0; i < count; i++)
        for (size_t node = 0; node < j->nodes; node++)
            add_scaled(j, spectrum + i * j->width, nodes + (i / parts * j->nodes + node) * j->width,
                       i % parts ? -waves[2 * node + 1] : waves[2 * node]);
    for (size_t imaginary = 0; imaginary < parts; imaginary++) {
        products all =
            multiply(j, QF_TORUS_SPECTRAL + (2 * layer + imaginary) * QF_QUATERNION, bin, spectrum, count);
        for (size_t i = 0; i < count; i++)
            add_product(j, filtered + (i ^ imaginary) * j->width, all, i, i & imaginary ? -1 : 1);
    }
    for (size_t i = 0; i < count; i++)
        for (size_t node = 0; node < j->nodes; node++)
            add_scaled(j, result + (i / parts * j->nodes + node) * j->width, filtered + i * j->width,
                       share * (i % parts ? -waves[2 * node + 1] : waves[2 * node]));
}

/* Gathering */

/* The node whose message comes along an edge, or SIZE_MAX. Angles wrap, and rings don't. */
static size_t sender(const qf_torus *t, size_t node, size_t edge) {
    size_t ring = node / t->angles, angle = node % t->angles;
    if (edge < 2) return node - angle + (angle + (edge ? 1 : t->angles - 1)) % t->angles;
    if (edge == 2) return ring > 0 ? node - t->angles : SIZE_MAX;
    return ring + 1 < t->rings ? node + t->angles : SIZE_MAX;
}

/* Here a quaternion's components are neighbours. */
static void add_turned(const job *j, float *restrict out, const float *restrict x, size_t edge) {
    float turn[QF_QUATERNION], squares = 0;
    qf_decode_row(&j->modules[QF_TORUS_EDGES].tensor, edge, turn);
    for (size_t p = 0; p < QF_QUATERNION; p++) squares += turn[p] * turn[p];
    float matrix[QF_QUATERNION][QF_QUATERNION], length = sqrtf(squares) + EDGE_EPSILON;
    for (size_t q = 0; q < QF_QUATERNION; q++)
        for (size_t p = 0; p < QF_QUATERNION; p++) matrix[q][p ^ q] = hamilton[p][q] * turn[p] / length;
    for (size_t at = 0; at < j->width; at += QF_QUATERNION)
        for (size_t q = 0; q < QF_QUATERNION; q++)
            for (size_t i = 0; i < QF_QUATERNION; i++) out[at + i] += matrix[q][i] * x[at + q];
}

/* All that follows is linear and the weights add up to 1, so they can be applied first. */
static void gather_token(const job *j, const float *nodes, const float *weights, float *sum) {
    for (size_t node = 0; node < j->nodes; node++) add_scaled(j, sum, nodes + node * j->width, weights[node]);
    for (size_t edge = 0; edge < EDGES; edge++) {
        float *messages = cleared(j, j->memory->filtered, 1);
        for (size_t node = 0; node < j->nodes; node++) {
            size_t from = sender(&j->shape, node, edge);
            if (from != SIZE_MAX) add_scaled(j, messages, nodes + from * j->width, weights[node]);
        }
        add_turned(j, sum, messages, edge);
    }
}

static void run_torus(const job *j, const float *input, float *hidden) {
    const qf_torus *shape = &j->shape;
    const torus_memory *m = j->memory;
    place(j, input, m->nodes[0]);
    for (size_t layer = 0; layer < shape->spectral_layers; layer++) {
        float *result = cleared(j, m->nodes[(layer + 1) % 2], j->tokens * j->nodes);
        for (size_t bin = 0; bin < qf_torus_bins(shape); bin++)
            filter_bin(j, layer, bin, m->nodes[layer % 2], result);
        apply_gelu(j, result, j->tokens * j->nodes);
    }
    float *sums = cleared(j, m->spectrum, j->tokens);
    for (size_t token = 0; token < j->tokens; token++)
        gather_token(j, m->nodes[shape->spectral_layers % 2] + token * j->nodes * j->width,
                     m->weights + token * j->nodes, sums + token * j->width);
    apply_linear(j, QF_TORUS_NODE_NET, QF_TORUS_NODE_NET_BIAS, sums, m->filtered);
    project(j, QF_TORUS_READOUT_UP, m->filtered, QR_STORE, m->spectrum);
    apply_gelu(j, m->spectrum, 2 * j->tokens);
    project(j, QF_TORUS_READOUT_DOWN, m->spectrum, QR_ADD, hidden);
}

static void run_torus_and_experts(qr_engine *e, const qf_module *modules, float *hidden, size_t tokens) {
    const qf_config *c = e->config;
    const torus_memory *m = e->own_memory;
    qf_torus shape = qf_torus_of(c);
    qf_load_gains(c, &modules[QF_ROLE_MLP_NORM], e->vectors[0]);
    for (size_t at = 0; at < tokens * c->hidden; at += c->hidden)
        e->kernels->normalize(m->input + at, hidden + at, e->vectors[0], c->hidden, c->norm_epsilon, false);
    for (size_t first = 0; first < tokens; first += TOKENS_AT_ONCE) {
        job j = {e,
                 m,
                 modules + qf_own_role(c, 0),
                 shape,
                 qf_min(TOKENS_AT_ONCE, tokens - first),
                 c->hidden,
                 shape.rings * shape.angles};
        run_torus(&j, m->input + first * c->hidden, hidden + first * c->hidden);
    }
    if (c->experts.count) qr_run_experts(e, modules, m->input, hidden, tokens);
}

static void lay_out(qr_engine *e, qr_arena *a) {
    qf_torus shape = qf_torus_of(e->config);
    size_t nodes = shape.rings * shape.angles, hidden = e->config->hidden, size = TOKENS_AT_ONCE * hidden;
    torus_memory m;
    m.waves = qr_take(a, qf_torus_bins(&shape) * nodes * 2, sizeof(float));
    m.weights = qr_take(a, TOKENS_AT_ONCE * nodes, sizeof(float));
    for (size_t i = 0; i < QF_COUNT(m.nodes); i++) m.nodes[i] = qr_take(a, nodes * size, sizeof(float));
    m.spectrum = qr_take(a, 2 * size, sizeof(float));
    m.filtered = qr_take(a, 2 * size, sizeof(float));
    /* Each component of a complex vector by each of a matrix, in whole tiles of rows. */
    m.products = qr_take(
        a, (hidden / QF_QUATERNION + QF_TILE_ROWS) * TOKENS_AT_ONCE * 2 * QF_QUATERNION * QF_QUATERNION,
        sizeof(float));
    m.input = qr_take(a, e->span * hidden, sizeof(float));
    e->own_memory = qr_take(a, 1, sizeof m);
    if (!a->memory) return;
    memcpy(e->own_memory, &m, sizeof m);
    fill_waves(m.waves, &shape);
}

const qr_own_block qr_topogpt2_block = {"topogpt2", lay_out, .feed_forward = run_torus_and_experts};
