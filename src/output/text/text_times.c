/*
 * Time off or on the CPU, ranked by reason or function, and then by stack. Most threads of most
 * programs are idle, so idle time is listed last. Threads whose names differ only in a number are
 * taken for a pool, and share their rows.
 */
#include "analysis/quantity.h"
#include "base/each.h"
#include "output/row_sums.h"
#include "output/text/text.h"
#include "profile/names.h"

#define NUMBERS "%9s %5s %10s"
#define REASON_COLUMN 28
#define THREAD_COLUMN 39
#define STACK_COLUMN 6
/* Unless asked for more: this many wakers of a stack, and this many functions. */
#define BRIEF_WAKERS 2
#define BRIEF_FUNCTIONS 5

static const struct time_row *time_at(const struct report *report, guint index)
{
	return &g_array_index(report->times, struct time_row, index);
}

static bool is_idle(const struct time_row *row)
{
	return !g_strcmp0(row->judgement ?: row->reason, standing_names[STANDING_IDLE]);
}

static uint64_t sum_idle_ns(const struct report *report)
{
	uint64_t idle_ns = 0;

	FOR_EACH (const struct time_row, row, report->times)
		idle_ns += is_idle(row) ? row->time_ns : 0;
	return idle_ns;
}

static struct reason_total sampled_total(const struct report *report)
{
	for (guint i = 0; i < report->reasons->len; i++)
		if (time_is_sampled(g_array_index(report->reasons, struct reason_total, i).reason))
			return g_array_index(report->reasons, struct reason_total, i);
	return (struct reason_total){ 0 };
}

static const char *explain_nothing(const struct report *report)
{
	if (report->filtered_ns)
		return "No time passes the filters.";
	if (!mode_has(report->profile->mode, SOURCE_OFFCPU))
		return "No sample found a thread on the CPU. See where they block with --offcpu.";
	return "No time off the CPU was seen.";
}

void text_time_totals(struct page *page, const struct report *report)
{
	enum mode mode = report->profile->mode;
	struct reason_total cpu = sampled_total(report);
	uint64_t off_ns = report->time_ns - cpu.time_ns, idle_ns = sum_idle_ns(report);

	if (!report->times->len) {
		page_paragraph(page, STYLE_STRONG, 0, "%s", explain_nothing(report));
		return;
	}
	if (mode_has(mode, SOURCE_ONCPU)) {
		page_paragraph(page, STYLE_STRONG, 0, "%s on the CPU, estimated from %s sample%s",
			       quantity_time(cpu.time_ns).text, quantity_count(cpu.count).text,
			       plural(cpu.count));
	}
	if (mode_has(mode, SOURCE_OFFCPU)) {
		page_paragraph(page, STYLE_STRONG, 0,
			       "%s off the CPU, of which %s (%s) waiting for a CPU",
			       quantity_time(off_ns).text, quantity_time(report->runqueue_ns).text,
			       quantity_share(report->runqueue_ns, off_ns).text);
	}
	if (idle_ns && report->view.by == BY_NOTHING) {
		page_paragraph(page, STYLE_PLAIN, 0, "%s (%s) of that is idle, and is listed last.",
			       quantity_time(idle_ns).text, quantity_share(idle_ns, off_ns).text);
	}
}

static void put_numbers(struct page *page, const struct report *report, uint64_t time_ns,
			uint64_t count)
{
	page_put(page, STYLE_PLAIN, NUMBERS, quantity_time(time_ns).text,
		 quantity_share(time_ns, report->time_ns).text, quantity_count(count).text);
	page_tab(page, MAX(REASON_COLUMN, page->column + 1));
}

static void put_reason(struct page *page, const char *reason)
{
	page_put(page, STYLE_FINDING, "%s", reason);
	page_tab(page, MAX(THREAD_COLUMN, page->column + 1));
}

static void put_headings(struct page *page, const struct report *report, const char *last)
{
	page_end_line(page);
	if (!mode_has(report->profile->mode, SOURCE_OFFCPU))
		page_put(page, STYLE_FAINT, NUMBERS "  %s", "time", "share", "samples", last);
	else
		page_put(page, STYLE_FAINT, NUMBERS "  %-11s%s", "time", "share", "count", "reason",
			 last);
	page_end_line(page);
}

static void put_reasons(struct page *page, const struct report *report, bool of_idle)
{
	FOR_EACH (const struct reason_total, total, report->reasons) {
		if (is_idle(&(struct time_row){ .reason = total->reason }) != of_idle)
			continue;
		put_numbers(page, report, total->time_ns, total->count);
		put_reason(page, total->reason);
		if (!time_is_sampled(total->reason))
			page_put(page, STYLE_PLAIN, "%s", quantity_time(total->runqueue_ns).text);
		page_end_line(page);
	}
}

