/* This works on the text, since parsing and writing it again would respell Python's numbers. */
#include "quantize/source/local_paths.h"

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

/* The start of a string, without its quotes and with its escapes as written. */
typedef struct {
    char text[256];
} excerpt;

static bool matches_any(const excerpt *string, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, string->text, FNM_NOESCAPE) != 0) patterns++;
    return *patterns != NULL;
}

#define MATCHES(string, ...) matches_any(string, (const char *const[]){__VA_ARGS__, NULL})

static bool is_local_path(const excerpt *key, const excerpt *value) {
    if (MATCHES(key, "content", "*_token", "*_tokens", "*template", "stop*")) return false;
    if (MATCHES(value, "/[!/]*/*", "\\/*/*", "~*/*", "./?*", "../?*", "[A-Za-z]:[\\/]*", "\\\\\\\\?*",
                "file:/*"))
        return true;
    /* Where a path is expected, all that can't be a name on the hub or on the web is one. */
    return MATCHES(key, "*path", "*_file", "*_dir", "*model_name", "*base_model") &&
           MATCHES(value, "/?*", "*/*/*", "*\\\\*") && !MATCHES(value, "http://*", "https://*");
}

/* The position after the string that starts at `start`. */
static size_t string_end(const char *json, size_t size, size_t start) {
    size_t at = start + 1;
    while (at < size && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
    return at < size ? at + 1 : size;
}

static bool is_key(const char *json, size_t size, size_t end) {
    while (end < size && strchr(" \t\r\n", json[end])) end++;
    return end < size && json[end] == ':';
}

size_t qq_drop_local_paths(char *out, const char *json, size_t size) {
    excerpt key = {""}; /* the latest, which also stands for the strings of a list */
    char *to = out;
    for (size_t at = 0, end; at < size; at = end) {
        end = json[at] == '"' ? string_end(json, size, at) : at + 1;
        const char *piece = json + at;
        size_t length = end - at;
        if (length > 2) {
            excerpt string = {""};
            memcpy(string.text, piece + 1,
                   length - 2 < sizeof string.text ? length - 2 : sizeof string.text - 1);
            if (is_key(json, size, end)) {
                key = string;
            } else if (is_local_path(&key, &string)) {
                piece = MATCHES(&key, "*_file") && length > strlen("null") ? "null" : "\"\"";
                length = strlen(piece);
            }
        }
        to = mempcpy(to, piece, length);
    }
    return (size_t)(to - out);
}
