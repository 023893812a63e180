/* A comparison as text: the totals, then what got worse and what got better, with call sites. */
#include "analysis/quantity.h"
#include "base/each.h"
#include "output/losses.h"
#include "output/text/grid.h"
#include "profile/names.h"

/* Unless asked for more: so many call sites, for so many locks in each direction. */
#define SITES 3
#define EXPLAINED 3
/* A change under this part of the larger total, or of its lock's change, is noise. */
#define NOISE_ONE_IN 1000
#define SITE_NOISE_ONE_IN 20

enum {
	CELL_BEFORE,
	CELL_AFTER,
	CELL_CHANGE,
	CELL_RATIO,
	CELL_TYPE,
	CELL_NAME
};

static char *describe_ratio(const uint64_t ns_per_s[SIDE_COUNT])
{
	uint64_t before = ns_per_s[BEFORE], after = ns_per_s[AFTER];

	if (before == after)
		return g_strdup("same");
	if (!before || !after)
		return g_strdup(before ? "gone" : "new");
	if (after < before)
		return g_strconcat("-", quantity_share(before - after, before).text, NULL);
	if (after - before < before)
		return g_strconcat("+", quantity_share(after - before, before).text, NULL);
	return g_strdup_printf("%.*fx", after / before < 10, (double)after / before);
}

static char *describe_rate(const char *prefix, uint64_t ns_per_s)
{
	return ns_per_s ? g_strconcat(prefix, quantity_time(ns_per_s).text, NULL) : g_strdup("0");
}

static char *describe_name(const struct change *change)
{
	const uint32_t *counts = change->lock_count;

	if (MAX(counts[BEFORE], counts[AFTER]) < 2)
		return g_strdup(change->name);
	if (counts[BEFORE] == counts[AFTER] || !counts[BEFORE] || !counts[AFTER])
		return g_strdup_printf("%s (%u locks)", change->name,
				       MAX(counts[BEFORE], counts[AFTER]));
	return g_strdup_printf("%s (%u, then %u locks)", change->name, counts[BEFORE],
			       counts[AFTER]);
}

static char **add_row(struct grid *grid, const struct change *change, bool estimated)
{
	char **row = grid_add_row(grid);

	row[CELL_BEFORE] = describe_rate(estimated ? "~" : "", change->ns_per_s[BEFORE]);
	row[CELL_AFTER] = describe_rate(estimated ? "~" : "", change->ns_per_s[AFTER]);
	row[CELL_CHANGE] = describe_rate(change_is_worse(change) ? "+" : "-", change_size(change));
	row[CELL_RATIO] = describe_ratio(change->ns_per_s);
	return row;
}

static void add_sites(struct grid *grid, const struct change *change,
		      const struct output_options *options, bool of_holders)
{
	const GPtrArray *sites = of_holders ? change->holders : change->waiters;
	const char *role = !change->lock ? "" : of_holders ? "held by " : "waiter ";

	for (guint i = 0; i < sites->len; i++) {
		const struct change *site = sites->pdata[i];

		if (!options->verbose &&
		    (i == SITES || change_size(site) < change_size(change) / SITE_NOISE_ONE_IN))
			break;
		add_row(grid, site, change->estimated)[CELL_NAME] =
			g_strconcat("  ", role, site->name, NULL);
	}
}

/* Returns how many changes it left out. */
static guint put_direction(struct page *page, const struct diff *diff, const GPtrArray *changes,
			   bool worse)
{
	static const char *const titles[2][2] = { { "Better", "Worse" },
						  { "Held less", "Held more" } };
	bool of_holds = changes == diff->holds;
	bool of_locks = mode_shows_locks(diff->reports[BEFORE]->profile->mode);
	const char *const headings[GRID_COLUMNS] = {
		"before",
		"after",
		"change",
		"",
		of_locks ? "type" : NULL,
		of_locks ? "lock" : "reason",
	};
	g_auto(grid_t) grid = grid_start(headings, CELL_TYPE, CELL_NAME);
	uint64_t noise =
		(of_holds && changes->len ? change_size(changes->pdata[0])
					  : MAX(diff->ns_per_s[BEFORE], diff->ns_per_s[AFTER])) /
		NOISE_ONE_IN;
	guint listed = 0, left_out = 0;

	FOR_EACH_POINTER (const struct change, change, changes) {
		if (change_is_worse(change) != worse || !change_size(change))
			continue;
		if ((diff->top && listed == diff->top) ||
		    (page->options->hide_noise && change_size(change) < noise)) {
			left_out++;
			continue;
		}

		char **row = add_row(&grid, change, change->estimated);

		row[CELL_TYPE] =
			change->lock ? name_of_type(change->lock->type, change->inferred) : NULL;
		row[CELL_NAME] = describe_name(change);
		if (listed++ < EXPLAINED || page->options->verbose)
			add_sites(&grid, change, page->options, of_holds || page->options->holders);
	}
	if (!listed)
		return left_out;
	page_end_line(page);
	page_line(page, worse ? STYLE_ALARM : STYLE_STRONG, 0, "%s", titles[of_holds][worse]);
	grid_measure(&grid);
	grid_put(page, &grid);
	return left_out;
}

static void put_side(struct page *page, const char *title, const struct profile *profile)
{
	g_autofree char *losses = losses_describe(profile);

	page_paragraph(page, STYLE_PLAIN, 0, "%s: %s%s%s%s%s", title,
		       profile->target ? profile->target : "", profile->target ? ", " : "",
		       quantity_time(profile->duration_ns).text, losses ? ". " : "",
		       losses ? losses : "");
}

static void put_legend(struct page *page, const struct diff *diff)
{
	FOR_EACH_POINTER (const struct change, change, diff->changes) {
		if (!change->inferred)
			continue;
		page_end_line(page);
		page_paragraph(page, STYLE_FAINT, 0, INFERRED_LEGEND);
		return;
	}
}

void diff_text_write(FILE *out, const struct diff *diff, const struct output_options *options)
{
	struct page page = page_start(out, options);
	g_autofree char *before = describe_rate("", diff->ns_per_s[BEFORE]);
	g_autofree char *after = describe_rate("", diff->ns_per_s[AFTER]);
	g_autofree char *ratio = describe_ratio(diff->ns_per_s);
	g_autofree char *verdict = diff_describe(diff);

	put_side(&page, "before", diff->reports[BEFORE]->profile);
	put_side(&page, "after", diff->reports[AFTER]->profile);
	page_paragraph(&page, STYLE_STRONG, 0, "%s, per second traced: %s before, %s after (%s)",
		       mode_infos[diff->reports[BEFORE]->profile->mode].subject, before, after,
		       ratio);
	page_paragraph(&page, diff_judge(diff) == OUTCOME_WORSE ? STYLE_ALARM : STYLE_STRONG, 0,
		       "%s", verdict);

	guint left_out = put_direction(&page, diff, diff->changes, true);

	left_out += put_direction(&page, diff, diff->changes, false);
	left_out += put_direction(&page, diff, diff->holds, true);
	left_out += put_direction(&page, diff, diff->holds, false);
	put_legend(&page, diff);
	if (!left_out)
		return;
	page_end_line(&page);
	page_paragraph(&page, STYLE_FAINT, 0, "Not listed: %s smaller change%s; -n 0 lists all.",
		       quantity_count(left_out).text, plural(left_out));
}
