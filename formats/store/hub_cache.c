#include "formats/store/hub_cache.h"

#include "formats/base/text.h"

#include <stdlib.h>
#include <string.h>

/* The variables in the order that huggingface_hub consults them. */
static bool cache_directory(qf_path *cache, qf_error *err) {
    static const char *const places[][2] = {{"HF_HUB_CACHE", ""},
                                            {"HUGGINGFACE_HUB_CACHE", ""},
                                            {"HF_HOME", "/hub"},
                                            {"XDG_CACHE_HOME", "/huggingface/hub"},
                                            {"HOME", "/.cache/huggingface/hub"}};
    for (size_t i = 0; i < QF_COUNT(places); i++) {
        const char *root = getenv(places[i][0]);
        if (root && root[0]) return qf_path_format(cache, err, "%s%s", root, places[i][1]);
    }
    return qf_path_format(cache, err, ".cache/huggingface/hub");
}

static bool name_repository(qf_path *repository, qf_path *cache, const char *name, qf_error *err) {
    int first = (int)strcspn(name, "/");
    return cache_directory(cache, err) &&
           qf_path_format(repository, err, "%s/models--%.*s%s%s", cache->text, first, name,
                          name[first] ? "--" : "", name + first + !!name[first]);
}

bool qf_is_hub_name(const char *text) {
    const char *slash = strchr(text, '/');
    if (slash) return slash != text && slash[1] && !strchr(slash + 1, '/') && text[0] != '.';
    qf_path repository, cache;
    qf_error too_long;
    return name_repository(&repository, &cache, text, &too_long) && qf_is_directory(repository.text);
}

bool qf_find_in_hub_cache(qf_path *snapshot, const char *name, qf_error *err) {
    qf_path cache, repository, reference;
    if (!name_repository(&repository, &cache, name, err) ||
        !qf_path_join(&reference, repository.text, "refs/main", err))
        return false;
    if (!qf_is_directory(repository.text))
        return qf_fail(err,
                       "%s: no such file or directory, and no such model in the Hugging Face cache (%s); "
                       "download it first",
                       name, cache.text);
    qf_text commit;
    if (!qf_read_text(&commit, reference.text, 256, err)) return false;
    commit.data[strspn(commit.data, "0123456789abcdef")] = '\0';
    bool ok = qf_path_format(snapshot, err, "%s/snapshots/%s", repository.text, commit.data);
    free(commit.data);
    return ok;
}
