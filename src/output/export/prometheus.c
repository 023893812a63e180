/* Appends lines of the text format. Seconds are written from integers, so no digit is lost. */
#include "output/export/prometheus.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "base/arithmetic.h"
#include "output/escape.h"

#define LABEL_CHARACTERS 160
#define SECONDS_FORMAT "%" PRIu64 ".%09" PRIu64

void prometheus_label(GString *labels, const char *name, const char *value)
{
	g_autofree char *safe = escape_text(value);

	if (g_utf8_strlen(safe, -1) > LABEL_CHARACTERS)
		*g_utf8_offset_to_pointer(safe, LABEL_CHARACTERS) = '\0';
	g_string_append_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
	for (const char *at = safe; *at; at++) {
		if (*at == '"' || *at == '\\')
			g_string_append_c(labels, '\\');
		g_string_append_c(labels, *at);
	}
	g_string_append_c(labels, '"');
}

void prometheus_family(GString *out, const char *name, const char *type, const char *help)
{
	g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void begin_sample(GString *out, const char *name, const char *labels)
{
	g_string_append(out, name);
	if (labels)
		g_string_append_printf(out, "{%s}", labels);
}

void prometheus_count(GString *out, const char *name, const char *labels, uint64_t count)
{
	begin_sample(out, name, labels);
	g_string_append_printf(out, " %" PRIu64 "\n", count);
}

void prometheus_seconds(GString *out, const char *name, const char *labels, uint64_t ns)
{
	begin_sample(out, name, labels);
	g_string_append_printf(out, " " SECONDS_FORMAT "\n", ns / NS_PER_S, ns % NS_PER_S);
}

void prometheus_bucket(GString *out, const char *name, const char *labels, uint64_t bound_ns,
		       uint64_t count)
{
	g_string_append_printf(out, "%s_bucket{%s,le=\"", name, labels);
	if (bound_ns)
		g_string_append_printf(out, SECONDS_FORMAT, bound_ns / NS_PER_S,
				       bound_ns % NS_PER_S);
	else
		g_string_append(out, "+Inf");
	g_string_append_printf(out, "\"} %" PRIu64 "\n", count);
}

void prometheus_total(GString *out, const struct prometheus_total *total)
{
	bool is_counter = g_str_has_suffix(total->name, "_total");

	prometheus_family(out, total->name, is_counter ? "counter" : "gauge", total->help);
	if (strstr(total->name, "_seconds"))
		prometheus_seconds(out, total->name, NULL, total->value);
	else
		prometheus_count(out, total->name, NULL, total->value);
}
