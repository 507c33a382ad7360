#include "runner/model/project.h"

#include "formats/model/bitnet.h"
#include "formats/model/gains.h"
#include "formats/model/lora.h"
#include "pack/transform.h"

#include <string.h>

enum {
    TASK_BYTES = 32 << 10,
    FEW_TOKENS = 4,
    TASKS_A_THREAD = 4,
    STREAM_ROWS = 2 * QF_TILE_ROWS, /* the most that a kernel reads side by side */
};

typedef struct {
    const qf_module *module;
    qf_tensor weights; /* the bare matrix */
    qf_lora adapter;   /* if its scale is not 0, still to be added to that */
    qr_matmul matmul;
    qr_input input;
    float *own_input;    /* [tokens][cols], if the matrix changes its input */
    float *addend_input; /* [tokens][the weight's addends] */
    bool shares_input;   /* an earlier matrix prepares it */
    size_t first_task;   /* with QR_STORE, where each matrix has tasks of its own */
    size_t first_output;
} operand;

typedef struct {
    qr_engine *engine;
    const qr_projection *projection;
    const qf_module *norm;
    operand operands[QR_MOST_MATRICES];
    size_t position;                /* of the first token */
    size_t first_token, first_task; /* in a group; the first also places its inputs in the engine's memory */
    size_t operand_count, task_rows, task_count, width;
} job;

static bool changes_input(const qf_module *module) {
    return module->is_bit_linear || qf_is_transformed(&module->tensor);
}

/* Whether two matrices, given the same activations, would prepare the same input. */
static bool can_share_input(const operand *a, const operand *b) {
    const qf_module *m = a->module, *n = b->module;
    if (m->input_norm || n->input_norm || qf_addends(&n->tensor).cols) return false;
    return m->is_bit_linear == n->is_bit_linear && a->matmul.round == b->matmul.round &&
           a->input.block == b->input.block && a->input.span == b->input.span &&
           qf_transform_alike(&m->tensor, &n->tensor);
}

static void add_operand(job *j, const qf_module *module) {
    const qr_engine *e = j->engine;
    const qr_projection *p = j->projection;
    /* Two thin products cost far less than merging the matrix again for every batch. */
    qf_lora adapter = {.base = module->tensor};
    if (qf_is_lora(&module->tensor)) adapter = qf_lora_of(&module->tensor);
    if (adapter.down.rows > adapter.down.cols) adapter = (qf_lora){.base = module->tensor};
    const qf_tensor *w = &adapter.base;
    size_t index = j->operand_count++, block = qr_rounding_block(w);
    /* With one scale a token, the kernel finds again the very codes of a bit-linear module's rounding. */
    size_t span = module->is_bit_linear && !qf_is_transformed(w) ? w->cols : block;
    bool refines = p->finish == QR_REFINE;
    float *own_input = e->own_inputs[index] + j->first_token * w->cols;
    const float *values = refines || changes_input(module) ? own_input : j->norm ? e->normed : p->input;
    operand *added = &j->operands[index];
    *added = (operand){
        .module = module,
        .weights = qf_bare(*w),
        .adapter = adapter,
        .matmul =
            e->kernels->choose_matmul(w, p->tokens, e->options.exact_activations ? QR_FLOATS : p->precision),
        .input = {values, p->tokens, w->cols, block, span,
                  e->rounded[index] + qr_rounded_bytes(j->first_token, w->cols)},
        .own_input = own_input,
        .addend_input = e->addend_inputs[index] + j->first_token * w->cols,
    };
    for (const operand *earlier = j->operands; !refines && earlier < added; earlier++) {
        if (!can_share_input(earlier, added)) continue;
        added->input = earlier->input;
        added->shares_input = true;
    }
}

static size_t rows_of(const job *j, const operand *o) {
    return j->projection->rows ? j->projection->rows : o->weights.rows;
}

