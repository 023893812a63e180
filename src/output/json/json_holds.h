/* The members of the JSON report that come from --holds and --lock-order. */
#pragma once

#include "output/json/json_writer.h"

/* Writes the members of a lock's `holds`. The item is a struct hold_sum. */
void json_holds(struct json_writer *writer, const void *item);
/* Writes the report's `inversions`, which is null unless the order of locks was traced. */
void json_inversions(struct json_writer *writer);
