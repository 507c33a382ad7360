#include "tests/support/inputs.h"

#include "formats/open/open.h"
#include "formats/store/store.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

char *requote(const char *text) {
    char *copy = format_text("%s", text);
    for (char *at = copy; (at = strchr(at, '\''));) *at = '"';
    return copy;
}

char *nested_path(const char *name) {
    for (const char *end = strchr(name, '/'); end; end = strchr(end + 1, '/')) {
        char *parent = scratch_path(format_text("%.*s", (int)(end - name), name));
        ck_assert(mkdir(parent, 0777) == 0 || errno == EEXIST);
    }
    return scratch_path(name);
}

void save_as_on_windows(const char *path) {
    const char *text = read_file(path, NULL);
    char *saved = test_alloc(2 * strlen(text) + 4, 1), *end = stpcpy(saved, "\xEF\xBB\xBF");
    for (; *text; text++) {
        if (*text == '\n') *end++ = '\r';
        *end++ = *text;
    }
    write_text(path, saved);
}

char *store_refusal(const char *path) {
    qf_error err;
    qf_store store;
    ck_assert_msg(!qf_store_open(&store, path, &err), "%s was accepted", path);
    return format_text("%s", err.text);
}