/* The most rows that still give every thread the same number of tasks. */
static size_t even_share_of_rows(const job *j) {
    size_t rows = rows_of(j, j->operands), threads = qr_pool_size(j->engine->pool);
    size_t tasks = threads * qf_ceil_div(rows, threads * QR_MOST_BATCH_ROWS);
    return qf_round_up(qf_ceil_div(rows, tasks), QF_TILE_ROWS);
}

/* Decoding wants tasks of a similar size in bytes, and some for every thread. A batch wants whole panels. */
static size_t choose_task_rows(const job *j) {
    const qf_tensor *first = &j->operands[0].weights;
    if (j->operands[0].matmul.wants_many_rows) return even_share_of_rows(j);
    if (j->projection->tokens > FEW_TOKENS) return QR_BATCH_TASK_ROWS;
    size_t in_budget =
        qf_round_up(qf_ceil_div((size_t)TASK_BYTES * 8, first->cols * first->encoding->bits), STREAM_ROWS);
    size_t in_share = rows_of(j, j->operands) / (TASKS_A_THREAD * qr_pool_size(j->engine->pool));
    size_t unit = in_share >= STREAM_ROWS ? STREAM_ROWS : QF_TILE_ROWS;
    return qf_min(QR_MOST_TASK_ROWS, qf_max(qf_min(in_budget, in_share) / unit, 1) * unit);
}

static void plan_tasks(job *j) {
    j->task_rows = choose_task_rows(j);
    for (size_t i = 0; i < (j->projection->finish == QR_STORE ? j->operand_count : 1); i++) {
        operand *o = &j->operands[i];
        o->first_task = j->task_count;
        o->first_output = j->width;
        j->task_count += qf_ceil_div(rows_of(j, o), j->task_rows);
        j->width += rows_of(j, o);
    }
    if (!j->projection->tiles) return;
    j->task_rows = QF_TILE_ROWS;
    j->task_count = j->projection->tile_count;
}

/* Rows `first` to `end` - 1 of a thin matrix times x[tokens][its columns]. */
static void multiply_thin(const qr_engine *e, qf_tensor thin, const float *x, size_t tokens,
                          qr_product product) {
    product.weights = &thin;
    product.input = &(qr_input){.values = x, .tokens = tokens, .cols = thin.cols};
    e->kernels->choose_matmul(&thin, tokens, QR_FLOATS).multiply(&product);
}

static void gather_addend_input(const qr_engine *e, const qf_tensor *w, const float *x, float *y,
                                void *scratch) {
    for (size_t i = 0; i < w->outliers; i++) y[i] = x[qf_outlier_columns(w)[i]];
    if (w->rank)
        multiply_thin(e, qf_basis(w), x, 1,
                      (qr_product){.end = w->rank, .out = y + w->outliers, .scratch = scratch});
}

static void change_input(const qr_engine *e, const operand *o, size_t token, const float *x, float *y,
                         float *scratch) {
    const qf_module *module = o->module;
    const qf_tensor *w = &module->tensor;
    size_t cols = w->cols;
    if (module->input_norm) {
        qf_decode_row(&module->input_norm->tensor, 0, scratch);
        e->kernels->normalize(y, x, scratch, cols, e->config->bitnet.input_norm_epsilon, false);
        x = y;
    }
    if (module->is_bit_linear) {
        qr_round_activations(y, x, cols, QF_BITNET_LEAST_MAGNITUDE);
        x = y;
    }
    if (!qf_is_transformed(w)) return;
    gather_addend_input(e, w, x, o->addend_input + token * qf_addends(w).cols, scratch);
    qf_transform_input(w, x, y);
}

static void split_input(const job *j, size_t token, const float *x) {
    size_t cols = j->operands[0].input.cols, span = j->operands[0].input.span;
    float *coarse = j->operands[0].own_input + token * cols, *rest = j->operands[1].own_input + token * cols;
    for (size_t col = 0; col < cols; col += span)
        qr_round_activations(coarse + col, x + col, qf_min(span, cols - col), QR_LEAST_MAGNITUDE);
    for (size_t col = 0; col < cols; col++) rest[col] = x[col] - coarse[col];
}

