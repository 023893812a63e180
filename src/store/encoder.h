/* Turns slices into the rows of a recording. The caller begins and commits the transactions. */
#pragma once

#include <sqlite3.h>

#include "profile/profile.h"

struct encoder;

struct encoder *encoder_create(void);
void encoder_destroy(struct encoder *encoder);

/* The first slice creates the tables. Returns SQLite's result; a failure is for good. */
int encoder_add(struct encoder *encoder, sqlite3 *db, const struct profile *slice);
/* Call it before `db` is closed. The next slice may use another connection to the same tables. */
void encoder_release(struct encoder *encoder);
