/* One lock in the text report. Every share here is of that lock's wait. */
#include <inttypes.h>
#include <string.h>

#include "analysis/explain/blame.h"
#include "analysis/group/families.h"
#include "analysis/quantity.h"
#include "analysis/sums.h"
#include "base/each.h"
#include "output/row_sums.h"
#include "output/text/text.h"
#include "profile/names.h"
#include "profile/traits.h"

#define LABEL_COLUMN 2
#define SHARE_COLUMN 13
#define BRIEF_ROWS 3
#define VERBOSE_ROWS 10
/*
 * A row needs one part in so many of the wait. These trade detail against the length of a screen.
 */
#define BRIEF_PARTS 50
#define VERBOSE_PARTS 200

/* A list with a label before its first row. */
struct section {
	struct page *page;
	const struct report_lock *entry;
	const char *label;
};

static const char *const state_phrases[HOLDER_STATE_COUNT] = {
	[HOLDER_RUNNING] = "running", [HOLDER_PREEMPTED] = "preempted",
	[HOLDER_SLEEP] = "asleep",    [HOLDER_IO] = "in I/O",
	[HOLDER_LOCK] = "waiting",    [HOLDER_UNKNOWN] = "unknown",
};
static const char *const evidence_notes[EVIDENCE_COUNT] = {
	[EVIDENCE_RELEASE] = "",
	[EVIDENCE_OWNER] = "owner",
	[EVIDENCE_PREVIOUS_WINNER] = "inferred",
	[EVIDENCE_WAKER] = "waker",
	[EVIDENCE_CENSUS] = "sampled",
};

static bool is_notable(const struct section *section, uint64_t time_ns)
{
	uint64_t least_ns = section->entry->stats.wait_ns /
			    (section->page->options->verbose ? VERBOSE_PARTS : BRIEF_PARTS);

	return time_ns && time_ns >= least_ns;
}

static void put_label(struct section *section)
{
	page_tab(section->page, LABEL_COLUMN);
	page_put(section->page, STYLE_PLAIN, "%s", section->label);
	page_tab(section->page, SHARE_COLUMN);
	section->label = "";
}

static void begin_row(struct section *section, uint64_t time_ns)
{
	put_label(section);
	page_put(section->page, STYLE_STRONG, "%4s",
		 quantity_share(time_ns, section->entry->stats.wait_ns).text);
	page_tab(section->page, TEXT_COLUMN);
}

static void put_remark(struct section *section, uint64_t time_ns, const char *remark)
{
	if (!is_notable(section, time_ns))
		return;
	begin_row(section, time_ns);
	page_put(section->page, STYLE_FAINT, "%s", remark);
	page_end_line(section->page);
}

static void end_site(struct page *page, const struct site *site)
{
	page_end_line(page);
	if (page->options->verbose)
		text_stack(page, site->stack, TEXT_COLUMN + 2);
}

/*
 * Returns whether a holder is another program than the one that waits most. For a kernel lock, so
 * is a namesake that does not wait itself. Spinlocks pass between all programs, and are left out.
 */
static bool is_outsider(const struct lock *lock, const struct thread *holder)
{
	g_autoptr(GHashTable) by_program = g_hash_table_new(NULL, NULL);
	const char *program = NULL;
	uint64_t most_ns = 0;
	bool waits = false;

	if (!holder || !holder->pid || !holder->process || lock->info.layer == LAYER_SPINLOCK)
		return false;
	FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
		uint64_t sum_ns = sums_add(by_program, row->thread->process, row->stats.wait_ns);

		waits |= row->thread->pid == holder->pid;
		if (row->thread->pid && sum_ns > most_ns) {
			most_ns = sum_ns;
			program = row->thread->process;
		}
	}
	return program &&
	       (program != holder->process || (!waits && lock->info.layer != LAYER_USER));
}

