/*
 * One loop sleeps until the next duty is due, and then does whatever is: reading the ring, emptying
 * the tables, keeping to the budget, seeding new threads, scanning long waits, or ending a slice.
 * What the backlog has no room for goes to the overflow, and what that refuses is counted as lost.
 */
#include "trace/collector.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/kernel_clock.h"
#include "capture/uprobes.h"
#include "trace/census_clock.h"
#include "trace/governor.h"
#include "trace/overflow.h"

/* The ring wakes nobody, and a stack is copied again and again until its first copy is read. */
#define POLL_NS 10000000
/*
 * The ring is busy if one reading has a question, or QUIET_BYTES. Once it has not been for
 * QUIET_NS, it is read less often.
 */
#define QUIET_NS 1000000000
#define QUIET_BYTES (128 << 10)
#define QUIET_POLL_NS 50000000
/* The sampler wakes the collector for a long sleep, but scans are at least this far apart. */
#define BETWEEN_SCANS_NS 25000000
/* Just after one, the reader may tell what a runtime's threads wait for, which takes another. */
#define AFTER_SCAN_POLL_NS 7000000
#define SAMPLING_POLL_NS 100000000
/* The first samples are collected this soon, as the sampler needs the verdicts on them. */
#define FIRST_SAMPLES_NS 100000000
/*
 * How late a thread may be found that has taken the name, user or cgroup that is traced, or that is
 * asleep at a place that has turned out to be a lock's.
 */
#define SEEDING_NS 100000000
/* The kernel side announces its ids anew this often, so that unused ones can be forgotten. */
#define RENEWAL_NS 3000000000
/* With this many slices unread, the next one grows until the reader has taken one. */
#define MOST_EDGES 32
/* Sums of this much time are few, and are shed last. An edge books each long wait as one. */
#define LARGE_SUM_NS 100000000
#define NEVER UINT64_MAX

struct collector {
	struct collector_plan plan;
	uint64_t start_ns;
	pthread_t thread;
	bool has_thread;

	/* Shared with the reader. */
	atomic_bool is_cut;
	atomic_bool is_stopped;
	_Atomic uint64_t events;
	_Atomic uint64_t unhooked_ns;

	struct scanner *scanner;
	struct census_clock census;
	struct overflow *overflow;
	struct governor governor;
	uint64_t long_sleeps; /* the sampler's counts, as of the last scan */
	uint64_t aged_sleeps;
	uint32_t thread_count; /* as the last scan of them all has found */
	uint64_t scan_ns;      /* when the last was taken for the sampler */
	uint64_t edge_ns;
	uint64_t slice_due_ns;
	uint64_t collect_due_ns;
	uint64_t seeding_due_ns;
	uint64_t renewal_due_ns;
	uint64_t look_due_ns;
	uint64_t busy_ns; /* when the ring last was */
	size_t polled_bytes;
	bool has_shed_announcement;
	bool is_at_edge;
};

static bool add_tally(struct collector *collector, enum priority priority,
		      const struct tally *tally)
{
	struct tally_record record = { .header.kind = RECORD_TALLY, .tally = *tally };

	return backlog_add(collector->plan.backlog, priority, &record.header, sizeof(record));
}

static void keep_tally(struct collector *collector, enum priority priority,
		       const struct tally *tally)
{
	if (tally_is_event(&tally->key))
		collector->events += tally->count;
	if (tally->ns >= LARGE_SUM_NS)
		priority = collector->is_at_edge ? PRIORITY_TOTAL : PRIORITY_ESSENTIAL;
	if (!add_tally(collector, priority, tally) && !overflow_add(collector->overflow, tally))
		capture_count_as_lost(collector->plan.capture, tally);
}

static void on_table_sum(void *collector, const struct tally *tally)
{
	keep_tally(collector, PRIORITY_DETAIL, tally);
}

static void on_overflow_sum(void *context, const struct tally *tally)
{
	struct collector *collector = context;

	if (!add_tally(collector, PRIORITY_TOTAL, tally))
		capture_count_as_lost(collector->plan.capture, tally);
}

/* A sum that names an id whose announcement was shed is counted as lost by the reader. */
static void on_record(void *context, const struct record_header *record, size_t size_bytes)
{
	struct collector *collector = context;
	struct backlog *backlog = collector->plan.backlog;
	bool is_stack = record->kind == RECORD_USER_STACK || record->kind == RECORD_COPY ||
			record->kind == RECORD_SCRIPT;

	collector->polled_bytes += record->kind == RECORD_QUESTION ? QUIET_BYTES : size_bytes;
	if (record->kind == RECORD_TALLY)
		keep_tally(collector, PRIORITY_EVENT,
			   &((const struct tally_record *)record)->tally);
	else if (record->kind == RECORD_LONG_WAIT || record->kind == RECORD_LONG_HOLD)
		backlog_add(backlog, PRIORITY_EVENT, record, size_bytes);
	else if (!backlog_add(backlog, is_stack ? PRIORITY_DETAIL : PRIORITY_ESSENTIAL, record,
			      size_bytes))
		collector->has_shed_announcement = true;
}

