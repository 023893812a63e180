/* `top` without a terminal: one table for each slice. */
#pragma once

#include "output/format.h"

extern const struct format plain_format;