/* The holder may be another process, which the reader may want to end. */
static char *holder_note(const struct site *site, const struct lock *lock, bool is_alone)
{
	enum layer layer = lock->info.layer;
	const struct thread *thread = layer == LAYER_USER ? site->thread : NULL;
	const char *note = evidence_notes[site->evidence];

	if (site->own_pid)
		return g_strdup_printf(" [%s: pid %u, %s]", *note ? note : "release", site->own_pid,
				       site->thread->process);
	if (is_outsider(lock, site->thread))
		return g_strdup_printf(" [%s%spid %u, %s%s]", note, *note ? ": " : "",
				       site->thread->pid, site->thread->process,
				       is_alone ? "" : ", and others");
	if (!*note)
		return g_strdup("");
	if (!thread || !thread->pid || !(is_alone || site->evidence == EVIDENCE_OWNER))
		return g_strdup_printf(" [%s]", note);

	bool is_process = !thread->tid || thread->tid == thread->pid;

	return g_strdup_printf(" [%s: %s %u%s]", note, is_process ? "pid" : "tid",
			       is_process ? thread->pid : thread->tid,
			       is_alone ? "" : " and others");
}

/* Keeps for each key the one thread of its sites, or NULL if they have several. */
static void note_thread(GHashTable *threads, const char *key, const struct site *site)
{
	void *known;
	bool is_shared =
		site->has_other_threads ||
		(g_hash_table_lookup_extended(threads, key, NULL, &known) && known != site->thread);

	g_hash_table_insert(threads, g_strdup(key), is_shared ? NULL : (void *)site->thread);
}

static void put_sites(struct section *section, const GArray *sites)
{
	struct page *page = section->page;
	enum layer layer = section->entry->lock->info.layer;
	guint limit = page->options->verbose ? VERBOSE_ROWS : BRIEF_ROWS, shown = 0;
	g_auto(row_sums_t) sums = row_sums_start();
	g_autoptr(GHashTable) threads =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	uint64_t rest_ns = 0;

	FOR_EACH (const struct site, site, sites) {
		struct callers callers = callers_of_lock(site->stack, layer);
		g_autofree char *place = text_stack_key(page, site->stack, &callers);
		g_autofree char *key = g_strdup_printf(
			"%s\n%s\n%u", place, evidence_notes[site->evidence], site->own_pid);

		row_sums_add(&sums, key, site, site->time_ns, site->count);
		note_thread(threads, key, site);
		rest_ns += site->time_ns;
	}
	row_sums_sort(&sums);
	for (; shown < MIN(sums.rows->len, limit); shown++) {
		const struct row_sum *row = sums.rows->pdata[shown];
		const struct site *site = row->first;
		struct callers callers = callers_of_lock(site->stack, layer);
		g_autofree char *note = holder_note(site, section->entry->lock,
						    g_hash_table_lookup(threads, row->key));

		if (shown && !is_notable(section, row->time_ns))
			break;
		begin_row(section, row->time_ns);
		text_callers(page, &callers, page_measure(note));
		page_put(page, STYLE_FAINT, "%s", note);
		end_site(page, site);
		rest_ns -= row->time_ns;
	}

	guint others = sums.rows->len - shown;
	g_autofree char *remark = g_strdup_printf("%u other place%s", others, plural(others));

	put_remark(section, rest_ns, remark);
}

static void put_holders(struct page *page, const struct report_lock *entry)
{
	struct section section = { page, entry,
				   entry->lock->info.is_blocking &&
						   !lock_traits(&entry->lock->info)->is_loop
					   ? "ended by"
					   : "holders" };

	put_sites(&section, entry->holders);
	put_remark(&section, entry->wakeup_ns,
		   "wake-up delay, from release to the waiter's return");
	put_remark(&section, entry->unattributed_ns, "unknown");
	if (page->options->verbose)
		put_remark(&section, entry->excess_blame_ns,
			   "more was booked than waited, and is scaled away above");
}

