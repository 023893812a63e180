/* The members of the JSON report that come from --holds and --lock-order. */
#pragma once

#include "output/json/json_writer.h"

/* A lock's `holds`. `sum` may be NULL. */
void json_holds(struct json_writer *writer, const struct hold_sum *sum);
void json_inversions(struct json_writer *writer);
