#include "runner/text/sentencepiece.h"

#include "pack/vectorize.h"
#include "runner/text/component.h"
#include "runner/text/scored_merges.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The wire format */

enum { VARINT = 0, FIXED64 = 1, SIZED = 2, FIXED32 = 5 };
#define TAG(number, wire) ((number) << 3 | (wire))

typedef struct {
    uint64_t tag, number; /* the second of a VARINT */
    qr_span bytes;        /* of the others */
} field;

static bool take_varint(qr_span *rest, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < rest->size && i < 10; i++) {
        *number |= (uint64_t)(rest->data[i] & 0x7F) << (7 * i);
        if (rest->data[i] & 0x80) continue;
        *rest = qr_span_slice(*rest, i + 1, rest->size);
        return true;
    }
    return false;
}

static bool take_field(qr_span *rest, field *f) {
    *f = (field){0};
    if (!take_varint(rest, &f->tag)) return false;
    uint64_t wire = f->tag & 7, size = wire == FIXED32 ? 4 : 8;
    if (wire == VARINT) return take_varint(rest, &f->number);
    if ((wire == SIZED ? !take_varint(rest, &size) : wire != FIXED32 && wire != FIXED64) || size > rest->size)
        return false;
    f->bytes = qr_span_slice(*rest, 0, size);
    *rest = qr_span_slice(*rest, size, rest->size);
    return true;
}

static bool is_whole(qr_span message) {
    for (field f; message.size;)
        if (!take_field(&message, &f)) return false;
    return true;
}

/* The last field with that tag, or one with no bytes and the fallback. */
static field find_field(qr_span message, uint64_t tag, uint64_t fallback) {
    field found = {.number = fallback};
    for (field f; message.size && take_field(&message, &f);)
        if (f.tag == tag) found = f;
    return found;
}

/* The model */

enum { PIECE = TAG(1, SIZED), TRAINER = TAG(2, SIZED), NORMALIZER = TAG(3, SIZED) };
enum { PIECE_TEXT = TAG(1, SIZED), PIECE_SCORE = TAG(2, FIXED32), PIECE_TYPE = TAG(3, VARINT) };
enum {
    MODEL_TYPE = TAG(3, VARINT),
    SPACE_IS_SUFFIX = TAG(24, VARINT),
    BYTE_FALLBACK = TAG(35, VARINT),
    UNKNOWN_ID = TAG(40, VARINT),
    BOS_ID = TAG(41, VARINT),
    EOS_ID = TAG(42, VARINT)
};
enum {
    CHARACTER_MAP = TAG(2, SIZED),
    ADDS_PREFIX = TAG(3, VARINT),
    TRIMS_SPACES = TAG(4, VARINT),
    MARKS_SPACES = TAG(5, VARINT)
};
enum { UNIGRAM = 1, BPE };
enum { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED };

typedef struct {
    const qr_tokenizer_config *settings;
    bool is_llama; /* read by transformers' class of that name */
    qr_span trainer, normalizer;
    json_t *spellings, *scores; /* by id */
    json_t *vocab, *ordinary;   /* {spelling: id}, of all pieces and of those that merges make */
    json_t *added, *whole;      /* the second: spellings that are cut out of words */
    qf_error *err;
} reader;

static bool check_kind(const reader *r) {
    if (find_field(r->trainer, MODEL_TYPE, UNIGRAM).number != BPE)
        return qf_fail(r->err, "a Unigram, word or character model is not supported, only BPE");
    if (find_field(r->normalizer, CHARACTER_MAP, 0).bytes.size)
        return qf_fail(r->err, "a precompiled normalization rule is not supported, only \"identity\"");
    if (find_field(r->trainer, SPACE_IS_SUFFIX, false).number ||
        !find_field(r->normalizer, MARKS_SPACES, true).number)
        return qf_fail(r->err, "a model that doesn't mark the space before a word is not supported");
    return true;
}

