/* A time of day as reports print it, in the local zone, with or without a date. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct clock_time {
	bool is_set;
	int year; /* 0 if it has no date */
	int month;
	int day;
	int hour;
	int minute;
	double seconds;
};

/* Takes 07:53, 07:53:06 or 07:53:06.250, each also after "2027-01-02 " or "2027-01-02T". */
bool clock_time_parse(const char *text, struct clock_time *time);
/*
 * Returns it as a time since 1970, or 0 if there is no such time. Without a date, it is on the day
 * that is `days` after that of `base_ns`.
 */
uint64_t clock_time_resolve(struct clock_time time, uint64_t base_ns, int days);
