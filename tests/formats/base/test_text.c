/* Text files as people save them. */
#include "formats/base/text.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

const char suite_name[] = "text";

enum { LIMIT = 1 << 20 };

static char *save(const char *text, bool gzipped) {
    char *path = scratch_path("text");
    gzFile file = gzopen(path, gzipped ? "wb" : "wbT");
    ck_assert(file && gzputs(file, text) >= 0 && gzclose(file) == Z_OK);
    return path;
}

static void assert_reads(const char *path, size_t limit, const char *expected) {
    qf_error err;
    qf_text text;
    assert_ok(qf_read_text(&text, path, limit, &err), err);
    ck_assert_uint_eq(text.size, strlen(expected));
    ck_assert(strcmp(text.data, expected) == 0);
    free(text.data);
}

static char *refusal(const char *path, size_t limit) {
    qf_error err;
    qf_text text;
    ck_assert(!qf_read_text(&text, path, limit, &err));
    ck_assert_ptr_null(text.data);
    assert_contains(err.text, path);
    return format_text("%s", err.text);
}

START_TEST(drops_only_a_leading_bom_and_the_cr_of_crlf) {
    static const char *const cases[][2] = {{"", ""},
                                           {"\uFEFF", ""},
                                           {"é 日本 😀\n", "é 日本 😀\n"},
                                           {"\uFEFFone\r\n\r\ntwo\r\n", "one\n\ntwo\n"},
                                           {"x\uFEFFy\rz\n\r", "x\uFEFFy\rz\n\r"}};
    for (size_t i = 0; i < QF_COUNT(cases); i++) assert_reads(save(cases[i][0], _i), LIMIT, cases[i][1]);
}
END_TEST

START_TEST(the_limit_is_exact) {
    static const size_t sizes[] = {2, 65535, 65536, 65537, 300000};
    for (size_t i = 0; i < QF_COUNT(sizes); i++) {
        char *text = memset(test_alloc(sizes[i] + 1, 1), 'x', sizes[i]), *path = save(text, _i);
        assert_reads(path, LIMIT, text);
        assert_reads(path, sizes[i], text);
        assert_contains(refusal(path, sizes[i] - 1), format_text("limit of %zu bytes", sizes[i] - 1));
    }
}
END_TEST

START_TEST(names_the_line_that_is_not_utf8) {
    /* Latin-1, a stray continuation, cut off, overlong, a surrogate, and past U+10FFFF. */
    static const char *const bad[] = {"\xE9 x",   "\x80",         "\xE6\x97",
                                      "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"};
    for (size_t i = 0; i < QF_COUNT(bad); i++)
        assert_contains(refusal(save(format_text("one\r\ntwo\n%s", bad[i]), false), LIMIT),
                        "line 3 is not UTF-8");
    write_file(scratch_path("utf16"), "h\0i\0", 4);
    assert_contains(refusal(scratch_path("utf16"), LIMIT), "(byte 0x00); save it as UTF-8");
}
END_TEST

START_TEST(refuses_cut_off_gzip) {
    char *path = save("a line of text\n", true);
    size_t size;
    read_file(path, &size);
    while (--size >= 2) {
        ck_assert_int_eq(truncate(path, (off_t)size), 0);
        assert_contains(refusal(path, LIMIT), "cut-off gzip");
    }
}
END_TEST

START_TEST(says_why_a_path_cannot_be_read) {
    assert_contains(refusal(scratch_path("absent"), LIMIT), "No such file");
    assert_contains(refusal(scratch_path(""), LIMIT), "Is a directory");
}
END_TEST

START_TEST(reads_a_pipe_on_standard_input) {
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(write(ends[1], "piped\r\n", 7), 7);
    close(ends[1]);
    ck_assert_int_eq(dup2(ends[0], STDIN_FILENO), STDIN_FILENO);
    assert_reads(NULL, LIMIT, "piped\n");
}
END_TEST

START_TEST(a_text_without_lf_has_its_lines_end_in_cr) {
    assert_reads(save("a\rb\r", false), LIMIT, "a\nb\n");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, a_text_without_lf_has_its_lines_end_in_cr);
    add_both_ways(tests, drops_only_a_leading_bom_and_the_cr_of_crlf); /* plain, gzipped */
    add_both_ways(tests, the_limit_is_exact);
    tcase_add_test(tests, names_the_line_that_is_not_utf8);
    tcase_add_test(tests, refuses_cut_off_gzip);
    tcase_add_test(tests, says_why_a_path_cannot_be_read);
    tcase_add_test(tests, reads_a_pipe_on_standard_input);
}
