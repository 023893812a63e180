/* A comparison as JSON, one lock or reason to a line. */
#include <inttypes.h>

#include "output/escape.h"
#include "output/format.h"

#define SCHEMA 1

static void append_name(GString *text, const char *key, const char *name)
{
	g_string_append_printf(text, "\"%s\": ", key);
	escape_append_json(text, name);
	g_string_append(text, ", ");
}

static void append_rates(GString *text, const uint64_t ns_per_s[SIDE_COUNT])
{
	g_string_append_printf(text,
			       "\"before_ns_per_s\": %" PRIu64 ", \"after_ns_per_s\": %" PRIu64,
			       ns_per_s[BEFORE], ns_per_s[AFTER]);
}

static void append_sites(GString *text, const char *key, const GPtrArray *sites)
{
	g_string_append_printf(text, ", \"%s\": [", key);
	for (guint i = 0; i < sites->len; i++) {
		const struct change *site = sites->pdata[i];

		g_string_append(text, i ? ", {" : "{");
		append_name(text, "site", site->name);
		append_rates(text, site->ns_per_s);
		g_string_append_c(text, '}');
	}
	g_string_append_c(text, ']');
}

static void append_change(GString *text, const struct change *change)
{
	append_name(text, "name", change->name);
	if (change->lock) {
		append_name(text, "layer", layer_names[change->lock->layer]);
		append_name(text, "type", change->lock->type);
		g_string_append_printf(text, "\"estimated\": %s, \"inferred\": %s, ",
				       change->estimated ? "true" : "false",
				       change->inferred ? "true" : "false");
		g_string_append_printf(text,
				       "\"before_lock_count\": %u, \"after_lock_count\": %u, ",
				       change->lock_count[BEFORE], change->lock_count[AFTER]);
	}
	append_rates(text, change->ns_per_s);
	append_sites(text, change->lock ? "waiters" : "sites", change->waiters);
	if (change->lock)
		append_sites(text, "holders", change->holders);
}

static void append_changes(GString *text, const char *key, const GPtrArray *changes, uint32_t top,
			   bool listed)
{
	guint count = top ? MIN(top, changes->len) : changes->len;

	g_string_append_printf(text, ",\n  \"%s\": [", key);
	for (guint i = 0; listed && i < count; i++) {
		g_string_append(text, i ? ",\n    {" : "\n    {");
		append_change(text, changes->pdata[i]);
		g_string_append_c(text, '}');
	}
	g_string_append(text, listed && count ? "\n  ]" : "]");
}

static void append_side(GString *text, const char *key, const struct profile *profile)
{
	g_string_append_printf(text, ",\n  \"%s\": {", key);
	append_name(text, "target", profile->target);
	g_string_append_printf(text, "\"duration_ns\": %" PRIu64 ", \"lost_wait_ns\": %" PRIu64 "}",
			       profile->duration_ns, profile->lost.wait_ns);
}

void diff_json_write(FILE *out, const struct diff *diff,
		     G_GNUC_UNUSED const struct output_options *options)
{
	enum mode mode = diff->reports[BEFORE]->profile->mode;
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "{\n  \"schema\": %d,\n  \"mode\": \"%s\",\n  ", SCHEMA,
			mode_names[mode]);
	append_rates(text, diff->ns_per_s);
	append_side(text, "before", diff->reports[BEFORE]->profile);
	append_side(text, "after", diff->reports[AFTER]->profile);
	append_changes(text, "locks", diff->changes, diff->top, mode_shows_locks(mode));
	append_changes(text, "reasons", diff->changes, diff->top, !mode_shows_locks(mode));
	append_changes(text, "holds", diff->holds, diff->top, true);
	g_string_append(text, ",\n  \"warnings\": [");
	for (guint i = 0; i < diff->warnings->len; i++) {
		g_string_append(text, i ? ", " : "");
		escape_append_json(text, diff->warnings->pdata[i]);
	}
	fprintf(out, "%s]\n}\n", text->str);
}