/* As in "in I/O: fsync < cache_flush". */
static void put_doing(struct page *page, const struct site *site, enum layer layer)
{
	struct callers callers = callers_of_activity(site->stack, layer);

	page_put(page, STYLE_PLAIN, "%s", state_phrases[site->state]);
	if (site->blocked_on) {
		g_autofree char *name = name_of_lock(site->blocked_on->lock);

		page_put(page, STYLE_PLAIN, " for #%u ", site->blocked_on->id);
		page_put_within(page, STYLE_LOCK, page->width, name);
		callers = callers_of_lock(site->stack, site->blocked_on->lock->info.layer);
	} else if (site->state == HOLDER_LOCK) {
		page_put(page, STYLE_PLAIN, " for a lock");
	}
	if (callers.count && page_fits(page, 12)) {
		page_put(page, STYLE_PLAIN, ": ");
		text_callers(page, &callers, 0);
	}
}

/* Samples of one function differ in their lines, so those do not tell activities apart. */
static char *activity_key(const struct page *page, const struct site *site, enum layer layer)
{
	struct callers callers = callers_of_activity(site->stack, layer);
	g_autofree char *place = page->options->verbose
					 ? text_stack_key(page, site->stack, &callers)
					 : callers_join(&callers, 2);

	return g_strdup_printf("%d %u %s", site->state, site->blocked_on ? site->blocked_on->id : 0,
			       place);
}

static void put_activities(struct page *page, const struct report_lock *entry)
{
	struct section section = { page, entry,
				   entry->lock->info.is_blocking ? "meanwhile" : "held while" };
	enum layer layer = entry->lock->info.layer;
	guint limit = page->options->verbose ? VERBOSE_ROWS : BRIEF_ROWS;
	uint64_t rest_ns[HOLDER_STATE_COUNT] = { 0 };
	bool state_shown[HOLDER_STATE_COUNT] = { false };
	g_auto(row_sums_t) sums = row_sums_start();

	if (blame_in_state(entry, HOLDER_UNKNOWN) == entry->blame_ns)
		return;
	FOR_EACH (const struct site, site, entry->activities) {
		g_autofree char *key = activity_key(page, site, layer);

		row_sums_add(&sums, key, site, site->time_ns, 0);
	}
	row_sums_sort(&sums);
	for (guint i = 0; i < sums.rows->len; i++) {
		const struct row_sum *row = sums.rows->pdata[i];
		const struct site *site = row->first;

		if (i >= limit || !is_notable(&section, row->time_ns)) {
			rest_ns[site->state] += row->time_ns;
			continue;
		}
		state_shown[site->state] = true;
		begin_row(&section, row->time_ns);
		put_doing(page, site, layer);
		end_site(page, site);
	}
	for (int state = 0; state < HOLDER_STATE_COUNT; state++) {
		g_autofree char *remark =
			g_strconcat(state_phrases[state], state == HOLDER_LOCK ? " for a lock" : "",
				    state_shown[state] ? " elsewhere" : "", NULL);

		put_remark(&section, rest_ns[state], remark);
	}
}

static void put_link(struct page *page, const struct report_lock *entry)
{
	g_autofree char *name = name_of_lock(entry->lock);

	page_put(page, STYLE_PLAIN, "#%u ", entry->id);
	page_put_within(page, STYLE_LOCK, page->width / 3, name);
	if (entry->holders->len) {
		struct callers callers =
			callers_of_lock(site_at(entry->holders, 0)->stack, entry->lock->info.layer);

		callers.count = MIN(callers.count, 1);
		page_put(page, STYLE_PLAIN, ", held by ");
		text_callers(page, &callers, 0);
	}
	page_end_line(page);
}