/* Code without symbols counts by its file: each of its addresses would be a row. To be freed. */
static char *describe_leaf(const struct stack *stack)
{
	const struct frame *leaf = stack->depth ? stack->frames[0] : &(struct frame){ 0 };
	g_autofree char *name = leaf->function ? name_of_frame(leaf, true) : g_strdup("[unknown]");

	return leaf->module ? g_strdup_printf("%s (%s)", name, leaf->module) : g_strdup(name);
}

static void put_functions(struct page *page, const struct report *report)
{
	g_auto(row_sums_t) sums = row_sums_start();
	guint limit = page->options->hide_noise ? BRIEF_FUNCTIONS : report->view.top;

	for (guint i = 0; i < report->times->len; i++) {
		const struct time_row *row = time_at(report, i);
		g_autofree char *leaf = describe_leaf(row->stack);

		row_sums_add(&sums, leaf, NULL, row->time_ns, row->count);
	}
	row_sums_sort(&sums);
	put_headings(page, report, "function, without its callees");
	for (guint i = 0; i < sums.rows->len && (!limit || i < limit); i++) {
		const struct row_sum *sum = sums.rows->pdata[i];

		put_numbers(page, report, sum->time_ns, sum->count);
		page_line(page, STYLE_PLAIN, 0, "%s", sum->key);
	}
}

/* Samples fall all over a function, so they are summed without their line, in `leaf`. */
static struct callers callers_of(const struct time_row *row, struct frame *leaf)
{
	struct callers callers = callers_of_activity(row->stack, LAYER_USER);

	if (time_is_sampled(row->reason) && callers.count &&
	    callers.frames[0] == row->stack->frames[0]) {
		*leaf = *callers.frames[0];
		leaf->line = 0;
		callers.frames[0] = leaf;
	}
	return callers;
}

/* Returns the thread's name with a star for its last number, as in "http-*". To be freed. */
static char *pool_name(const struct thread *thread)
{
	const char *name = text_thread_name(thread), *end = name + strlen(name), *start;

	while (end > name && !g_ascii_isdigit(end[-1]))
		end--;
	for (start = end; start > name && g_ascii_isdigit(start[-1]);)
		start--;
	return g_strdup_printf("%.*s%s%s", (int)(start - name), name, start < end ? "*" : "", end);
}

/* Names the threads of some struct time_row, or else their wakers. To be freed. */
static char *name_threads(const GPtrArray *rows, bool of_wakers)
{
	g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);
	const struct thread *first = NULL;
	g_autofree char *pool = NULL;

	FOR_EACH_POINTER (const struct time_row, row, rows) {
		const struct thread *thread = of_wakers ? row->waker : row->thread;

		first = first ?: thread;
		if (!pool && thread->comm != first->comm)
			pool = pool_name(thread);
		g_hash_table_add(tids, GUINT_TO_POINTER(thread->tid));
	}

	const char *name = pool ?: first ? text_thread_name(first) : "";
	guint count = g_hash_table_size(tids);

	return count > 1 && !of_wakers
		       ? g_strdup_printf("%s (%s threads)", name, quantity_count(count).text)
		       : g_strdup(name);
}

static GHashTable *alike_create(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
				     (GDestroyNotify)g_ptr_array_unref);
}

/* Each sum's item is the array of its rows, which `alike` owns. */
static void add_alike(struct row_sums *sums, GHashTable *alike, const char *key,
		      const struct time_row *row)
{
	GPtrArray *rows = g_hash_table_lookup(alike, key);

	if (!rows) {
		rows = g_ptr_array_new();
		g_hash_table_insert(alike, g_strdup(key), rows);
	}
	g_ptr_array_add(rows, (void *)row);
	row_sums_add(sums, key, rows, row->time_ns, row->count);
}

static const struct time_row *first_row(const struct row_sum *sum)
{
	return ((const GPtrArray *)sum->first)->pdata[0];
}

static char *key_of(const struct page *page, const struct time_row *row)
{
	struct frame leaf;
	struct callers callers = callers_of(row, &leaf);
	g_autofree char *place = text_stack_key(page, row->stack, &callers);
	g_autofree char *pool = pool_name(row->thread);

	return g_strjoin("\n", row->reason, row->judgement ?: "", pool, place, NULL);
}

