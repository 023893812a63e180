/* Formats times, counts and shares for people to read. All views use these, so they agree. */
#pragma once

#include <stdint.h>

/* Returned by value, so that `quantity_time(ns).text` can be an argument. */
struct quantity {
	char text[32];
};

struct quantity quantity_time(uint64_t ns);	/* "21 us", "1.8 ms", "30.9 s" */
struct quantity quantity_count(uint64_t count); /* "17,204" */
/* "<1%" and ">99%" where rounding would claim none or all. */
struct quantity quantity_share(uint64_t part, uint64_t whole);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
