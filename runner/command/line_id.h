/* The "id" of a line of JSON. A parser would round a number or refuse it, so the id goes back as the line
 * spells it. */
#ifndef RUNNER_COMMAND_LINE_ID_H
#define RUNNER_COMMAND_LINE_ID_H

#include "formats/base/json.h"
#include "runner/text/bytes.h"

/* Empty if there is none. */
qr_span find_id(qr_span line);

/* Parses the line with 0 in place of that id. */
json_t *parse_without_id(qr_span line, qr_span id, qf_error *err);

/* In ASCII, as all our JSON is. */
void print_id(qr_span id);

#endif
