#include "quantize/export/gguf/merges.h"

#include "quantize/base/json_build.h"

#include <string.h>

#define MERGED_LAST (-1e9)

/* From the last merge to the first, so that a token keeps the rank of its earliest. */
json_t *qq_scores_from_merges(const json_t *vocab, const json_t *merges, size_t count) {
    json_t *scores = json_array();
    for (size_t id = 0; id < count; id++) scores = qq_json_append(scores, json_real(MERGED_LAST));
    for (size_t rank = json_array_size(merges); scores && rank-- > 0;) {
        const char *left = json_string_value(json_array_get(merges, rank)), *space = strchr(left, ' ');
        json_t *joined = json_sprintf("%.*s%s", (int)(space - left), left, space + 1);
        if (!joined) {
            json_decref(scores);
            return NULL;
        }
        size_t id = (size_t)json_number_value(json_object_get(vocab, json_string_value(joined)));
        json_real_set(json_array_get(scores, id), -(double)rank);
        json_decref(joined);
    }
    return scores;
}
