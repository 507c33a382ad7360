/* Directories that released versions converted. Never change one to make this pass. */
#include "tests/support/conversion.h"
#include "tests/support/recordings.h"

#include <glob.h>
#include <string.h>

const char suite_name[] = "frozen";

static glob_t frozen;

START_TEST(it_opens_whole_and_gives_the_same_logits) {
    const char *directory = format_text("%s/model", frozen.gl_pathv[_i]);
    recording r = load_recording(frozen.gl_pathv[_i]);
    assert_logits_near(replay(&r, directory, exact_options(NULL), 5), r.logits, r.tokens, r.vocab,
                       EXACT_TOLERANCE, directory);
    output_of(RUN("qquant", "verify", directory));
    output_of(RUN("qquant", "report", directory));
    ck_assert_str_eq(output_of(RUN("qrun", "tokenize", directory, "-p", "cab")), "[2, 19]\n");
}
END_TEST

START_TEST(every_encoding_and_part_is_frozen) {
    const char *manifests = "";
    for (size_t i = 0; i < frozen.gl_pathc; i++)
        manifests = format_text("%s%s", manifests,
                                read_file(format_text("%s/model/manifest.json", frozen.gl_pathv[i]), NULL));
    for (size_t id = 0; id < QF_ENCODING_COUNT; id++)
        assert_contains(manifests, format_text("\"encoding\": \"%s\"", qf_encodings[id]->name));
    for (qf_part part = 0; part < QF_PART_COUNT; part++)
        assert_contains(manifests, format_text("\"%s\": {", qf_part_names[part]));
    assert_contains(manifests, "\"rotation\": ");
}
END_TEST

void add_tests(TCase *tests) {
    glob("testdata/frozen/*", GLOB_ONLYDIR, NULL, &frozen);
    tcase_add_loop_test(tests, it_opens_whole_and_gives_the_same_logits, 0, (int)frozen.gl_pathc);
    tcase_add_test(tests, every_encoding_and_part_is_frozen);
}
