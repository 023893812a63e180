/* Turns the profile's counts of losses into sentences, so that all formats use the same words. */
#include "output/losses.h"

#include "analysis/quantity.h"
#include "base/each.h"

/*
 * Losses are mentioned when they pass one part in so many of the time or of the events. This is a
 * judgement: a smaller loss hardly moves the shares, which are shown in whole percent.
 */
#define NOTABLE_PARTS 100

static void append_count(GString *text, uint64_t count, const char *noun, const char *rest)
{
	if (count)
		g_string_append_printf(text, "%s%s %s%s%s", text->len ? ", " : "",
				       quantity_count(count).text, noun, plural(count), rest);
}

static char *describe_lost(const struct lost *lost)
{
	g_autoptr(GString) text = g_string_new(NULL);

	if (lost->wait_ns)
		g_string_append_printf(text, "%s of waiting", quantity_time(lost->wait_ns).text);
	append_count(text, lost->events, "event", "");
	append_count(text, lost->stacks, "stack", "");
	append_count(text, lost->recursion_misses, "nested event", " that the kernel skipped");
	if (!text->len)
		return NULL;
	return g_strdup_printf("Lost: %s.%s", text->str,
			       lost->wait_ns ? " Narrow the target, or raise --max-entries." : "");
}

char *losses_describe(const struct profile *profile)
{
	g_autofree char *lost = describe_lost(&profile->lost);

	if (!profile->rested_ns)
		return g_steal_pointer(&lost);
	return g_strdup_printf(
		"To keep to --budget, the hooks ran for %s of the time, and threads were sampled for "
		"the rest. Counts and the shares of short waits are from the hooks' part.%s%s",
		quantity_share(profile_traced_ns(profile), profile->duration_ns).text,
		lost ? " " : "", lost ? lost : "");
}

char *losses_describe_children(const struct profile *profile)
{
	uint32_t count = profile->untraced_children;

	if (!count)
		return NULL;
	return g_strdup_printf(
		"Not traced: %s child process%s. To include %s, trace with --children.",
		quantity_count(count).text, count == 1 ? "" : "es", count == 1 ? "it" : "them");
}

bool losses_matter(const struct report *report)
{
	const struct lost *lost = &report->profile->lost;
	uint64_t count = 0;

	FOR_EACH_POINTER (const struct report_lock, entry, report->locks)
		count += entry->stats.contended;
	FOR_EACH (const struct reason_total, total, report->reasons)
		count += total->count;
	FOR_EACH_POINTER (const struct hold_sum, sum, report->holds)
		count += sum->stats.count;
	return report->profile->rested_ns ||
	       lost->wait_ns > report_total_ns(report) / NOTABLE_PARTS ||
	       lost->events + lost->stacks + lost->recursion_misses > count / NOTABLE_PARTS;
}