static void prepare_token(void *context, size_t token, size_t worker) {
    const job *j = context;
    const qr_engine *e = j->engine;
    size_t cols = j->operands[0].weights.cols;
    const float *x = j->projection->input + token * cols;
    if (j->norm) {
        float *normed = e->normed + token * cols;
        e->kernels->normalize(normed, x, e->vectors[0], cols, e->config->norm_epsilon, e->config->layer_norm);
        if (j->norm->bias) e->kernels->add_scaled(normed, e->vectors[1], 1, cols);
        x = normed;
    }
    if (j->projection->finish == QR_REFINE) split_input(j, token, x);
    for (size_t i = 0; i < j->operand_count; i++) {
        const operand *o = &j->operands[i];
        size_t rank = o->adapter.down.rows;
        if (o->adapter.scale != 0)
            multiply_thin(e, o->adapter.down, x, 1,
                          (qr_product){.end = rank,
                                       .out = o->addend_input + token * rank,
                                       .scratch = e->workers[worker].scratch});
        if (o->shares_input) continue;
        if (changes_input(o->module))
            change_input(e, o, token, x, o->own_input + token * cols, e->workers[worker].scratch);
        if (o->matmul.round) o->matmul.round(&o->input, token);
    }
}

static void add_addends(const job *j, const operand *o, size_t first, size_t rows, float *out, size_t stride,
                        const qr_worker *worker) {
    float *thin = worker->products[2], factor = o->adapter.scale != 0 ? o->adapter.scale : 1;
    multiply_thin(j->engine, o->adapter.scale != 0 ? o->adapter.up : qf_addends(&o->module->tensor),
                  o->addend_input, o->input.tokens,
                  (qr_product){NULL, NULL, first, first + rows, thin, rows, worker->scratch});
    for (size_t token = 0; token < o->input.tokens; token++)
        j->engine->kernels->add_scaled(out + token * stride, thin + token * rows, factor, rows);
}

/* Computes the task's rows of one matrix, addends and bias included, and returns how many there were. */
static size_t multiply(const job *j, const operand *o, size_t first, float *out, size_t stride,
                       const qr_worker *worker) {
    const qf_module *module = o->module;
    size_t rows = qf_min(j->task_rows, rows_of(j, o) - first);
    first += j->projection->first_row;
    o->matmul.multiply(
        &(qr_product){&o->weights, &o->input, first, first + rows, out, stride, worker->scratch});
    if (module->tensor.outliers || module->tensor.rank || o->adapter.scale != 0)
        add_addends(j, o, first, rows, out, stride, worker);
    if (!module->bias) return rows;
    float bias[QR_MOST_BATCH_ROWS];
    qf_decode_span(&module->bias->tensor, 0, first, rows, bias);
    for (size_t token = 0; token < o->input.tokens; token++)
        j->engine->kernels->add_scaled(out + token * stride, bias, 1, rows);
    return rows;
}

static size_t first_row_of(const job *j, size_t task) {
    return (j->projection->tiles ? j->projection->tiles[task] : task) * j->task_rows;
}

static void store_rows(void *context, size_t task, size_t worker) {
    const job *j = context;
    const operand *o = &j->operands[j->operand_count - 1];
    while (task < o->first_task) o--;
    size_t first = first_row_of(j, task - o->first_task);
    multiply(j, o, first, j->projection->output + o->first_output + first, j->width,
             &j->engine->workers[worker]);
}

static void combine_rows(void *context, size_t task, size_t worker_index) {
    const job *j = context;
    const qr_engine *e = j->engine;
    const qr_worker *worker = &e->workers[worker_index];
    size_t first = first_row_of(j, task), rows = 0;
    for (size_t i = 0; i < j->operand_count; i++)
        rows = multiply(j, &j->operands[i], first, worker->products[i], j->task_rows, worker);
    for (size_t token = 0; token < j->projection->tokens; token++) {
        float *out = j->projection->output + token * j->width + first;
        const float *result = worker->products[0] + token * j->task_rows;
        if (j->projection->finish == QR_ADD) {
            e->kernels->add_scaled(out, result, 1, rows);
        } else if (j->projection->finish == QR_REFINE) {
            e->kernels->add_scaled(memcpy(out, result, rows * sizeof *out),
                                   worker->products[1] + token * j->task_rows, 1, rows);
        } else {
            const float *gated = j->operand_count > 1 ? worker->products[1] + token * j->task_rows : NULL;
            e->kernels->activate(out, result, gated, rows, e->config->activation);
        }
    }
}