static void read_ring(struct collector *collector)
{
	struct capture *capture = collector->plan.capture;
	struct backlog *backlog = collector->plan.backlog;

	collector->polled_bytes = 0;
	capture_poll(capture, on_record, collector);
	if (collector->polled_bytes >= QUIET_BYTES)
		collector->busy_ns = capture_now_ns();
	capture_set_unread_copies(capture, backlog_copy_bytes(backlog));
	if (collector->has_shed_announcement && backlog_has_room(backlog, PRIORITY_EVENT)) {
		tables_forget_seen(capture_tables(capture));
		collector->has_shed_announcement = false;
	}
}

/* The ring comes second, as it announces the ids in the sums. */
static void collect(struct collector *collector, uint64_t now_ns)
{
	tables_drain(capture_tables(collector->plan.capture), on_table_sum, collector);
	read_ring(collector);
	/* Until the reader has caught up, or the slice ends, they go on merging where they are. */
	if (backlog_has_room(collector->plan.backlog, PRIORITY_EVENT))
		overflow_drain(collector->overflow, on_overflow_sum, collector);
	collector->collect_due_ns = now_ns + collector->plan.collect_ns;
}

/* Has the kernel side follow the threads that it should, and open the waits that they are in. */
static void seed(struct collector *collector)
{
	const struct collector_plan *plan = &collector->plan;
	uint64_t now_ns = capture_now_ns(), used_ns = kernel_clock_thread_ns();

	if (backlog_has_room(plan->backlog, PRIORITY_ESSENTIAL)) {
		struct scan *scan = scan_take(collector->scanner, PASS_SEED, PASS_LIST, 0);

		collector->thread_count += scan->snapshots->len;
		if (!scan->snapshots->len)
			g_clear_pointer(&scan, scan_destroy);
		backlog_publish(plan->backlog, now_ns, scan, NULL);
	} else {
		g_array_unref(capture_scan(plan->capture, PASS_SEED));
	}
	/* Most places are learnt at the start, and a sleep that ends before its turn is missed. */
	now_ns = capture_now_ns();
	collector->seeding_due_ns = now_ns + MIN(SEEDING_NS, (now_ns - collector->start_ns) / 2);
	/* A scope's new threads may be any of the machine's, however many those are. */
	if (collector->governor.budget.allowed_cpus && now_ns - collector->start_ns > NS_PER_S)
		collector->seeding_due_ns =
			MAX(collector->seeding_due_ns,
			    now_ns + (kernel_clock_thread_ns() - used_ns) * LOOK_PARTS);
}

static void scan_waits(struct collector *collector, uint64_t now_ns)
{
	struct scan *scan = census_clock_scan(&collector->census, PASS_LIST, now_ns);

	scan->is_of_long_waits = true;
	collector->thread_count = scan->snapshots->len;
	read_ring(collector);
	backlog_publish(collector->plan.backlog, now_ns, scan, NULL);
}

/* A deadlock may be gone at the slice's end: a server breaks it, or the process is ended. */
static void look_for_deadlocks(struct collector *collector, uint64_t now_ns)
{
	uint64_t used_ns = kernel_clock_thread_ns();

	if (backlog_has_room(collector->plan.backlog, PRIORITY_EVENT) &&
	    scanner_sees_new_stall(collector->scanner))
		scan_waits(collector, now_ns);
	collector->look_due_ns =
		now_ns + MAX(LOOK_NS, (kernel_clock_thread_ns() - used_ns) * LOOK_PARTS);
}

/* While the sampler has the threads, a scan also moves their waits to the places that are new. */
static void scan_for_sampler(struct collector *collector, uint64_t now_ns)
{
	struct tables *tables = capture_tables(collector->plan.capture);
	const volatile struct sampler_board *board = tables_board(tables);
	bool is_due = now_ns - collector->scan_ns >= BETWEEN_SCANS_NS &&
		      (board->long_sleeps != collector->long_sleeps ||
		       (board->aged_sleeps != collector->aged_sleeps &&
			budget_allows_further_scan(&collector->governor.budget)));
	uint64_t used_ns;

	if (!budget_allows_scan(&collector->governor.budget) ||
	    !backlog_has_room(collector->plan.backlog, PRIORITY_EVENT))
		return;
	if (!is_due &&
	    !(governor_is_sampling(&collector->governor) && tables_take_new_facts(tables)))
		return;
	collector->long_sleeps = board->long_sleeps;
	collector->aged_sleeps = board->aged_sleeps;
	collector->scan_ns = now_ns;
	used_ns = kernel_clock_thread_ns();
	scan_waits(collector, now_ns);
	budget_note_scan(&collector->governor.budget, kernel_clock_thread_ns() - used_ns);
}

