/* The text report: the verdict, hangs, the ranked table, the top locks, and what was left out. */
#include "output/text/text.h"

#include "analysis/quantity.h"
#include "base/each.h"
#include "output/losses.h"
#include "profile/names.h"

/* Unless asked for more: this many locks are explained, if they have this share of the wait. */
#define EXPLAINED_LOCKS 3
#define EXPLAINED_PERCENT 5
/*
 * The next three are judgements of what is worth a reader's time. The title gives the average
 * number of waiters from a tenth of one. It calls them goroutines, or the like, if nearly all are.
 * Locks that cannot be seen are pointed out while less than half of one waiter was seen on average.
 */
#define AVERAGE_WAITERS_PARTS 10
#define ALL_TASKS_PERCENT 99
#define LITTLE_WAITING_PARTS 2

/* In a series, the time of day at the interval's end tells the reports apart. To be freed. */
static char *title_start(const struct page *page, const struct profile *profile)
{
	uint64_t end_ns = profile->epoch_ns + profile->start_ns + profile_span_ns(profile);
	g_autoptr(GDateTime) end = g_date_time_new_from_unix_local((gint64)(end_ns / NS_PER_S));

	if (page->options->in_series && profile->epoch_ns && end)
		return g_date_time_format(end, "%H:%M:%S ");
	return g_strdup("lockprof: ");
}

/* Waiters need no name where they are the threads that the title has just counted. */
static char *name_waiters(const struct report *report)
{
	bool is_all = report->task_ns >= scale(report->wait_ns, ALL_TASKS_PERCENT, 100);

	return report->task_ns
		       ? g_strconcat(is_all ? "" : "threads and ", report->task_noun, "s ", NULL)
		       : g_strdup("");
}

/* Only a terminal has it on a line of its own, so that a script finds the verdict on the second. */
static void put_origin(struct page *page, const struct report *report)
{
	const struct profile *profile = report->profile;
	gint64 begin_s = (gint64)((profile->epoch_ns + profile->start_ns) / NS_PER_S);
	g_autoptr(GDateTime) begin =
		profile->epoch_ns ? g_date_time_new_from_unix_local(begin_s) : NULL;
	g_autofree char *date = begin ? g_date_time_format(begin, "%F %T %Z") : NULL;
	g_autofree char *service = service_describe(&report->service);
	g_autofree char *text = g_strconcat(
		profile->host ?: "", profile->host && service ? ", " : "", service ?: "",
		(profile->host || service) && date ? ", " : "", date, NULL);

	if (!*text || (page->options->in_series && profile->start_ns))
		return;
	if (page->options->width && !page_fits(page, page_measure(text) + (int)strlen(" []")))
		page_end_line(page);
	page_put(page, STYLE_FAINT, "%s[%s]", page->column ? " " : "", text);
}

static void put_title(struct page *page, const struct report *report)
{
	g_autofree char *waiters = name_waiters(report);
	const struct profile *profile = report->profile;
	g_autofree char *start = title_start(page, profile);
	g_autoptr(GString) text = g_string_new(start);

	if (profile->target)
		g_string_append_printf(text, "%s, ", profile->target);
	g_string_append(text, quantity_time(profile->duration_ns).text);
	if (profile->switched_off_ns)
		g_string_append_printf(text, " switched on, of %s",
				       quantity_time(profile_span_ns(profile)).text);
	if (profile->rested_ns)
		g_string_append_printf(
			text, " (%s hooked)",
			quantity_share(profile_traced_ns(profile), profile->duration_ns).text);
	if (profile->thread_count)
		g_string_append_printf(text, ", %s thread%s",
				       quantity_count(profile->thread_count).text,
				       plural(profile->thread_count));
	if (profile->duration_ns && report->wait_ns >= profile->duration_ns / AVERAGE_WAITERS_PARTS)
		g_string_append_printf(text, ", on average %.1f %swaiting",
				       (double)report->wait_ns / profile->duration_ns, waiters);
	page_wrap(page, STYLE_PLAIN, 0, "%s", text->str);
	put_origin(page, report);
	page_end_line(page);
}

