/* TopoGPT2's feed-forward block: a quaternion network on a torus, beside routed experts. */
#ifndef FORMATS_FAMILIES_TOPOGPT2_H
#define FORMATS_FAMILIES_TOPOGPT2_H

#include "formats/model/config.h"

enum { QF_QUATERNION = 4 };

/* Its own roles. A quaternion matrix is four, for w, x, y and z. A spectral layer is two of those, the real
 * and the imaginary. */
enum {
    QF_TORUS_PLACING_BIAS,
    QF_TORUS_ANGLES,
    QF_TORUS_NODES,
    QF_TORUS_EDGES,
    QF_TORUS_NODE_NET_BIAS,
    QF_TORUS_READOUT_UP,
    QF_TORUS_READOUT_DOWN,
    QF_TORUS_PLACING,
    QF_TORUS_NODE_NET = QF_TORUS_PLACING + QF_QUATERNION,
    QF_TORUS_SPECTRAL = QF_TORUS_NODE_NET + QF_QUATERNION,
};

typedef struct {
    size_t rings, angles, spectral_layers;
} qf_torus;

static inline qf_torus qf_torus_of(const qf_config *c) {
    return (qf_torus){c->own[0], c->own[1], c->own[2]};
}

/* The frequencies of a real Fourier transform over the torus. */
static inline size_t qf_torus_bins(const qf_torus *torus) {
    return torus->rings * (torus->angles / 2 + 1);
}

#endif
