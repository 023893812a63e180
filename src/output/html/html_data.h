/* The parts of the HTML report's data that are written outside html.c. */
#pragma once

#include "analysis/place_name.h"
#include "output/json/json_writer.h"

/* Writes two members: `where`, as in "fsync < cache_flush", and `source`, as in "cache.c:52". */
void html_put_callers(struct json_writer *writer, struct callers callers);
void html_put_place(struct json_writer *writer, const struct place_name *place);
/* Writes `worst_waits` and, if there is a trend, `moments`. */
void html_put_spikes(struct json_writer *writer);
/* Writes `holds` and `open_holds`. */
void html_put_holds(struct json_writer *writer);
/* Writes `inversions`, if the order of locks was traced. */
void html_put_inversions(struct json_writer *writer);
