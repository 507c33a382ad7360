/* The order in which layers run. A visit is one run of one layer, with a cache of its own. Most models visit
 * each layer once. */
#ifndef FORMATS_MODEL_VISITS_H
#define FORMATS_MODEL_VISITS_H

#include "formats/model/architecture.h"

static inline bool qf_revisits_layers(const qf_config *c) {
    return c->architecture->count_visits != NULL;
}

static inline size_t qf_visit_count(const qf_config *c) {
    return qf_revisits_layers(c) ? c->architecture->count_visits(c) : c->layers;
}

static inline size_t qf_layer_of_visit(const qf_config *c, size_t visit) {
    return qf_revisits_layers(c) ? c->architecture->layer_of_visit(c, visit) : visit;
}

#endif