static bool is_present(const qf_module *module) {
    return module && (module->weight || module->is_bare_norm);
}

static bool show_input(const job *j) {
    const qr_engine *e = j->engine;
    const qf_module *matrices[QF_COUNT(j->operands)];
    for (size_t i = 0; i < j->operand_count; i++) matrices[i] = j->operands[i].module;
    qr_seen_input input = {matrices,
                           j->projection->finish == QR_REFINE ? 1 : j->operand_count,
                           j->norm ? e->normed : j->projection->input,
                           j->position,
                           j->projection->tokens,
                           j->projection->is_scattered,
                           j->projection->finish == QR_ADD};
    return e->observer->see(e->observer->context, &input);
}

static void plan_job(job *j) {
    const qr_projection *p = j->projection;
    for (size_t i = 0; i < QF_COUNT(p->matrices); i++)
        if (is_present(p->matrices[i])) add_operand(j, p->matrices[i]);
    if (p->finish == QR_REFINE) add_operand(j, p->matrices[0]);
    plan_tasks(j);
    if (!p->tokens) j->task_count = 0;
}

static qr_task_fn *task_of(const job *j) {
    return j->projection->finish == QR_STORE ? store_rows : combine_rows;
}

static bool project_batch(job *j) {
    qr_engine *e = j->engine;
    plan_job(j);
    qr_pool_run(e->pool, j->projection->tokens, prepare_token, j);
    if (e->observer && !show_input(j)) return false;
    qr_pool_run(e->pool, j->task_count, task_of(j), j);
    return true;
}

bool qr_project(qr_engine *engine, const qr_projection *projection) {
    const qf_module *norm = is_present(projection->norm) ? projection->norm : NULL;
    if (norm) qf_load_gains(engine->config, norm, engine->vectors[0]);
    if (norm && norm->bias) qf_decode_row(&norm->bias->tensor, 0, engine->vectors[1]);
    qr_projection batch = *projection;
    for (size_t done = 0;;) {
        batch.tokens = qf_min(QR_MAX_BATCH, projection->tokens - done);
        job j = {engine, &batch, norm, .position = engine->first_observed + done};
        if (!project_batch(&j)) return false;
        done += batch.tokens;
        if (done == projection->tokens) return true;
        batch.input += batch.tokens * j.operands[0].weights.cols;
        batch.output += batch.tokens * j.width;
    }
}

size_t qr_job_bytes(void) {
    return sizeof(job);
}

/* These two take the group's last job. */
static void prepare_in_group(void *context, size_t token, size_t worker) {
    job *j = context;
    while (token < j->first_token) j--;
    prepare_token(j, token - j->first_token, worker);
}

static void multiply_in_group(void *context, size_t task, size_t worker) {
    job *j = context;
    while (task < j->first_task) j--;
    task_of(j)(j, task - j->first_task, worker);
}

void qr_project_group(qr_engine *engine, const qr_projection *projections, size_t count) {
    job *jobs = engine->jobs, *end = jobs;
    size_t tokens = 0, tasks = 0;
    for (const qr_projection *p = projections; p < projections + count; p++) {
        if (!p->tokens && !engine->observer) continue;
        *end = (job){engine, p, .first_token = tokens, .first_task = tasks};
        plan_job(end);
        tokens += p->tokens;
        tasks += end++->task_count;
    }
    if (end == jobs) return;
    qr_pool_run(engine->pool, tokens, prepare_in_group, end - 1);
    for (const job *j = jobs; engine->observer && j < end; j++) show_input(j);
    qr_pool_run(engine->pool, tasks, multiply_in_group, end - 1);
}
