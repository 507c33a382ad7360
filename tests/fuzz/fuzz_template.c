#include "runner/template/template.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static json_t *recorded;
    if (!recorded && !(recorded = json_load_file("testdata/templates.json", 0, NULL))) abort();
    qf_error err;
    qr_rendered rendered = {0};
    qr_template *template = qr_template_parse((qr_span){(const char *)data, size}, &err);
    if (template) qr_template_render(template, json_object_get(recorded, "variables"), &rendered, &err);
    free(rendered.text.data);
    free(rendered.is_typed.data);
    qr_template_free(template);
    return 0;
}
