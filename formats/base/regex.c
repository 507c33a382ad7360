#include "formats/base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MOST_STEPS = 10000 };

bool qf_regex_matches(const char *expression, const char *text, bool *matches) {
    int status;
    PCRE2_SIZE position;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, PCRE2_ANCHORED, &status,
                                     &position, NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    status = code && match && limits && pcre2_set_match_limit(limits, MOST_STEPS) == 0
                 ? pcre2_match(code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, match, limits)
                 : PCRE2_ERROR_NULL;
    pcre2_match_context_free(limits);
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    *matches = status >= 0;
    return status >= PCRE2_ERROR_NOMATCH;
}