/* transformers lets the settings give a piece another spelling, unless it uses the Llama class. */
static json_t *spell(const reader *r, qr_span text, size_t id) {
    char key[24];
    snprintf(key, sizeof key, "%zu", id);
    json_t *listed =
        qr_spelling_of(json_object_get(json_object_get(r->settings->json, "added_tokens_decoder"), key));
    return listed && !r->is_llama ? json_incref(listed) : json_stringn_nocheck(text.data, text.size);
}

static bool add_piece(reader *r, json_t *spelling, json_int_t id, uint64_t type) {
    const char *text = json_string_value(spelling);
    if (json_object_get(r->vocab, text)) return qf_fail(r->err, "it is spelled as an earlier one is");
    bool is_special = type == CONTROL || type == UNKNOWN;
    int failed = json_object_set_new(r->vocab, text, json_integer(id));
    if (type == NORMAL) failed |= json_object_set_new(r->ordinary, text, json_integer(id));
    if (type == USER_DEFINED && !r->is_llama)
        failed |= json_array_append(r->whole, spelling);
    else if (type == USER_DEFINED || is_special)
        failed |= json_array_append_new(r->added, json_pack("{sI sO sb sb}", "id", id, "content", spelling,
                                                            "normalized", false, "special", is_special));
    return !failed || qf_fail(r->err, "out of memory");
}

static bool read_piece(reader *r, qr_span piece, size_t id) {
    qr_span text = find_field(piece, PIECE_TEXT, 0).bytes, stored = find_field(piece, PIECE_SCORE, 0).bytes;
    float score = 0;
    if (stored.size) memcpy(&score, stored.data, sizeof score);
    if (!is_whole(piece) || !text.size || !isfinite(score)) return qf_fail(r->err, "it is damaged");
    if (id == QR_MAX_IDS) return qf_fail(r->err, "more than the limit of %d ids", QR_MAX_IDS);
    if (text.size > QR_MAX_STRING_BYTES)
        return qf_fail(r->err, "it is over the limit of %d bytes", QR_MAX_STRING_BYTES);
    if (memchr(text.data, 0, text.size)) return qf_fail(r->err, "a NUL is not supported");
    if (!qf_check_utf8(text.data, text.size, r->err)) return qf_fail(r->err, "it is not UTF-8");
    if (json_array_append_new(r->spellings, spell(r, text, id)) ||
        json_array_append_new(r->scores, json_real(score)))
        return qf_fail(r->err, "out of memory");
    return add_piece(r, json_array_get(r->spellings, id), (json_int_t)id,
                     find_field(piece, PIECE_TYPE, NORMAL).number);
}

static bool read_pieces(reader *r, qr_span model) {
    size_t id = 0;
    for (field f; model.size && take_field(&model, &f);)
        if (f.tag == PIECE && !read_piece(r, f.bytes, id++)) return qf_fail_in(r->err, "piece %zu", id - 1);
    return true;
}

/* The stages */

/* Any of the spellings, the longer before its own start. */
static json_t *split_out(const json_t *spellings, qf_error *err) {
    qr_bytes regex = {0};
    size_t longest = 0, i;
    json_t *spelling;
    bool ok = true;
    json_array_foreach (spellings, i, spelling) longest = qf_max(longest, json_string_length(spelling));
    for (size_t size = longest; size > 0 && regex.size <= QR_MAX_STRING_BYTES; size--)
        json_array_foreach (spellings, i, spelling) {
            if (json_string_length(spelling) != size) continue;
            for (const char *at = json_string_value(spelling); *at; at++)
                ok = ok &&
                     qr_bytes_append(&regex, (qr_span){"\\", strchr("\\^$.|?*+()[]{}", *at) != NULL}, err) &&
                     qr_bytes_append(&regex, (qr_span){at, 1}, err);
            ok = ok && qr_bytes_append(&regex, (qr_span){"|", 1}, err);
        }
    if (regex.size) regex.data[regex.size - 1] = '\0';
    json_t *stage = ok ? qr_split_stage(regex.size ? regex.data : "") : NULL;
    free(regex.data);
    return stage;
}

/* As in transformers, `legacy` decides whether text after an added token gets a space too, and only the
 * Llama class leaves it out where there is one already. */