static void put_chain(struct page *page, const struct report_lock *entry)
{
	struct section section = { page, entry, "chain" };
	struct chain chain = chain_follow(entry);
	const struct report_lock *root = chain.locks[chain.length - 1];

	if (chain.length < 2 || entry->deadlock)
		return;
	for (uint32_t i = 0; i < chain.length; i++) {
		put_label(&section);
		page_put(page, STYLE_FAINT, "%s", i ? "  ->" : "");
		page_tab(page, TEXT_COLUMN);
		put_link(page, chain.locks[i]);
	}
	section.label = chain.beyond ? "" : "root cause";
	put_label(&section);
	page_tab(page, TEXT_COLUMN);
	if (chain.beyond)
		page_put(page, STYLE_PLAIN, "and on to #%u", chain.beyond->id);
	else if (root->main_state != HOLDER_UNKNOWN)
		put_doing(page, blame_top_place(root, root->main_state).site,
			  root->lock->info.layer);
	else
		page_put(page, STYLE_FAINT, "unknown");
	page_end_line(page);
}

static void put_heading(struct page *page, const struct report_lock *entry)
{
	const struct lock_info *info = &entry->lock->info;
	const struct wait_stats *stats = &entry->stats;
	g_autofree char *name = name_of_lock(entry->lock);
	g_autofree char *source = text_source(page, info->file, info->line);
	g_autoptr(GString) facts = g_string_new(info->layer == LAYER_USER ? "" : "kernel ");

	g_string_append(facts, info->type);
	if (info->inferred)
		g_string_append(facts, ", inferred to be a lock");
	if (info->is_blocking)
		g_string_append_printf(facts, ", %s%s blocked", entry->estimated ? "~" : "",
				       quantity_time(stats->wait_ns).text);
	if (source)
		g_string_append_printf(facts, ", %s", source);
	if (info->address && (page->options->verbose || (!source && info->layer == LAYER_USER)))
		g_string_append_printf(facts, " at 0x%" PRIx64, info->address);
	if (entry->lock->mappings && entry->lock->mappings->len > 1)
		g_string_append_printf(facts, ", shared: %u mappings", entry->lock->mappings->len);
	else if (info->pid)
		g_string_append_printf(facts, ", pid %u", info->pid);
	if (stats->failed)
		g_string_append_printf(facts, "; %s timed out or interrupted",
				       quantity_count(stats->failed).text);
	if (stats->in_progress)
		g_string_append_printf(facts, "; %s still waiting",
				       quantity_count(stats->in_progress).text);
	if (entry->error_ns)
		g_string_append_printf(facts, "; its wait is good to %s either way",
				       quantity_time(entry->error_ns).text);
	if (stats->estimated_ns && !entry->estimated)
		g_string_append_printf(facts, "; %s estimated",
				       quantity_share(stats->estimated_ns, stats->wait_ns).text);
	page_put(page, STYLE_STRONG, "#%u ", entry->id);
	page_put(page, STYLE_LOCK, "%s", name);
	page_paragraph(page, STYLE_FAINT, LABEL_COLUMN, " (%s)", facts->str);
}

void text_lock(struct page *page, const struct report_lock *entry)
{
	g_autofree char *family = families_describe(entry);

	put_heading(page, entry);
	if (family) {
		page_paragraph(page, STYLE_PLAIN, LABEL_COLUMN, "%s", family);
	}
	if (entry->diagnosis_text) {
		page_paragraph(page, STYLE_FINDING, LABEL_COLUMN, "%s", entry->diagnosis_text);
	}
	if (entry->gain.text) {
		page_paragraph(page, STYLE_FINDING, LABEL_COLUMN, "%s", entry->gain.text);
	}
	if (!page->options->holders &&
	    !(entry->lock->info.is_blocking && entry->waiters->len == 1 &&
	      !site_at(entry->waiters, 0)->stack->depth))
		put_sites(&(struct section){ page, entry, "waiters" }, entry->waiters);
	if (!entry->lock->info.idle || entry->holders->len)
		put_holders(page, entry);
	put_activities(page, entry);
	put_chain(page, entry);
	if (page->options->histograms) {
		put_label(&(struct section){ page, entry, "waits" });
		text_histogram(page, &entry->stats.histogram, SHARE_COLUMN);
	}
}
