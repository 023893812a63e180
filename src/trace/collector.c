/*
 * One loop sleeps until the next duty is due, and then does whatever is: reading the ring, emptying
 * the tables, seeding new threads, looking for deadlocks, or ending a slice. What the backlog has
 * no room for goes to the overflow, and what that refuses is counted as lost.
 */
#include "trace/collector.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "capture/uprobes.h"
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
/*
 * How late a thread may be found that has taken the name, user or cgroup that is traced, or that is
 * asleep at a place that has turned out to be a lock's.
 */
#define SEEDING_NS 100000000
/* The kernel side announces its ids anew this often, so that unused ones can be forgotten. */
#define RENEWAL_NS 3000000000
/* With this many slices unread, the next one grows until the reader has taken one. */
#define MOST_EDGES 32
/*
 * Sums of this much time are few, and are the last to be shed. An edge books each long wait as one.
 */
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

	struct scanner *scanner;
	struct overflow *overflow;
	struct pacer *pacer;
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
	uint64_t now_ns = capture_now_ns();

	if (backlog_has_room(plan->backlog, PRIORITY_ESSENTIAL)) {
		struct scan *scan = scan_take(collector->scanner, PASS_SEED, PASS_LIST);

		if (!scan->snapshots->len)
			g_clear_pointer(&scan, scan_destroy);
		backlog_publish(plan->backlog, now_ns, scan, NULL);
	} else {
		g_array_unref(capture_scan(plan->capture, PASS_SEED));
	}
	/* Most places are learnt at the start, and a sleep that ends before its turn is missed. */
	now_ns = capture_now_ns();
	collector->seeding_due_ns = now_ns + MIN(SEEDING_NS, (now_ns - collector->start_ns) / 2);
}

static uint64_t own_cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* A deadlock may be gone at the slice's end: a server breaks it, or the process is ended. */
static void look_for_deadlocks(struct collector *collector, uint64_t now_ns)
{
	struct backlog *backlog = collector->plan.backlog;
	uint64_t used_ns = own_cpu_ns();

	if (backlog_has_room(backlog, PRIORITY_EVENT) &&
	    scanner_sees_new_stall(collector->scanner)) {
		struct scan *scan = scan_take(collector->scanner, PASS_LIST, PASS_LIST);

		scan->is_for_deadlocks = true;
		read_ring(collector);
		backlog_publish(backlog, now_ns, scan, NULL);
	}
	collector->look_due_ns = now_ns + MAX(LOOK_NS, (own_cpu_ns() - used_ns) * LOOK_PARTS);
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
	struct scan *scan =
		scan_take(collector->scanner, PASS_LIST, edge.is_last ? PASS_CLOSE : PASS_BOOK);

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
	edge.pacing = pacer_end_slice(collector->pacer, edge.time_ns);
	edge.renews_ids = !edge.is_last && edge.time_ns >= collector->renewal_due_ns;
	if (edge.renews_ids) {
		tables_forget_seen(capture_tables(plan->capture));
		collector->renewal_due_ns = edge.time_ns + RENEWAL_NS;
	}
	capture_send_waits_from(plan->capture, plan->long_wait_floor_ns);
	backlog_publish(plan->backlog, edge.time_ns, scan, g_memdup2(&edge, sizeof(edge)));
}

static bool has_room_for_edge(const struct backlog *backlog)
{
	return backlog_count_edges(backlog) < MOST_EDGES &&
	       backlog_has_room(backlog, PRIORITY_ESSENTIAL);
}

static void begin_rest(struct collector *collector)
{
	struct scan *scan = scan_take(collector->scanner, PASS_LIST, PASS_REST);

	capture_rest(collector->plan.capture);
	pacer_note_rest(collector->pacer, scan_mean_time_ns(scan->snapshots));
	scan->begins_rest = true;
	collect(collector, scan->time_ns);
	backlog_publish(collector->plan.backlog, scan->time_ns, scan, NULL);
}

static void resume(struct collector *collector)
{
	if (!capture_resume(collector->plan.capture))
		return;
	seed(collector);
	pacer_note_resumption(collector->pacer, capture_now_ns());
}

static void open_stretch(struct collector *collector)
{
	struct capture *capture = collector->plan.capture;
	g_autoptr(GArray) snapshots = NULL;

	if (tables_take_new_places(capture_tables(capture)))
		seed(collector);
	snapshots = capture_scan(capture, PASS_OPEN);
	capture_set_weight(capture, pacer_weight(collector->pacer));
	pacer_note_opening(collector->pacer, scan_mean_time_ns(snapshots));
}

static void keep_to_budget(struct collector *collector)
{
	uint64_t edge_ns = MIN(collector->slice_due_ns, capture_end_ns(collector->plan.capture));
	enum pacer_step step;

	while ((step = pacer_step(collector->pacer, capture_now_ns(), edge_ns)) != PACER_GO_ON) {
		if (step == PACER_REST)
			begin_rest(collector);
		else if (step == PACER_RESUME)
			resume(collector);
		else
			open_stretch(collector);
	}
}

static void do_what_is_due(struct collector *collector, uint64_t now_ns)
{
	struct backlog *backlog = collector->plan.backlog;
	bool is_cut = atomic_exchange(&collector->is_cut, false);
	bool is_slice_due = now_ns >= collector->slice_due_ns;

	if (is_slice_due)
		plan_slice(collector, now_ns);
	if (is_cut || (is_slice_due && has_room_for_edge(backlog)))
		end_slice(collector, (struct edge){ .time_ns = now_ns, .is_cut = is_cut });
	else if (now_ns >= collector->collect_due_ns)
		collect(collector, now_ns);
	else
		read_ring(collector);
	backlog_publish(backlog, now_ns, NULL, NULL);
	keep_to_budget(collector);
	if (pacer_is_resting(collector->pacer))
		return;
	if (now_ns >= collector->look_due_ns)
		look_for_deadlocks(collector, now_ns);
	if (now_ns >= collector->seeding_due_ns &&
	    (tables_take_new_places(capture_tables(collector->plan.capture)) ||
	     trace_has_scope(collector->plan.options)))
		seed(collector);
}

static void await_duty(const struct collector *collector)
{
	uint64_t now_ns = capture_now_ns();
	uint64_t due_ns = MIN(MIN(collector->slice_due_ns, pacer_due_ns(collector->pacer)),
			      capture_end_ns(collector->plan.capture));
	uint64_t until_ns =
		CLAMP(due_ns, now_ns,
		      now_ns + (now_ns - collector->busy_ns < QUIET_NS ? POLL_NS : QUIET_POLL_NS));
	struct timespec timeout = { .tv_nsec = (long)(until_ns - now_ns) };
	struct pollfd fds[ENDING_FDS];

	for (size_t i = 0; i < ENDING_FDS; i++)
		fds[i] = (struct pollfd){ .fd = collector->plan.ending.fds[i], .events = POLLIN };
	ppoll(fds, ENDING_FDS, &timeout, NULL);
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
	collector->pacer = pacer_create(plan->capture, plan->options->budget, start_ns);
	collector->start_ns = collector->busy_ns = start_ns;
	collector->collect_due_ns = start_ns + plan->collect_ns;
	collector->renewal_due_ns = start_ns + RENEWAL_NS;
	collector->look_due_ns = mode_shows_locks(plan->options->mode) ? start_ns + LOOK_NS : NEVER;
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
	pacer_destroy(collector->pacer);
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

void collector_cut(struct collector *collector)
{
	collector->is_cut = true;
}

void collector_stop(struct collector *collector)
{
	collector->is_stopped = true;
}
