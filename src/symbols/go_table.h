/* The table of functions that Go's runtime keeps for itself, and that stripping leaves in place. */
#pragma once

#include "symbols/module.h"

/* Appends to an array of struct symbol. False if there is no table of Go 1.18 or later. */
bool go_table_read(const struct image *image, GArray *functions);
