/* Export to a GGUF file that llama.cpp runs: see docs/other-programs.md. */
#include "formats/model/rope.h"
#include "quantize/base/json_build.h"
#include "quantize/base/stamp.h"
#include "quantize/export/gguf/config.h"
#include "quantize/export/gguf/header.h"
#include "quantize/export/gguf/tensor.h"
#include "quantize/export/gguf/tokenizer.h"
#include "quantize/export/slots.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { QUANTIZATION_VERSION = 2 };

typedef struct {
    const qf_model *model;
    const qq_gguf_family *family;
    qq_gguf_listing *listings;
    qq_gguf_content *contents;
    size_t count;
    qf_mapping divisors; /* f32 */
} layout;

/* Layout */

static const qq_gguf_type *float_type(const qf_encoding *encoding) {
    qf_error never;
    return qq_gguf_type_for(&(qf_tensor){.encoding = encoding}, &never);
}

static qq_gguf_listing *add(layout *l, qq_gguf_content content, size_t rank, const qq_gguf_type *type) {
    l->contents[l->count] = content;
    l->listings[l->count] = (qq_gguf_listing){"", rank, content.tensor.rows, content.tensor.cols, type};
    return &l->listings[l->count++];
}

/* NULL unless the head has column scales and nothing else around its codes. Those can move into the norm
 * before it. A tied embedding has no such norm, so it is written a second time, as floats. */
static const qf_tensor *scaled_head(const qf_model *model) {
    const qf_tensor *head = &model->shared.role[QF_ROLE_HEAD].tensor;
    return head->has_column_scales && !head->rotation && !head->outliers && !head->rank ? head : NULL;
}

static bool add_slot(layout *l, const qq_slot *slot, qf_error *err) {
    const qf_tensor *head = scaled_head(l->model);
    qq_gguf_content content = {head && slot->role == QF_ROLE_HEAD ? qf_bare(*head) : slot->tensor,
                               qq_gguf_paired_head(l->family, slot->role, l->model->config.head_dim),
                               slot->role == QF_ROLE_FINAL_NORM ? head : NULL};
    const qq_gguf_type *type = slot->rank == 1 || slot->role == QF_ROLE_POSITIONS ? float_type(&qf_f32)
                               : head && l->model->tied && slot->role == QF_ROLE_EMBEDDING
                                   ? float_type(&qf_f16)
                                   : qq_gguf_type_for(&content.tensor, err);
    if (!type)
        return qf_fail_in(
            err, "convert the original again with --for gguf, since tensor %s can't be exported", slot->name);
    qq_gguf_listing *listing = add(l, content, slot->rank, type);
    qq_gguf_name(listing->name, sizeof listing->name,
                 (qq_gguf_place){slot->role, slot->layer, slot->is_bias});
    return true;
}

static bool add_divisors(layout *l, qf_error *err) {
    const qf_config *config = &l->model->config;
    qf_rope plain = {.width = config->ropes[0].width, .theta = config->ropes[0].theta, .factor = 1};
    float divisors[QF_MAX_HEAD_DIM / 2];
    size_t count = config->head_dim / 2;
    for (size_t i = 0; i < count; i++)
        divisors[i] = (float)(qf_rope_frequency(&plain, i) / qf_rope_frequency(&config->ropes[0], i));
    if (!qf_map_copy(&l->divisors, divisors, count * sizeof *divisors, err)) return false;
    qq_gguf_content content = {.tensor = {&qf_f32, 1, count, .part[QF_PART_VALUES] = l->divisors.data}};
    qq_gguf_listing *listing = add(l, content, 1, float_type(&qf_f32));
    snprintf(listing->name, sizeof listing->name, QQ_GGUF_DIVISORS);
    return true;
}

static bool add_slots(layout *l, qq_slot *slots, size_t count, qf_error *err) {
    if (l->model->tied && scaled_head(l->model))
        slots[count++] = (qq_slot){QF_ROLE_HEAD, .rank = 2, .name = slots[0].name};
    l->listings = qf_alloc(count + 1, sizeof *l->listings, err);
    l->contents = qf_alloc(count + 1, sizeof *l->contents, err);
    if (!l->listings || !l->contents) return false;
    for (size_t i = 0; i < count; i++)
        if (!add_slot(l, &slots[i], err)) return false;
    return !qq_needs_divisors(&l->model->config) || add_divisors(l, err);
}

/* Release the layout even if this fails. */
static bool lay_out(layout *l, const qq_source *source, qf_error *err) {
    *l = (layout){&source->model, .family = qq_gguf_family_for(&source->model.config, err)};
    if (source->store.kind == QF_STORE_GGUF) return qf_fail(err, "it is a GGUF already");
    size_t count;
    qq_slot *slots = l->family ? qq_list_slots(l->model, &count, err) : NULL;
    bool ok = slots && add_slots(l, slots, count, err);
    free(slots);
    return ok;
}

