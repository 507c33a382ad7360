#include "quantize/calibrate/fit/fitter.h"

#include <stdlib.h>

/* A tied head's rows are also the embeddings, where an error costs alike in every direction. */
#define TIED_EVENNESS 0.15F

bool qq_fitter_init(qq_fitter *f, const qq_workspace *space, const qq_stage *stage, const qq_moments *moments,
                    const qf_tensor *narrowest, qf_error *err) {
    if (moments && moments->tokens == 0) moments = NULL;
    *f = (qq_fitter){space, moments, .ridge = qf_alloc(narrowest->cols, sizeof(float), err)};
    if (!f->ridge) return false;
    qq_input_moments inputs = {0};
    if (moments) {
        qq_moments_ridge(moments, stage->roles[0] == QF_ROLE_HEAD && space->weights->tied ? TIED_EVENNESS : 0,
                         f->ridge);
        inputs = (qq_input_moments){moments->inputs, moments->cols, f->ridge};
    }
    const qf_tensor *sources[QR_MOST_MATRICES];
    for (size_t i = 0; i < stage->count; i++) sources[i] = &qq_stage_matrix(stage, i)->tensor;
    return (qq_preprocess_init(&f->preprocess, space->settings, inputs, sources, stage->count, err) &&
            qq_preprocess_choose(&f->preprocess, space->pool, narrowest, err)) ||
           qf_fail_in(err, "tensor %s%s", qq_stage_matrix(stage, 0)->weight->name,
                      stage->count > 1 ? " or one that shares its input" : "");
}

void qq_fitter_release(qq_fitter *f) {
    qq_preprocess_release(&f->preprocess);
    free(f->ridge);
    *f = (qq_fitter){0};
}

qf_tensor qq_fitted_tensor(const qq_fitted *fitted, const qf_tensor *description) {
    qf_tensor tensor = qf_buffer_view(description, (void *)(fitted + 1)).tensor;
    tensor.rotation = fitted->rotation;
    return tensor;
}

qq_fitted *qq_fit_matrix(const qq_fitter *f, const qf_module *matrix, const qf_tensor *description,
                         bool searches, qf_error *err) {
    qq_fitted *fitted = qf_alloc(qq_fitted_bytes(description), 1, err);
    if (!fitted) return NULL;
    qf_buffer buffer = qf_buffer_view(description, fitted + 1);
    qq_preprocess_apply(&f->preprocess, &buffer);
    bool corrects = f->moments && f->moments->cross_kind != QQ_NO_CROSS;
    qq_fitting fitting = {&matrix->tensor, f->preprocess.inputs, corrects ? f->moments : NULL, searches,
                          qq_uses_method(f->space->settings, QQ_FEEDBACK)};
    qq_solution solution;
    if (qq_fit(&fitting, &buffer, f->space->pool, &solution, err)) {
        *fitted = (qq_fitted){buffer.tensor.rotation, solution.clipped, f->moments != NULL};
        return fitted;
    }
    qf_add_context(err, "tensor %s", matrix->weight->name);
    free(fitted);
    return NULL;
}

void qq_replace_matrix(qf_modules *modules, qf_role role, qf_tensor tensor) {
    const qf_entry *replaced = modules->role[role].weight;
    for (qf_module *module = modules->role; module < modules->role + modules->count; module++)
        if (module->weight == replaced) module->tensor = tensor;
}
