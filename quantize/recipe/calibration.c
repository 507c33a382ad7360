#include "quantize/recipe/calibration.h"

#include "formats/base/file.h"
#include "runner/generate/scoring.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Sampling is decoding, which costs far more a token than the calibration itself. */
enum { DEFAULT_TOKENS = 32768, DEFAULT_OWN_TOKENS = 16384 };

enum { MOST_TARGET = 64 }; /* bits, or nats */

/* In the order of their bits. */
static const char *const method_names[] = {"search", "feedback", "correction", "scaling", "rotation"};

bool qq_calibrates(const qq_calibration *c) {
    return c->text_name || c->tokens || c->methods_given || c->outlier_share > 0 || c->rank ||
           qq_has_target(c);
}

bool qq_calibration_load(qq_calibration *c, qf_error *err) {
    return !c->text_name || strcasecmp(c->text_name, QQ_OWN_TEXT) == 0 ||
           qf_read_text(&c->text, c->text_name, QR_MAX_SCORED_BYTES, err);
}

size_t qq_calibration_tokens(const qq_calibration *c) {
    if (c->tokens) return c->tokens;
    return c->text.data ? DEFAULT_TOKENS : DEFAULT_OWN_TOKENS;
}

int64_t qq_calibration_text_id(const qq_calibration *c) {
    return c->text.data ? (int64_t)qf_crc32(c->text.data, c->text.size) : -1;
}

static unsigned find_method(const char *word, size_t length) {
    for (size_t i = 0; i < QF_COUNT(method_names); i++)
        if (strlen(method_names[i]) == length && strncasecmp(word, method_names[i], length) == 0)
            return 1U << i;
    return 0;
}

bool qq_parse_methods(qq_calibration *c, const char *text, qf_error *err) {
    c->skipped_methods = QQ_ALL_METHODS;
    c->methods_given = true;
    if (strcasecmp(text, "none") == 0) return true;
    for (const char *word = text;; word++) {
        size_t length = strcspn(word, ",");
        if (!find_method(word, length))
            return qf_fail(
                err, "'%.*s' is not a step; use none, or some of search,feedback,correction,scaling,rotation",
                (int)length, word);
        c->skipped_methods &= ~find_method(word, length);
        word += length;
        if (!*word) return true;
    }
}

/* The bytes in a unit such as "M", "MB" or "MiB"; 0 if it is none. */
static double unit_bytes(const char *unit) {
    static const char prefixes[] = "kmgt";
    if (!*unit || strcasecmp(unit, "b") == 0) return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    bool binary = strcasecmp(unit + 1, "ib") == 0;
    if (!prefix || (unit[1] && !binary && strcasecmp(unit + 1, "b") != 0)) return 0;
    return pow(binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
}

bool qq_parse_target(qq_target *target, qq_target_kind kind, const char *text, qf_error *err) {
    char *unit;
    *target = (qq_target){kind, strtod(text, &unit)};
    if (kind != QQ_TARGET_SIZE)
        return (!*unit && target->value > 0 && target->value <= MOST_TARGET) ||
               qf_fail(err, "'%s' is not a number above 0 and up to %d", text, MOST_TARGET);
    target->value =
        floor(target->value * unit_bytes(unit + strspn(unit, " ")) + 1e-3); /* 0.7 * 1000 falls just short */
    return (target->value >= 1 && target->value <= 0x1p53) ||
           qf_fail(err, "'%s' is not a size, such as 80MB, 1.5GiB or a count of bytes", text);
}

json_t *qq_calibration_json(const qq_calibration *c) {
    char steps[64] = "";
    for (size_t i = 0, used = 0; i < QF_COUNT(method_names); i++)
        if (qq_uses_method(c, 1U << i))
            used +=
                (size_t)snprintf(steps + used, sizeof steps - used, "%s%s", used ? "," : "", method_names[i]);
    json_t *crc = c->text.data ? json_integer(qq_calibration_text_id(c)) : json_null();
    return json_pack("{so sI ss sf sI}", "text_crc32", crc, "tokens", (json_int_t)qq_calibration_tokens(c),
                     "steps", steps[0] ? steps : "none", "outliers", c->outlier_share, "rank",
                     (json_int_t)c->rank);
}

static bool read_count(const json_t *value, const char *key, size_t least, size_t most, size_t *count,
                       qf_error *err) {
    return (qf_json_to_size(value, count) && *count >= least && *count <= most) ||
           qf_fail(err, "%s must be a whole number from %zu to %zu", key, least, most);
}

/* jansson names a key that is missing or unknown, but not one of the wrong type. */
bool qq_calibration_replay(qq_calibration *c, json_t *saved, qf_error *err) {
    json_t *crc_json, *tokens_json, *steps, *outliers, *rank_json;
    json_error_t problem;
    if (json_unpack_ex(saved, &problem, JSON_STRICT, "{so so so so so}", "text_crc32", &crc_json, "tokens",
                       &tokens_json, "steps", &steps, "outliers", &outliers, "rank", &rank_json))
        return qf_fail(err, "%s", problem.text);
    size_t crc = 0, tokens, rank;
    double share = json_number_value(outliers);
    if ((!json_is_null(crc_json) && !read_count(crc_json, "text_crc32", 0, UINT32_MAX, &crc, err)) ||
        !read_count(tokens_json, "tokens", QQ_MIN_CALIBRATION_TOKENS, QQ_MAX_CALIBRATION_TOKENS, &tokens,
                    err) ||
        !read_count(rank_json, "rank", 0, QQ_MAX_RANK, &rank, err))
        return false;
    if (!json_is_number(outliers) || share < 0 || share > QQ_MAX_OUTLIER_SHARE)
        return qf_fail(err, "outliers must be a number from 0 to %g", QQ_MAX_OUTLIER_SHARE);
    if (!json_is_string(steps)) return qf_fail(err, "steps must be a string, such as \"search,feedback\"");
    if (!c->tokens) c->tokens = tokens;
    if (!c->rank_given) c->rank = rank;
    if (!c->outliers_given) c->outlier_share = share;
    c->is_replayed = true;
    c->replayed_text = json_is_null(crc_json) ? -1 : (int64_t)crc;
    return c->methods_given || qq_parse_methods(c, json_string_value(steps), err) || qf_fail_in(err, "steps");
}

json_t *qq_target_json(qq_target target) {
    static const char *const keys[QQ_TARGET_KINDS] = {
        [QQ_TARGET_BPW] = "bits_per_weight", [QQ_TARGET_SIZE] = "total_bytes", [QQ_TARGET_KL] = "max_kl"};
    return json_pack("{sf}", keys[target.kind], target.value);
}
