/*
 * Parses the values of options. An error says what a good value looks like, and the caller adds the
 * option's name.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/clock_time.h"

bool value_number(const char *text, uint32_t least, uint32_t most, uint32_t *number,
		  GError **error);
/* Takes seconds, or a number with a unit. The time must be more than 0. */
bool value_duration(const char *text, uint64_t *ns, GError **error);
/* The same, but a bare number is refused: other tools take it for microseconds. */
bool value_time_with_unit(const char *text, uint64_t *ns, GError **error);
/* Takes a duration or a time of day, and clears the other. */
bool value_moment(const char *text, uint64_t *ns, struct clock_time *time, GError **error);
/* Takes a percentage above 0, with or without the sign, and gives it as a share of 1. */
bool value_percent(const char *text, double *share, GError **error);
/* Takes a number with K, M, G or T, which are powers of 1024. */
bool value_size(const char *text, uint64_t *bytes, GError **error);
/* Adds a list with commas to `ids` (of uint32_t), without repeats. */
bool value_ids(const char *text, GArray *ids, uint32_t limit, GError **error);
/* Adds a list such as 0,2-5 to `cpus` (of uint32_t), without repeats. */
bool value_cpus(const char *text, GArray *cpus, GError **error);
/* Takes a number, or the name of a user of this machine. */
bool value_user(const char *text, uint32_t *uid, GError **error);
/* `choices` are separated by `|`. */
bool value_choice(const char *text, const char *choices, int *index, GError **error);
/* Takes ids, and the names of programs, with commas between them. `names` gets copies. */
bool value_processes(const char *text, GArray *ids, GPtrArray *names, uint32_t limit,
		     GError **error);