static void release_layout(layout *l) {
    free(l->listings);
    free(l->contents);
    qf_unmap_file(&l->divisors);
}

static size_t padded_bytes(const qq_gguf_listing *listing) {
    return qf_round_up(qq_gguf_listed_bytes(listing), QQ_GGUF_ALIGNMENT);
}

static size_t data_bytes(const layout *l) {
    size_t bytes = 0;
    for (size_t i = 0; i < l->count; i++) bytes += padded_bytes(&l->listings[i]);
    return bytes;
}

static bool plan(const qq_source *source, size_t *bytes, qf_error *err) {
    layout l;
    bool ok = lay_out(&l, source, err);
    *bytes = data_bytes(&l);
    release_layout(&l);
    return ok;
}

/* Writing */

static void warn_of_growth(const layout *l, json_t *warnings) {
    if (l->model->tied && scaled_head(l->model))
        json_array_append_new(warnings,
                              json_string("GGUF has no column scales, so the tied embedding is written "
                                          "again as F16; convert with --for gguf for a smaller file"));
    for (size_t i = 0; i < l->count; i++) {
        const qf_tensor *t = &l->contents[i].tensor;
        const qq_gguf_type *type = l->listings[i].type;
        if (!type->pack || type->encoding->bits == t->encoding->bits) continue;
        json_array_append_new(warnings,
                              json_sprintf("the narrowest type of GGUF that holds %s in rows of %zu is %s, "
                                           "so such tensors keep their codes but take more room",
                                           qq_name_type(qq_type_of(t)).text, t->cols, type->name));
        return;
    }
}

/* That of the most weights in the layers. */
static const qq_gguf_type *main_type(const layout *l) {
    const qq_gguf_type *commonest = qq_gguf_types;
    size_t most = 0;
    for (const qq_gguf_type *type = qq_gguf_types; type < qq_gguf_types + qq_gguf_type_count; type++) {
        size_t weights = 0;
        for (const qq_gguf_listing *t = l->listings; t < l->listings + l->count; t++)
            if (t->type == type && strncmp(t->name, "blk.", strlen("blk.")) == 0)
                weights += t->rows * t->cols;
        if (weights > most) commonest = type;
        most = qf_max(most, weights);
    }
    return commonest;
}

static json_t *describe(const qq_export_job *job, const layout *l, qf_error *err) {
    const qf_store *store = &job->source->store;
    json_t *tokenizer = qq_tokenizer_to_gguf(store, l->model->config.vocab, job->result->warnings, err);
    if (!tokenizer) return NULL;
    json_t *general = json_pack(
        "{ss ss ss* si si}", "qquant.checksum", QQ_BLANK_STAMP, "general.type", "model", "general.name",
        json_string_value(qf_json_get(qf_json_get(store->manifest, "source"), "name")), "general.file_type",
        (int)main_type(l)->file_type, "general.quantization_version", QUANTIZATION_VERSION);
    json_t *metadata =
        qq_json_merge(qq_json_merge(qq_config_to_gguf(&l->model->config, l->family), general), tokenizer);
    if (!metadata) qf_set_error(err, "out of memory");
    return metadata;
}

static bool write_layout(const qq_export_job *job, const layout *l, qf_error *err) {
    size_t offset;
    json_t *metadata = describe(job, l, err);
    char *header = metadata ? qq_gguf_spell_header(metadata, l->listings, l->count, &offset, err) : NULL;
    json_decref(metadata);
    if (!header) return false;
    qf_writer file;
    bool ok = qf_writer_open(&file, job->directory, QF_STAGED_FILE, offset + data_bytes(l), err) &&
              qf_writer_put(&file, 0, header, offset, err);
    free(header);
    for (size_t i = 0; ok && i < l->count; offset += padded_bytes(&l->listings[i++]))
        ok = qq_write_gguf_tensor(job, &file, offset, &l->listings[i], &l->contents[i], err);
    ok = ok && qf_writer_finish(&file, err);
    qf_writer_close(&file);
    return ok;
}

static bool write_file(const qq_export_job *job, qf_error *err) {
    layout l;
    qf_path file;
    bool ok = lay_out(&l, job->source, err) && write_layout(job, &l, err) &&
              qf_path_join(&file, job->directory, QF_STAGED_FILE, err) && qq_stamp_file(file.text, 0, err);
    if (ok) warn_of_growth(&l, job->result->warnings);
    release_layout(&l);
    return ok;
}

static bool may_replace(const char *path, qf_error *err) {
    return (qf_is_gguf(path) && qq_is_stamped(path, 0)) ||
           qf_fail(err,
                   "%s is not a GGUF file as qquant exported it, and is never replaced; choose a new name",
                   path);
}

const qq_export_format qq_gguf_format = {"gguf", plan, write_file, may_replace, true};
