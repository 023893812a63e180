/* Writes Prometheus's text format, version 0.0.4, onto the end of a string. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Adds `name="value"` to a list of labels. The value is untrusted; a long one loses its end. */
void prometheus_label(GString *labels, const char *name, const char *value);

/* Comes once, before all samples of that name. */
void prometheus_family(GString *out, const char *name, const char *type, const char *help);
/* `labels` may be NULL. */
void prometheus_count(GString *out, const char *name, const char *labels, uint64_t count);
void prometheus_seconds(GString *out, const char *name, const char *labels, uint64_t ns);
/* One cumulative bucket of the histogram `name`. With a `bound_ns` of 0 it is the last. */
void prometheus_bucket(GString *out, const char *name, const char *labels, uint64_t bound_ns,
		       uint64_t count);

/*
 * A family of one sample. Its name tells a counter from a gauge, and a time (in ns) from a count.
 */
struct prometheus_total {
	const char *name;
	const char *help;
	uint64_t value;
};

void prometheus_total(GString *out, const struct prometheus_total *total);
