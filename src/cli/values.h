/* The values of options. An error says what a good one looks like; the caller names the option. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

bool value_number(const char *text, uint32_t least, uint32_t most, uint32_t *number,
		  GError **error);
/* Seconds, or a number with a unit; more than 0. */
bool value_duration(const char *text, uint64_t *ns, GError **error);
/* The same, but a bare number is refused: other tools take it for microseconds. */
bool value_time_with_unit(const char *text, uint64_t *ns, GError **error);
/* Per cent, with or without the sign, as a share of 1; more than 0. */
bool value_percent(const char *text, double *share, GError **error);
/* A number with K, M, G or T, which are powers of 1024. */
bool value_size(const char *text, uint64_t *bytes, GError **error);
/* Adds a list with commas to `ids` (of uint32_t), without repeats. */
bool value_ids(const char *text, GArray *ids, uint32_t limit, GError **error);
/* Adds a list such as 0,2-5 to `cpus` (of uint32_t), without repeats. */
bool value_cpus(const char *text, GArray *cpus, GError **error);
/* A number, or the name of a user of this machine. */
bool value_user(const char *text, uint32_t *uid, GError **error);
/* `choices` are separated by `|`. */
bool value_choice(const char *text, const char *choices, int *index, GError **error);