static void keep_to_budget(struct collector *collector, uint64_t now_ns)
{
	struct governor *governor = &collector->governor;

	if (governor_act(governor, collector->thread_count, now_ns) &&
	    !governor->budget.unhooked_ns)
		collector->collect_due_ns = now_ns + FIRST_SAMPLES_NS;
	collector->unhooked_ns = governor->budget.unhooked_ns;
	scan_for_sampler(collector, now_ns);
}

/* Slices keep to their grid, even after one that was cut short or grew. */
static void plan_slice(struct collector *collector, uint64_t now_ns)
{
	uint64_t interval_ns = collector->plan.options->interval_ns;

	collector->slice_due_ns =
		interval_ns ? now_ns + interval_ns - (now_ns - collector->start_ns) % interval_ns
			    : NEVER;
}

static void end_slice(struct collector *collector, struct edge edge)
{
	const struct collector_plan *plan = &collector->plan;
	struct scan *scan = census_clock_scan(&collector->census,
					      edge.is_last ? PASS_CLOSE : PASS_BOOK, edge.time_ns);

	uprobes_sweep(capture_programs(plan->capture),
		      (struct sweep){ .until_ns = edge.time_ns, .lists = true });
	capture_book_holds(plan->capture);
	edge.switched_on_ns = capture_switched_on_ns(plan->capture, edge.time_ns);
	collector->is_at_edge = true;
	collect(collector, edge.time_ns);
	collector->is_at_edge = false;
	overflow_drain(collector->overflow, on_overflow_sum, collector);
	edge.lost = capture_lost(plan->capture);
	edge.lost.stacks += overflow_count_stacks(collector->overflow);
	edge.thread_count = capture_thread_count(plan->capture);
	if (collector->governor.budget.allowed_cpus)
		governor_review(&collector->governor, collector->thread_count, edge.time_ns);
	collector->unhooked_ns = edge.unhooked_ns = collector->governor.budget.unhooked_ns;
	collector->thread_count = scan->snapshots->len;
	collector->edge_ns = edge.time_ns;
	edge.renews_ids = !edge.is_last && edge.time_ns >= collector->renewal_due_ns;
	if (edge.renews_ids) {
		tables_forget_seen(capture_tables(plan->capture));
		collector->renewal_due_ns = edge.time_ns + RENEWAL_NS;
	}
	capture_send_waits_from(plan->capture, plan->long_wait_floor_ns);
	backlog_publish(plan->backlog, edge.time_ns, scan, g_memdup2(&edge, sizeof(edge)));
}

static bool may_end_slice(const struct collector *collector, uint64_t now_ns)
{
	const struct backlog *backlog = collector->plan.backlog;

	return backlog_count_edges(backlog) < MOST_EDGES &&
	       backlog_has_room(backlog, PRIORITY_ESSENTIAL) &&
	       now_ns - collector->edge_ns >=
		       budget_least_slice_ns(&collector->governor.budget,
					     collector->plan.options->is_watching);
}

static void do_what_is_due(struct collector *collector, uint64_t now_ns)
{
	struct backlog *backlog = collector->plan.backlog;
	bool is_cut = atomic_exchange(&collector->is_cut, false);
	bool is_slice_due = now_ns >= collector->slice_due_ns;

	if (is_slice_due)
		plan_slice(collector, now_ns);
	if (is_cut || (is_slice_due && may_end_slice(collector, now_ns)))
		end_slice(collector, (struct edge){ .time_ns = now_ns, .is_cut = is_cut });
	else if (now_ns >= collector->collect_due_ns)
		collect(collector, now_ns);
	else
		read_ring(collector);
	backlog_publish(backlog, now_ns, NULL, NULL);
	if (collector->governor.budget.allowed_cpus)
		keep_to_budget(collector, capture_now_ns());
	if (now_ns >= collector->census.due_ns && backlog_has_room(backlog, PRIORITY_EVENT))
		scan_waits(collector, capture_now_ns());
	if (!governor_is_sampling(&collector->governor) && now_ns >= collector->look_due_ns &&
	    now_ns - collector->governor.turn_ns >= LOOK_NS)
		look_for_deadlocks(collector, now_ns);
	if (now_ns >= collector->seeding_due_ns &&
	    ((!governor_is_sampling(&collector->governor) &&
	      tables_take_new_places(capture_tables(collector->plan.capture))) ||
	     trace_has_scope(collector->plan.options)))
		seed(collector);
}

