/* OpenBLAS and LAPACKE, loaded only when calibration starts. Once loaded, OpenBLAS maps large buffers, and
 * tries for ever if it can't. */
#ifndef QUANTIZE_CALIBRATE_OBSERVE_BLAS_H
#define QUANTIZE_CALIBRATE_OBSERVE_BLAS_H

#include "formats/base/error.h"

#include <cblas.h>
#include <lapacke.h>

typedef struct {
    __typeof__(cblas_saxpy) *saxpy;
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_simatcopy) *simatcopy;
    __typeof__(cblas_snrm2) *snrm2;
    __typeof__(cblas_somatcopy) *somatcopy;
    __typeof__(cblas_sscal) *sscal;
    __typeof__(cblas_strmm) *strmm;
    __typeof__(cblas_strsm) *strsm;
    __typeof__(LAPACKE_sgeqrf) *sgeqrf;
    __typeof__(LAPACKE_slarnv) *slarnv;
    __typeof__(LAPACKE_sorgqr) *sorgqr;
    __typeof__(LAPACKE_spotrf_work) *spotrf_work;
} qq_blas_functions;

/* Each runs on its caller's thread alone. */
extern qq_blas_functions qq_blas;

/* Fills in qq_blas, and maps the buffers for `threads` callers at once. It sets environment variables, so no
 * other thread may be at work. */
bool qq_blas_load(size_t threads, qf_error *err);

#endif
