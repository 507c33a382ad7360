#include "runner/model/blocks/torus.h"

#include "formats/model/gains.h"
#include "runner/model/blocks/experts.h"
#include "runner/model/project.h"

#include <math.h>
#include <string.h>

#define SPREAD 0.3F /* of a token over the nodes */
#define EDGE_EPSILON 1e-8F

enum { EDGES = 4 };

/* Component p of the left factor times component q of the right one adds to component p ^ q, with this sign.
 */
static const float hamilton[QF_QUATERNION][QF_QUATERNION] = {
    {1, 1, 1, 1}, {1, -1, 1, -1}, {1, -1, -1, 1}, {1, 1, -1, -1}};

/* Up to QR_TORUS_TOKENS tokens on their way through. */
typedef struct {
    qr_session *session;
    const qr_torus_memory *memory;
    const qf_module *modules;
    size_t tokens, width, nodes;
} job;

static void add_scaled(const job *j, float *y, const float *x, float factor) {
    if (factor != 0) j->session->kernels->add_scaled(y, x, factor, j->width);
}

static float *cleared(const job *j, float *vectors, size_t count) {
    return memset(vectors, 0, count * j->width * sizeof *vectors);
}

static void apply_gelu(const job *j, float *vectors, size_t count) {
    j->session->kernels->activate(vectors, vectors, NULL, count * j->width, QF_GELU_ERF);
}

static void project(const job *j, qf_role role, const float *input, qr_finish finish, float *output) {
    qr_project(
        j->session,
        &(qr_projection){input, j->tokens, NULL, {&j->modules[role]}, finish, output, .is_scattered = true});
}

/* Quaternion matrices. Their vectors are planar: all the w, then all the x, and so on. */

typedef struct {
    const float *values; /* [vector][its component][the matrix's component][stride] */
    size_t stride;
} products;

/* Multiplies each component of the vectors by each of a bin of the matrix that starts at member `first`. */
static products multiply(const job *j, qf_role kind, size_t first, size_t bin, const float *vectors,
                         size_t count) {
    size_t side = j->width / QF_QUATERNION, skipped = bin * side % QF_TILE_ROWS;
    qr_projection p = {vectors,
                       count * QF_QUATERNION,
                       .finish = QR_STORE,
                       .output = j->memory->products,
                       .first_row = bin * side - skipped,
                       .rows = skipped + side,
                       .is_scattered = true};
    for (size_t i = 0; i < QF_QUATERNION; i++) p.matrices[i] = &j->modules[qf_member(kind, first + i)];
    qr_project(j->session, &p);
    return (products){p.output + skipped, p.rows};
}

static void add_product(const job *j, float *out, products all, size_t vector, float sign) {
    size_t side = j->width / QF_QUATERNION;
    const float *part = all.values + vector * QF_QUATERNION * QF_QUATERNION * all.stride;
    for (size_t q = 0; q < QF_QUATERNION; q++)
        for (size_t p = 0; p < QF_QUATERNION; p++, part += all.stride)
            j->session->kernels->add_scaled(out + (p ^ q) * side, part, sign * hamilton[p][q], side);
}

static void apply_linear(const job *j, qf_role kind, qf_role bias, const float *input, float *output) {
    products all = multiply(j, kind, 0, 0, input, j->tokens);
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
    float angles[QR_TORUS_TOKENS][4], *features = j->memory->spectrum, *own = j->memory->filtered;
    apply_linear(j, QF_ROLE_PLACING, QF_ROLE_PLACING_BIAS, input, features);
    apply_gelu(j, features, j->tokens);
    project(j, QF_ROLE_ANGLES, features, QR_STORE, &angles[0][0]);
    for (size_t token = 0; token < j->tokens; token++)
        weigh_nodes(&j->session->config->torus, angles[token], j->memory->weights + token * j->nodes);
    cleared(j, nodes, j->tokens * j->nodes);
    for (size_t node = 0; node < j->nodes; node++) {
        qf_decode_row(&j->modules[QF_ROLE_NODES].tensor, node, own);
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

void qr_prepare_torus(const qr_session *session) {
    const qf_torus *t = &session->config->torus;
    float *wave = session->torus.waves;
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
    const qf_torus *t = &j->session->config->torus;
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
            multiply(j, QF_ROLE_SPECTRAL, (2 * layer + imaginary) * QF_QUATERNION, bin, spectrum, count);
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
    qf_decode_row(&j->modules[QF_ROLE_EDGES].tensor, edge, turn);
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
            size_t from = sender(&j->session->config->torus, node, edge);
            if (from != SIZE_MAX) add_scaled(j, messages, nodes + from * j->width, weights[node]);
        }
        add_turned(j, sum, messages, edge);
    }
}

static void run_torus(const job *j, const float *input, float *hidden) {
    const qf_torus *shape = &j->session->config->torus;
    const qr_torus_memory *m = j->memory;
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
    apply_linear(j, QF_ROLE_NODE_NET, QF_ROLE_NODE_NET_BIAS, sums, m->filtered);
    project(j, QF_ROLE_READOUT_UP, m->filtered, QR_STORE, m->spectrum);
    apply_gelu(j, m->spectrum, 2 * j->tokens);
    project(j, QF_ROLE_READOUT_DOWN, m->spectrum, QR_ADD, hidden);
}

void qr_run_torus_and_experts(qr_session *s, const qf_module *modules, float *hidden, size_t tokens) {
    const qf_config *c = s->config;
    float *input = s->torus.input;
    qf_load_gains(c, &modules[QF_ROLE_MLP_NORM], s->vectors[0]);
    for (size_t at = 0; at < tokens * c->hidden; at += c->hidden)
        s->kernels->normalize(input + at, hidden + at, s->vectors[0], c->hidden, c->norm_epsilon, false);
    /* A few tokens go one by one, so that each meets the kernels that it would alone. */
    size_t together = tokens <= QR_MOST_STEP_TOKENS ? 1 : QR_TORUS_TOKENS;
    for (size_t first = 0; first < tokens; first += together) {
        job j = {s,         &s->torus,
                 modules,   qf_min(together, tokens - first),
                 c->hidden, c->torus.rings * c->torus.angles};
        run_torus(&j, input + first * c->hidden, hidden + first * c->hidden);
    }
    if (c->torus.experts) qr_run_experts(s, modules, input, hidden, tokens);
}
