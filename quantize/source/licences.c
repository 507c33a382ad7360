#include "quantize/source/licences.h"

#include "formats/base/file.h"
#include "formats/base/text.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LICENCE_BYTES = 1 << 20, TELLING_PHRASES = 2 };

#define STEM "@(licen[cs]e?(s)|copying|notice?(s)|use_policy)"
#define SEPARATOR "[-_. ]"
#define QUALIFIER                                                                                            \
    "@(agreement|code|data|model?(s)|weights|third|party|thirdparty|lesser|lib|community|research|en|zh|cn|" \
    "apache|mit|bsd|?([al])gpl|mpl|cc|by|nc|nd|sa|?(open)rail|llama|gemma|qwen|deepseek|txt|md|rst|htm?(l)|" \
    "?(v)[0-9])"

static bool matches(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

bool qq_is_licence_name(const char *name) {
    if (matches("licen[cs]e?(" SEPARATOR "agreement).@(pdf|docx|rtf)", name)) return true;
    qf_path words;
    qf_error too_long;
    if (!qf_path_format(&words, &too_long, "%s", name) || !matches(STEM "?(" SEPARATOR "*)", name))
        return false;
    char *rest;
    strtok_r(words.text + (matches("use_*", name) ? strlen("use_") : 0), "-_. ", &rest);
    for (const char *word; (word = strtok_r(NULL, "-_. ", &rest));)
        if (!matches(QUALIFIER "?(?(v)[0-9])", word)) return false;
    return true;
}

static bool has_licence_wording(const char *text) {
    static const char *const phrases[] = {"warrant",      "liabilit",       "redistribut",
                                          "hereby grant", "licensed under", "derivative work",
                                          "royalty-free", "许可",           "授予"};
    size_t found = 0;
    for (size_t i = 0; i < QF_COUNT(phrases); i++) found += strcasestr(text, phrases[i]) != NULL;
    return found >= TELLING_PHRASES;
}

bool qq_is_licence(const char *directory, const char *name) {
    if (qq_is_licence_name(name)) return true;
    if (!matches(STEM SEPARATOR "*", name) ||
        matches("*@(key|serial|secret|token|.lic|.bak|~)?(s)?(.*)", name))
        return false;
    qf_path path;
    qf_text text;
    qf_error not_text;
    if (!qf_has_file(directory, name) || !qf_path_join(&path, directory, name, &not_text) ||
        !qf_read_text(&text, path.text, MAX_LICENCE_BYTES, &not_text))
        return false;
    bool is_licence = has_licence_wording(text.data);
    free(text.data);
    return is_licence;
}