static void put_lock_totals(struct page *page, const struct report *report)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const char *separator = ": ";

	g_string_printf(text, "%s waiting for locks", quantity_time(report->wait_ns).text);
	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		if (!report->layer_ns[layer])
			continue;
		g_string_append_printf(
			text, "%s%s %s", separator, layer_names[layer],
			quantity_share(report->layer_ns[layer], report->wait_ns).text);
		separator = ", ";
	}
	if (report->task_ns)
		g_string_append_printf(text, ". %c%ss have %s of it, which is not thread time.",
				       g_ascii_toupper(*report->task_noun), report->task_noun + 1,
				       quantity_share(report->task_ns, report->wait_ns).text);
	page_paragraph(page, STYLE_PLAIN, 0, "%s", text->str);
}

static bool is_noise(const struct page *page, const struct report *report,
		     const struct report_lock *entry, uint64_t whole_ns)
{
	return page->options->hide_noise && report->view.sort == SORT_TOTAL &&
	       !filter_names_locks(&report->view.filter) && !entry->deadlock &&
	       entry->stats.wait_ns < whole_ns / TEXT_NOISE_PARTS;
}

static void put_rest(struct page *page, uint32_t count, bool is_all_noise)
{
	if (!count)
		return;
	page_paragraph(page, STYLE_FAINT, 1, "and %s more%s; -n 0 lists all",
		       quantity_count(count).text,
		       !is_all_noise ? ""
		       : count == 1  ? ", under 0.1%"
				     : ", each under 0.1%");
}

/* Returns how many of the entries it lists. */
static guint put_table(struct page *page, const struct report *report, const GPtrArray *entries,
		       uint32_t count, uint64_t whole_ns)
{
	guint shown = entries->len;

	while (shown > 1 && is_noise(page, report, entries->pdata[shown - 1], whole_ns))
		shown--;
	text_table(page, entries, shown, whole_ns, report->view.sort);
	put_rest(page, count - shown, shown < entries->len);
	return shown;
}

static void put_groups(struct page *page, const struct report *report)
{
	struct report_group *const *groups = (struct report_group **)report->groups->pdata;
	guint shown = report->groups->len;

	if (!shown)
		return;
	while (shown > 1 &&
	       is_noise(page, report, &groups[shown - 1]->sum, report_total_ns(report)))
		shown--;
	page_end_line(page);
	text_groups(page, report, shown);
	put_rest(page, report->group_count - shown, shown < report->groups->len);
}

static bool is_explained(const struct page *page, const struct report *report, guint index)
{
	const struct report_lock *entry = report->locks->pdata[index];

	if (page->options->verbose || page->options->histograms)
		return true;
	if (entry->deadlock) /* its threads are shown above */
		return false;
	return !index || (index < EXPLAINED_LOCKS &&
			  (report->view.sort != SORT_TOTAL ||
			   entry->stats.wait_ns >= scale(report->wait_ns, EXPLAINED_PERCENT, 100)));
}

/* A report with little in it must not pass for an all-clear. */
static void put_unseen(struct page *page, const struct report *report)
{
	const struct profile *profile = report->profile;

	if (report->wait_ns >= profile->duration_ns / LITTLE_WAITING_PARTS)
		return;
	for (guint i = 0; i < profile->warnings->len; i++)
		if (warning_at(profile->warnings, i)->gap == GAP_UNSEEN &&
		    !(report->verdict.text &&
		      strstr(report->verdict.text, warning_at(profile->warnings, i)->text)))
			page_paragraph(page, STYLE_FINDING, 0, "%s",
				       warning_at(profile->warnings, i)->text);
}