static bool awaits_long_sleep(const struct collector *collector, uint64_t now_ns)
{
	return governor_is_sampling(&collector->governor) &&
	       budget_allows_scan(&collector->governor.budget) &&
	       now_ns - collector->scan_ns >= BETWEEN_SCANS_NS;
}

static uint64_t poll_ns(const struct collector *collector, uint64_t now_ns)
{
	if (governor_is_sampling(&collector->governor) &&
	    now_ns - collector->scan_ns < BETWEEN_SCANS_NS)
		return AFTER_SCAN_POLL_NS;
	if (governor_is_sampling(&collector->governor))
		return SAMPLING_POLL_NS * (budget_is_calm(&collector->governor.budget) ? 2 : 1);
	return now_ns - MAX(collector->busy_ns, collector->governor.turn_ns) < QUIET_NS
		       ? POLL_NS
		       : QUIET_POLL_NS;
}

static void await_duty(const struct collector *collector)
{
	struct capture *capture = collector->plan.capture;
	uint64_t now_ns = capture_now_ns();
	uint64_t due_ns = MIN(collector->slice_due_ns, capture_end_ns(capture));

	capture_wake_for_long_sleeps(capture, awaits_long_sleep(collector, now_ns));
	capture_await(capture, collector->plan.ending.fds, ENDING_FDS,
		      MIN(due_ns, now_ns + poll_ns(collector, now_ns)));
}

static void *run(void *data)
{
	struct collector *collector = data;
	const struct collector_plan *plan = &collector->plan;

	for (;; await_duty(collector)) {
		/* Read first, so that no edge but the last can lie at or after the end. */
		uint64_t now_ns = capture_now_ns();

		if (collector->is_stopped || plan->ending.has_come(plan->ending.context) ||
		    capture_has_ended(plan->capture))
			break;
		do_what_is_due(collector, now_ns);
	}
	end_slice(collector,
		  (struct edge){ .time_ns = capture_end(plan->capture), .is_last = true });
	return NULL;
}

/* Signal handlers are left to the reader's thread, whose waits they are meant to interrupt. */
static bool start_thread(struct collector *collector, GError **error)
{
	sigset_t all, former;
	int code;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &former);
	code = pthread_create(&collector->thread, NULL, run, collector);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	collector->has_thread = !code;
	if (!code)
		pthread_setname_np(collector->thread, "collector");
	return !code ||
	       fail(error, "cannot start a thread: %s; raise ulimit -u, or the cgroup's pids.max",
		    g_strerror(code));
}

struct collector *collector_start(const struct collector_plan *plan, GError **error)
{
	struct collector *collector = g_new0(struct collector, 1);
	uint64_t start_ns = capture_now_ns(), duration_ns = plan->options->duration_ns;

	collector->plan = *plan;
	collector->scanner = scanner_create(plan->capture);
	collector->overflow = overflow_create();
	collector->governor = governor_start(&collector->plan, start_ns);
	collector->start_ns = collector->busy_ns = start_ns;
	collector->collect_due_ns = start_ns + plan->collect_ns;
	collector->renewal_due_ns = start_ns + RENEWAL_NS;
	collector->look_due_ns = mode_shows_locks(plan->options->mode) ? start_ns + LOOK_NS : NEVER;
	collector->census = census_clock_start(collector->scanner, plan->options, start_ns);
	plan_slice(collector, start_ns);
	capture_send_waits_from(plan->capture, plan->long_wait_floor_ns);
	capture_begin(plan->capture, start_ns, duration_ns ? start_ns + duration_ns : NEVER);
	seed(collector);
	/* A thread with the name brings in the threads of its process that were passed over. */
	if (plan->options->comm)
		seed(collector);
	if (!start_thread(collector, error))
		g_clear_pointer(&collector, collector_destroy);
	return collector;
}

void collector_destroy(struct collector *collector)
{
	if (!collector)
		return;
	collector_stop(collector);
	if (collector->has_thread)
		pthread_join(collector->thread, NULL);
	scanner_destroy(collector->scanner);
	overflow_destroy(collector->overflow);
	g_free(collector);
}

uint64_t collector_start_ns(const struct collector *collector)
{
	return collector->start_ns;
}

uint64_t collector_count_events(const struct collector *collector)
{
	return collector->events;
}

uint64_t collector_unhooked_ns(const struct collector *collector)
{
	return collector->unhooked_ns;
}

void collector_cut(struct collector *collector)
{
	collector->is_cut = true;
}

void collector_stop(struct collector *collector)
{
	collector->is_stopped = true;
}
