/* Sums and ranks what --holds has timed, and says what the probes cost. */
#pragma once

#include "analysis/results.h"

/* For a profile whose families are not merged: how long each member is held is what matters. */
void timed_holds_find(struct report *report);
void timed_holds_clear(struct report *report);

/* A sentence, to be freed; NULL unless the probes slowed the targets by much. */
char *timed_holds_warn_of_slowdown(const struct report *report);
/* "table_lock", and its address's end if another in the inversion has that name. To be freed. */
char *inversion_name_lock(const GArray *inversion, guint index);