static void put_locks(struct page *page, const struct report *report)
{
	if (report->wait_ns || report->lock_count)
		put_lock_totals(page, report);
	else if (filter_is_set(&report->view.filter))
		page_paragraph(page, STYLE_STRONG, 0, "No lock contention passes the filters.");
	put_unseen(page, report);
	text_hangs(page, report);
	if (report->view.by > BY_LOCK)
		put_groups(page, report);
	if (!report->locks->len || report->view.by > BY_LOCK)
		return;
	page_end_line(page);

	guint shown = put_table(page, report, report->locks, report->lock_count, report->wait_ns);

	if (report->worst_waits->len) {
		page_end_line(page);
		text_worst(page, report);
	}
	for (guint i = 0; i < shown; i++) {
		if (is_explained(page, report, i)) {
			page_end_line(page);
			text_lock(page, report->locks->pdata[i]);
		}
	}
}

static void put_idle_table(struct page *page, const struct report *report)
{
	page_end_line(page);
	page_paragraph(page, STYLE_STRONG, 0, "Idle waits");
	put_table(page, report, report->idle_waits, report->idle_count, report->idle_ns);
}

static void put_time_totals(struct page *page, const struct report *report)
{
	text_time_totals(page, report);
	if (!report->times->len)
		return;
	if (report->view.by == BY_NOTHING)
		text_times(page, report);
	else
		put_groups(page, report);
}

static char *describe_idle(const struct report *report)
{
	const struct idle_place *place = &report->largest_idle;

	if (!place->name)
		return NULL;
	return g_strdup_printf("Not ranked: %s of idle waits, %s in %s (%s, %s). "
			       "See --idle and --as-lock.",
			       quantity_time(report->idle_ns).text,
			       place->wait_ns > report->idle_ns / 2 ? "most" : "the largest part",
			       place->name, place->type, quantity_time(place->wait_ns).text);
}

static char *describe_filtered(const struct report *report)
{
	if (!report->filtered_ns)
		return NULL;
	return g_strdup_printf("Filtered out: %s%s.", quantity_time(report->filtered_ns).text,
			       mode_shows_locks(report->profile->mode) ? " of waiting" : "");
}

static char *describe_estimates(const struct report *report)
{
	FOR_EACH_POINTER (const struct report_lock, entry, report->locks)
		if (entry->estimated)
			return g_strdup("~ before a wait marks an estimate, from samples.");
	return NULL;
}

static char *describe_inferences(const struct report *report)
{
	FOR_EACH_POINTER (const struct report_lock, entry, report->locks)
		if (entry->lock->info.inferred)
			return report->view.by > BY_LOCK ? NULL : g_strdup(INFERRED_LEGEND);
	return NULL;
}

static void append_layers(GString *text, const struct profile *profile, enum coverage coverage,
			  const char *before, const char *after)
{
	const char *names[LAYER_COUNT];
	int count = 0;

	for (int layer = 0; layer < LAYER_COUNT; layer++)
		if (profile->coverage[layer] == coverage)
			names[count++] = layer_names[layer];
	for (int i = 0; i < count; i++) {
		const char *separator = i < count - 1 ? ", " : " and ";

		g_string_append_printf(text, "%s%s", i ? separator : before, names[i]);
	}
	if (count)
		g_string_append(text, after);
}

/* Some spinning is never seen, which matters only where much of it was. */
static bool is_partial_coverage_notable(const struct report *report)
{
	for (int layer = 0; layer < LAYER_COUNT; layer++)
		if (report->profile->coverage[layer] == COVERAGE_PARTIAL &&
		    (layer != LAYER_SPINLOCK ||
		     report->layer_ns[layer] > scale(report->wait_ns, EXPLAINED_PERCENT, 100)))
			return true;
	return false;
}