static json_t *describe_stages(const reader *r, json_t *model) {
    bool adds_prefix = find_field(r->normalizer, ADDS_PREFIX, true).number,
         is_legacy = qr_tokenizer_config_flag(r->settings, "legacy", !r->is_llama);
    if (r->is_llama) adds_prefix = qr_tokenizer_config_flag(r->settings, "add_prefix_space", adds_prefix);
    json_t *normalizers = json_array(), *splitters = json_array();
    if (find_field(r->normalizer, TRIMS_SPACES, true).number)
        normalizers = qr_append(qr_append(normalizers, qr_replace_stage("Regex", "\\A +| +\\z", "")),
                                qr_replace_stage("Regex", " {2,}", " "));
    if (adds_prefix && (r->is_llama || !is_legacy))
        splitters = qr_append(splitters, qr_metaspace_stage(is_legacy ? "always" : "first"));
    else
        normalizers = qr_append(normalizers, qr_space_normalizer(adds_prefix));
    if (json_array_size(r->whole)) splitters = qr_append(splitters, split_out(r->whole, r->err));
    return json_pack("{sO s{ss so} s{ss so} so so}", "added_tokens", r->added, "normalizer", "type",
                     "Sequence", "normalizers", normalizers, "pre_tokenizer", "type", "Sequence",
                     "pretokenizers", splitters, "decoder", qr_space_decoder(adds_prefix), "model", model);
}

static json_t *piece_of(const reader *r, uint64_t tag, uint64_t fallback) {
    return json_array_get(r->spellings, find_field(r->trainer, tag, fallback).number);
}

static json_t *describe(const reader *r) {
    json_t *merges = qr_merges_from_scores(r->ordinary, r->scores, r->err),
           *unknown = piece_of(r, UNKNOWN_ID, 0);
    if (!merges) return NULL;
    json_t *description = describe_stages(
        r, json_pack("{ss sO? sb sb sb sO so}", "type", "BPE", "unk_token", unknown, "fuse_unk", true,
                     "byte_fallback", find_field(r->trainer, BYTE_FALLBACK, false).number != 0,
                     "ignore_merges", json_array_size(r->whole) > 0, "vocab", r->vocab, "merges", merges));
    if (json_object_set_new(description, QR_DEFAULT_NAMES,
                            json_pack("{sO* sO* sO*}", "bos_token", piece_of(r, BOS_ID, 1), "eos_token",
                                      piece_of(r, EOS_ID, 2), "unk_token", unknown)) == 0)
        return description;
    json_decref(description);
    qf_set_error(r->err, "out of memory");
    return NULL;
}

static bool find_parts(reader *r, qr_span model) {
    if (model.size > QR_MAX_TOKENIZER_BYTES)
        return qf_fail(r->err, "it is over the limit of %d bytes", QR_MAX_TOKENIZER_BYTES);
    if (model.size && isalnum((uint8_t)model.data[0]))
        return qf_fail(r->err, "it is text, and tiktoken's form is not supported");
    r->trainer = find_field(model, TRAINER, 0).bytes;
    r->normalizer = find_field(model, NORMALIZER, 0).bytes;
    return (r->trainer.data && r->normalizer.data && is_whole(model) && is_whole(r->trainer) &&
            is_whole(r->normalizer)) ||
           qf_fail(r->err, "it is cut off or damaged");
}

json_t *qr_describe_sentencepiece(const uint8_t *bytes, size_t size, const qr_tokenizer_config *settings,
                                  qf_error *err) {
    qr_span model = {(const char *)bytes, size};
    reader r = {settings,
                settings->kind && !settings->kind->is_byte_level,
                .spellings = json_array(),
                json_array(),
                json_object(),
                json_object(),
                json_array(),
                json_array(),
                err};
    json_t *description =
        find_parts(&r, model) && check_kind(&r) && read_pieces(&r, model) ? describe(&r) : NULL;
    json_t *const held[] = {r.spellings, r.scores, r.vocab, r.ordinary, r.added, r.whole};
    for (size_t i = 0; i < QF_COUNT(held); i++) json_decref(held[i]);
    return description;
}
