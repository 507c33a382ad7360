#include "runner/model/project.h"

#include "pack/scales.h"

enum { TASK_BYTES = 32 << 10, FEW_TOKENS = 4 };

typedef struct {
    const qf_module *module;
    qf_tensor weights; /* without the column scales, which go to the input */
    float *own_input;  /* where the input is changed for this matrix alone, or NULL */
    qr_matmul matmul;
    qr_input input;
    bool rounds;       /* false when it shares an earlier matrix's rounded input, or reads floats */
    size_t first_task; /* with QR_STORE, where each matrix has tasks of its own */
    size_t first_output;
} operand;

typedef struct {
    qr_session *session;
    const qr_projection *projection;
    const qf_module *norm;
    operand operands[3];
    size_t operand_count, task_rows, task_count, width;
} job;

static void add_operand(job *j, const qf_module *module) {
    const qr_session *s = j->session;
    const qr_projection *p = j->projection;
    const qf_tensor *w = &module->tensor;
    size_t block = qr_rounding_block(w);
    operand *added = &j->operands[j->operand_count];
    *added = (operand){
        .module = module,
        .weights = qf_without_column_scales(*w),
        .own_input = w->has_column_scales ? s->own_inputs[j->operand_count] : NULL,
        .matmul = s->kernels->choose_matmul(w, p->tokens, s->options.exact_activations),
        .input = {j->norm ? s->normed : p->input, p->tokens, w->cols, block, block,
                  s->rounded[j->operand_count]},
    };
    if (added->own_input) added->input.values = added->own_input;
    added->rounds = added->matmul.round != NULL;
    for (const operand *earlier = j->operands; earlier < added; earlier++) {
        if (earlier->matmul.round != added->matmul.round || earlier->input.block != block ||
            earlier->input.values != added->input.values)
            continue;
        added->input = earlier->input;
        added->rounds = false;
    }
    j->operand_count++;
}

/* Decoding wants tasks of a similar size in bytes; a batch wants whole panels. */
static void plan_tasks(job *j) {
    const qf_tensor *first = &j->operands[0].module->tensor;
    size_t rows_in_budget = (size_t)TASK_BYTES * 8 / (first->cols * first->encoding->bits);
    j->task_rows = j->projection->tokens > FEW_TOKENS
                       ? QR_BATCH_TASK_ROWS
                       : qf_min(QR_MOST_TASK_ROWS, qf_round_up(qf_max(rows_in_budget, 1), QF_TILE_ROWS));
    for (size_t i = 0; i < (j->projection->finish == QR_STORE ? j->operand_count : 1); i++) {
        operand *o = &j->operands[i];
        o->first_task = j->task_count;
        o->first_output = j->width;
        j->task_count += qf_ceil_div(o->module->tensor.rows, j->task_rows);
        j->width += o->module->tensor.rows;
    }
}

static void prepare_token(void *context, size_t token, size_t worker) {
    (void)worker;
    const job *j = context;
    const qr_session *s = j->session;
    size_t cols = j->operands[0].weights.cols;
    const float *x = j->projection->input + token * cols;
    if (j->norm) {
        float *normed = s->normed + token * cols;
        s->kernels->normalize(normed, x, s->vectors[0], cols, s->config->norm_epsilon, s->config->layer_norm);
        if (j->norm->bias) s->kernels->add_scaled(normed, s->vectors[1], 1, cols);
        x = normed;
    }
    for (const operand *o = j->operands; o < j->operands + j->operand_count; o++) {
        if (o->own_input) qf_scale_columns(&o->module->tensor, 0, cols, x, o->own_input + token * cols);
        if (o->rounds) o->matmul.round(&o->input, token);
    }
}

/* Computes the task's rows of one matrix, bias included, and returns how many there were. */
static size_t multiply(const job *j, const operand *o, size_t first, float *out, size_t stride,
                       const qr_worker *worker) {
    const qf_module *module = o->module;
    size_t rows = qf_min(j->task_rows, module->tensor.rows - first);
    o->matmul.multiply(
        &(qr_product){&o->weights, &o->input, first, first + rows, out, stride, worker->scratch});
    if (!module->bias) return rows;
    float bias[QR_MOST_TASK_ROWS];
    qf_decode_span(&module->bias->tensor, 0, first, rows, bias);
    for (size_t token = 0; token < o->input.tokens; token++)
        j->session->kernels->add_scaled(out + token * stride, bias, 1, rows);
    return rows;
}

static void store_rows(void *context, size_t task, size_t worker) {
    const job *j = context;
    const operand *o = &j->operands[j->operand_count - 1];
    while (task < o->first_task) o--;
    size_t first = (task - o->first_task) * j->task_rows;
    multiply(j, o, first, j->projection->output + o->first_output + first, j->width,
             &j->session->workers[worker]);
}

static void combine_rows(void *context, size_t task, size_t worker_index) {
    const job *j = context;
    const qr_session *s = j->session;
    const qr_worker *worker = &s->workers[worker_index];
    size_t first = task * j->task_rows, rows = 0;
    for (size_t i = 0; i < j->operand_count; i++)
        rows = multiply(j, &j->operands[i], first, worker->products[i], j->task_rows, worker);
    for (size_t token = 0; token < j->projection->tokens; token++) {
        float *out = j->projection->output + token * j->width + first;
        const float *result = worker->products[0] + token * j->task_rows;
        if (j->projection->finish == QR_ADD) {
            s->kernels->add_scaled(out, result, 1, rows);
        } else {
            const float *gated = j->operand_count > 1 ? worker->products[1] + token * j->task_rows : NULL;
            s->kernels->activate(out, result, gated, rows, s->config->activation);
        }
    }
}

static bool is_present(const qf_module *module) {
    return module && module->weight;
}

void qr_project(qr_session *session, const qr_projection *projection) {
    job j = {.session = session,
             .projection = projection,
             .norm = is_present(projection->norm) ? projection->norm : NULL};
    for (size_t i = 0; i < QF_COUNT(projection->matrices); i++)
        if (is_present(projection->matrices[i])) add_operand(&j, projection->matrices[i]);
    if (!j.operand_count) return;
    plan_tasks(&j);
    if (j.norm) qf_decode_row(&j.norm->tensor, 0, session->vectors[0]);
    if (j.norm && j.norm->bias) qf_decode_row(&j.norm->bias->tensor, 0, session->vectors[1]);
    qr_pool_run(session->pool, projection->tokens, prepare_token, &j);
    qr_pool_run(session->pool, j.task_count, projection->finish == QR_STORE ? store_rows : combine_rows, &j);
}