static char *describe_coverage(const struct report *report, bool verbose)
{
	const struct profile *profile = report->profile;
	g_autoptr(GString) text = g_string_new(NULL);

	if (verbose || is_partial_coverage_notable(report))
		append_layers(text, profile, COVERAGE_PARTIAL, " Coverage is partial: some ",
			      " waits cannot be seen.");
	append_layers(text, profile, COVERAGE_NONE, " Not traced: ", " waits.");
	return text->len ? g_strdup(text->str + 1) : NULL;
}

static char *describe_cost(const struct profile *profile)
{
	if (!profile_cost_share(profile))
		return NULL;
	return g_strdup_printf("Tracing took about %s of CPU time, %.2f%% of the machine's.",
			       quantity_time(profile->cost_ns).text,
			       100 * profile_cost_share(profile));
}

static char *describe_probes(const struct profile *profile)
{
	if (!profile->hold_cost_ns)
		return NULL;
	return g_strdup_printf("The probes' traps add %s to each acquisition and release.%s",
			       quantity_time(profile->hold_cost_ns).text,
			       profile->has_holds ? " Their part is taken off each hold." : "");
}

static void put_notes(struct page *page, const struct report *report)
{
	const struct profile *profile = report->profile;
	bool repeats = page->options->in_series && profile->start_ns, first = true;
	bool verbose = page->options->verbose;
	const struct {
		enum style style;
		char *text;
	} notes[] = {
		{ STYLE_PLAIN, describe_filtered(report) },
		{ STYLE_PLAIN, describe_idle(report) },
		{ STYLE_FAINT, describe_estimates(report) },
		{ STYLE_FAINT, describe_inferences(report) },
		{ STYLE_FAINT, mode_shows_locks(profile->mode) && !repeats
				       ? describe_coverage(report, verbose)
				       : NULL },
		{ STYLE_FINDING,
		  verbose || losses_matter(report) ? losses_describe(profile) : NULL },
		{ STYLE_FAINT, verbose || profile->rested_ns ? describe_cost(profile) : NULL },
		{ STYLE_FAINT, repeats ? NULL : describe_probes(profile) },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(notes); i++) {
		if (!notes[i].text)
			continue;
		if (first)
			page_end_line(page);
		first = false;
		page_paragraph(page, notes[i].style, 0, "%s", notes[i].text);
		g_free(notes[i].text);
	}
}

static void put_body(struct page *page, const struct report *report)
{
	g_autofree char *children = losses_describe_children(report->profile);
	bool is_blocked = report->verdict.kind == VERDICT_BLOCKED;

	if (children && !report->verdict.next)
		page_paragraph(page, STYLE_FINDING, 0, "%s", children);
	if (is_blocked)
		text_blocked(page, report);
	if (is_blocked && report->wait_ns >= report->profile->duration_ns / AVERAGE_WAITERS_PARTS)
		page_end_line(page);
	else if (is_blocked && !page->options->wants_locks && !report->profile->deadlocks->len)
		return;
	if (mode_shows_locks(report->profile->mode))
		put_locks(page, report);
	else
		put_time_totals(page, report);
	if (!is_blocked)
		text_blocked(page, report);
	if (page->options->verbose)
		text_judgements(page, report);
	if (page->options->verbose && report->idle_waits->len)
		put_idle_table(page, report);
}

void text_write(FILE *out, const struct report *report, const struct output_options *options)
{
	struct page page = page_start(out, options);
	const struct profile *profile = report->profile;
	bool has_body = !report->verdict.is_final || options->wants_locks;

	put_title(&page, report);
	if (report->verdict.text)
		text_verdict(&page, report);
	if (has_body)
		put_body(&page, report);
	if (profile->has_holds)
		text_holds(&page, report);
	if (profile->has_order)
		text_inversions(&page, report);
	if (has_body || profile->has_holds || profile->has_order)
		put_notes(&page, report);
	if (report->verdict.step) {
		page_end_line(&page);
		text_step(&page, report);
	}
	if (options->in_series)
		page_end_line(&page);
}
