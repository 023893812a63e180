/* Turns slices into rows. The caller begins and commits the transactions. */
#pragma once

#include <sqlite3.h>

#include "profile/profile.h"

struct encoder;

struct encoder *encoder_create(sqlite3 *db);
void encoder_destroy(struct encoder *encoder);

/* The first slice creates the tables. Returns SQLite's result; a failure is for good. */
int encoder_add(struct encoder *encoder, const struct profile *slice);