static void put_place(struct page *page, const struct time_row *row, int indent)
{
	struct frame leaf;
	struct callers callers = callers_of(row, &leaf);

	if (page->options->verbose && row->stack->depth) {
		if (page->column)
			page_end_line(page);
		text_stack(page, row->stack, indent);
		return;
	}
	page_tab(page, indent);
	text_callers(page, &callers, 0);
	page_end_line(page);
}

static struct time_row waker_of(const struct time_row *row)
{
	return (struct time_row){ .thread = row->waker, .stack = row->waker_stack, .reason = "" };
}

/* `rows` are the struct time_row that make up `sum`. */
static void put_wakers(struct page *page, const GPtrArray *rows, const struct row_sum *sum)
{
	g_auto(row_sums_t) sums = row_sums_start();
	g_autoptr(GHashTable) alike = alike_create();

	FOR_EACH_POINTER (const struct time_row, row, rows) {
		struct time_row waker = waker_of(row);
		g_autofree char *key = row->waker ? key_of(page, &waker) : NULL;

		if (key)
			add_alike(&sums, alike, key, row);
	}
	row_sums_sort(&sums);
	for (guint i = 0; i < sums.rows->len && (page->options->verbose || i < BRIEF_WAKERS); i++) {
		const struct row_sum *part = sums.rows->pdata[i];
		struct time_row waker = waker_of(first_row(part));
		g_autofree char *name = name_threads(part->first, true);

		page_tab(page, STACK_COLUMN);
		page_put(page, STYLE_FAINT, "%4s woken by ",
			 quantity_share(part->time_ns, sum->time_ns).text);
		page_put(page, STYLE_PLAIN, "%s:", name);
		page_tab(page, page->column + 1);
		put_place(page, &waker, 2 * STACK_COLUMN);
	}
}

static void put_stack(struct page *page, const struct report *report, const struct row_sum *sum)
{
	const GPtrArray *rows = sum->first;
	const struct time_row *row = first_row(sum);
	g_autofree char *name = name_threads(rows, false);

	put_numbers(page, report, sum->time_ns, sum->count);
	if (mode_has(report->profile->mode, SOURCE_OFFCPU))
		put_reason(page, row->reason);
	page_put(page, STYLE_PLAIN, "%s", name);
	if (row->judgement && strcmp(row->judgement, row->reason) != 0)
		page_put(page, STYLE_FAINT, " [%s]", row->judgement);
	page_end_line(page);
	put_place(page, row, STACK_COLUMN);
	put_wakers(page, rows, sum);
}

/* A row leads if it is not idle, and is no noise beside the time of a single thread. */
static bool leads(const struct report *report, const struct row_sum *sum)
{
	return !is_idle(first_row(sum)) &&
	       sum->time_ns >=
		       MIN(report->time_ns, report->profile->duration_ns) / TEXT_NOISE_PARTS;
}

static int compare_sums(const void *left, const void *right, void *report)
{
	const struct row_sum *a = *(void *const *)left, *b = *(void *const *)right;
	int order = descending(leads(report, a), leads(report, b));

	return order ? order : descending(a->time_ns, b->time_ns);
}

static void put_stacks(struct page *page, const struct report *report)
{
	g_auto(row_sums_t) sums = row_sums_start();
	g_autoptr(GHashTable) alike = alike_create();
	uint64_t rest_ns = report->time_ns;
	guint shown = 0;

	for (guint i = 0; i < report->times->len; i++) {
		const struct time_row *row = time_at(report, i);
		g_autofree char *key = key_of(page, row);

		add_alike(&sums, alike, key, row);
	}
	g_ptr_array_sort_with_data(sums.rows, compare_sums, (void *)report);
	put_headings(page, report, "thread, and stack");
	for (; shown < view_count_listed(&report->view, sums.rows->len); shown++) {
		const struct row_sum *sum = sums.rows->pdata[shown];

		if (page->options->hide_noise && shown && !leads(report, sum) &&
		    sum->time_ns < report->time_ns / TEXT_NOISE_PARTS)
			break;
		put_stack(page, report, sum);
		rest_ns -= sum->time_ns;
	}
	if (shown < sums.rows->len) {
		page_paragraph(page, STYLE_FAINT, 1, "and %s more, with %s (%s); -n 0 lists all",
			       quantity_count(sums.rows->len - shown).text,
			       quantity_time(rest_ns).text,
			       quantity_share(rest_ns, report->time_ns).text);
	}
}

void text_times(struct page *page, const struct report *report)
{
	if (!mode_has(report->profile->mode, SOURCE_OFFCPU)) {
		put_functions(page, report);
	} else {
		put_headings(page, report, "of it waiting for a CPU");
		put_reasons(page, report, false);
		put_reasons(page, report, true);
	}
	put_stacks(page, report);
}
