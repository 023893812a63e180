/*
 * The reader's thread adds and ends programs, and lists their parked goroutines. A second thread
 * counts the probes' hits in short windows. After a window with too many, it takes the probes out
 * until the average is affordable again, and gives the next window a weight that stands for that
 * rest.
 */
#include "trace/goroutines.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/each.h"
#include "base/kernel_clock.h"
#include "capture/probe_guard.h"
#include "capture/uprobes.h"
#include "profile/traits.h"
#include "runtimes/go/go_sync.h"
#include "symbols/go_code.h"
#include "target/status.h"

/* A wait and its release make three hits, and each takes the target a few microseconds. */
#define MOST_HITS_PER_S 21000
#define PART_OF_BUDGET 0.5
#define WINDOW_NS 100000000ULL
#define LONGEST_REST_NS (3ULL * NS_PER_S)
/* Listing the parked goroutines again takes no more than one part in this many of the time. */
#define RELISTING_PARTS 100

struct program {
	uint32_t pid;
	int file;
	int status_fd; /* see status_open() */
	struct go_sync *sync;
	GPtrArray *links;
	bool has_ended;
};

struct goroutines {
	struct capture *capture;
	struct lockprof_bpf *skeleton;
	struct parked *parked;
	uint64_t most_hits_per_s;
	uint32_t added;
	uint64_t relisting_due_ns;
	GThread *pacer; /* NULL until there is a program */

	GMutex mutex; /* for the rest */
	GCond stop;
	GPtrArray *programs;
	uint64_t rest_began_ns; /* of the last rest */
	uint64_t rest_ended_ns;
	uint64_t weighted_until_ns; /* the end of the window that stands for it */
	bool is_stopped;
	bool is_resting;
	bool has_rested;
};

static void program_destroy(void *data)
{
	struct program *program = data;

	g_ptr_array_unref(program->links);
	go_sync_destroy(program->sync);
	close(program->file);
	close(program->status_fd);
	g_free(program);
}

struct goroutines *goroutines_create(struct capture *capture, struct parked *parked, double budget)
{
	struct goroutines *goroutines = g_new0(struct goroutines, 1);
	double affordable = budget * PART_OF_BUDGET * sysconf(_SC_NPROCESSORS_ONLN) * NS_PER_S /
			    CAPTURE_PROBE_NS;

	goroutines->most_hits_per_s =
		budget ? CLAMP(affordable, 1, MOST_HITS_PER_S) : MOST_HITS_PER_S;
	goroutines->capture = capture;
	goroutines->skeleton = capture_programs(capture);
	goroutines->parked = parked;
	goroutines->programs = g_ptr_array_new_with_free_func(program_destroy);
	return goroutines;
}

void goroutines_destroy(struct goroutines *goroutines)
{
	g_mutex_lock(&goroutines->mutex);
	goroutines->is_stopped = true;
	g_cond_signal(&goroutines->stop);
	g_mutex_unlock(&goroutines->mutex);
	if (goroutines->pacer)
		g_thread_join(goroutines->pacer);
	g_ptr_array_unref(goroutines->programs);
	g_free(goroutines);
}

static int attach(struct goroutines *goroutines, struct program *program, enum probe_role first,
		  enum probe_role last)
{
	int code = 0;

	for (enum probe_role role = first; !code && role <= last; role++)
		code = uprobes_attach(goroutines->skeleton, program->pid, program->file,
				      go_sync_points(program->sync), role, program->links);
	return code;
}

/* With the mutex held, which it lets go meanwhile. False once the trace is over. */
static bool sleep_until(struct goroutines *goroutines, uint64_t time_ns)
{
	while (!goroutines->is_stopped && g_cond_wait_until(&goroutines->stop, &goroutines->mutex,
							    kernel_clock_to_glib_us(time_ns)))
		continue;
	return !goroutines->is_stopped && !capture_has_ended(goroutines->capture);
}

/* The kernel takes long over each probe, and others need the mutex meanwhile. */
static void detach_programs(struct goroutines *goroutines, bool all)
{
	GPtrArray *links = uprobes_new_links();

	for (guint i = goroutines->programs->len; i--;) {
		struct program *program = goroutines->programs->pdata[i];

		while ((all || program->has_ended) && program->links->len)
			g_ptr_array_add(links, g_ptr_array_steal_index(program->links, 0));
		if (program->has_ended)
			g_ptr_array_remove_index(goroutines->programs, i);
	}
	g_mutex_unlock(&goroutines->mutex);
	g_ptr_array_unref(links);
	g_mutex_lock(&goroutines->mutex);
}

/* Other targets may take seconds to look at, before the trace begins. */
static uint64_t planned_end_ns(const struct goroutines *goroutines)
{
	uint64_t end_ns = capture_end_ns(goroutines->capture);

	return end_ns ? end_ns : UINT64_MAX;
}

static uint64_t count_hits(const struct goroutines *goroutines)
{
	return tables_count_probe_hits(capture_tables(goroutines->capture));
}

/*
 * Rests until the hits since `from_ns` are within the budget. A window stands for the rest before
 * it, so one is fitted in before the trace's end. Returns the length of the next window, or 0.
 */
static uint64_t rest(struct goroutines *goroutines, uint64_t from_ns, uint64_t former_hits)
{
	uint64_t began_ns = capture_now_ns(), due_ns, rested_ns, rested_windows, window_ns;
	struct sweep close_all = { .until_ns = began_ns, .closes = true };

	uprobes_rest(goroutines->skeleton);
	/* What is open at the window's end has its weight up to there. */
	uprobes_sweep(goroutines->skeleton,
		      (struct sweep){ .until_ns = goroutines->weighted_until_ns - 1 });
	uprobes_sweep(goroutines->skeleton, close_all);
	goroutines->is_resting = goroutines->has_rested = true;
	goroutines->rest_began_ns = began_ns;
	parked_lose_sight(goroutines->parked, began_ns);
	detach_programs(goroutines, true);
	due_ns = from_ns +
		 (count_hits(goroutines) - former_hits) * NS_PER_S / goroutines->most_hits_per_s;
	due_ns = MIN(MIN(due_ns, began_ns + LONGEST_REST_NS),
		     planned_end_ns(goroutines) - 2 * WINDOW_NS);
	do {
		if (!sleep_until(goroutines, due_ns))
			return 0;
		due_ns = capture_now_ns() + LONGEST_REST_NS;
	} while (!probe_guard_allows_placing());
	FOR_EACH_POINTER (struct program, program, goroutines->programs) {
		/* One that was added during the rest has its probes. */
		if (!program->has_ended && !program->links->len &&
		    !status_has_ended(program->status_fd))
			attach(goroutines, program, PROBE_RETURN, PROBE_RELEASE);
	}
	/* A probe that was running as the rest began may have opened one more wait. */
	uprobes_sweep(goroutines->skeleton, close_all);
	goroutines->is_resting = false;
	rested_ns = capture_now_ns() - began_ns;
	rested_windows = rested_ns / WINDOW_NS + 1;
	window_ns = rested_ns / rested_windows + 1;
	goroutines->rest_ended_ns = began_ns + rested_ns;
	goroutines->weighted_until_ns = goroutines->rest_ended_ns + window_ns;
	uprobes_work(goroutines->skeleton, rested_windows + 1, goroutines->weighted_until_ns);
	return window_ns;
}

static gpointer pace(gpointer data)
{
	struct goroutines *goroutines = data;
	uint64_t window_ns = WINDOW_NS;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	g_mutex_lock(&goroutines->mutex);
	while (window_ns) {
		uint64_t from_ns = capture_now_ns(), hits = count_hits(goroutines);
		uint64_t end_ns = planned_end_ns(goroutines);

		if (!sleep_until(goroutines, from_ns + window_ns))
			break;
		/* A rest needs time for a window after it. */
		if ((count_hits(goroutines) - hits) * NS_PER_S >
			    goroutines->most_hits_per_s * (capture_now_ns() - from_ns) &&
		    end_ns > capture_now_ns() + 3 * WINDOW_NS) {
			window_ns = rest(goroutines, from_ns, hits);
			continue;
		}
		window_ns = WINDOW_NS;
		detach_programs(goroutines, false);
	}
	detach_programs(goroutines, true);
	g_mutex_unlock(&goroutines->mutex);
	return NULL;
}

struct listing {
	struct parked *parked;
	uint32_t pid;
	uint64_t time_ns;
};

static void on_parked(void *context, const struct parked_task *goroutine)
{
	const struct listing *listing = context;

	parked_add(listing->parked, listing->pid, goroutine, listing->time_ns);
}

/*
 * The list is made between the probes for a wait's end and those for its beginning. So each wait in
 * it will be seen to end, and none is counted twice.
 */
static int begin_probing(struct goroutines *goroutines, struct program *program,
			 struct space *space)
{
	struct listing listing = { goroutines->parked, program->pid, capture_now_ns() };
	int code = attach(goroutines, program, PROBE_RETURN, PROBE_RETURN);

	if (!code && !go_sync_list_parked(program->sync, space, on_parked, &listing))
		space_warn(space,
			   "process %u has too many goroutines to look at: some that were "
			   "waiting before the trace began may be missing",
			   program->pid);
	return code ? code : attach(goroutines, program, PROBE_WAIT, PROBE_RELEASE);
}

static void end_program(struct goroutines *goroutines, struct program *program, uint64_t time_ns)
{
	uint64_t end_ns = capture_end_ns(goroutines->capture);

	program->has_ended = true;
	uprobes_sweep(goroutines->skeleton,
		      (struct sweep){ .pid = program->pid, .until_ns = time_ns, .closes = true });
	parked_end(goroutines->parked, &(struct record_header){ RECORD_GOROUTINE, program->pid, 0,
								MIN(time_ns, end_ns) });
}

static int start_pacer(struct goroutines *goroutines)
{
	if (!goroutines->pacer) {
		uprobes_work(goroutines->skeleton, 1, 0);
		goroutines->pacer = g_thread_try_new("pacer", pace, goroutines, NULL);
	}
	return goroutines->pacer ? 0 : EAGAIN;
}

void goroutines_add(struct goroutines *goroutines, struct process *process)
{
	struct program *program;
	struct go_sync *sync;
	int code;

	if (process->task_probes == TASK_PROBES_UNTRIED &&
	    goroutines->added == MOST_PROBED_PROGRAMS)
		process->task_probes = TASK_PROBES_OVER_LIMIT;
	sync = process->task_probes == TASK_PROBES_UNTRIED ? go_sync_find(process->space) : NULL;
	if (!sync)
		return;
	program = g_new(struct program, 1);
	*program =
		(struct program){ .pid = process->pid,
				  .sync = sync,
				  .links = uprobes_new_links(),
				  .file = fcntl(go_code_file(process->space), F_DUPFD_CLOEXEC, 0),
				  .status_fd = status_open(process->pid) };
	code = program->status_fd < 0 ? ESRCH : start_pacer(goroutines);
	if (!code)
		code = begin_probing(goroutines, program, process->space);
	if (code && code != ESRCH) {
		g_autofree char *refusal = probe_guard_explain(code);

		space_warn(process->space, "cannot probe the mutexes of Go's process %u: %s",
			   process->pid, refusal);
	}
	if (code)
		end_program(goroutines, program, 0);
	process->task_probes = !code	       ? TASK_PROBES_PLACED
			       : code == ESRCH ? TASK_PROBES_TOO_LATE
					       : TASK_PROBES_REFUSED;
	goroutines->added += code != ESRCH;
	g_mutex_lock(&goroutines->mutex);
	g_ptr_array_add(goroutines->programs, program);
	g_mutex_unlock(&goroutines->mutex);
}

void goroutines_remove(struct goroutines *goroutines, uint32_t pid, uint64_t time_ns)
{
	g_mutex_lock(&goroutines->mutex);
	FOR_EACH_POINTER (struct program, program, goroutines->programs)
		if (!program->has_ended &&
		    (pid ? program->pid == pid : status_has_ended(program->status_fd)))
			end_program(goroutines, program, time_ns);
	g_mutex_unlock(&goroutines->mutex);
}

/*
 * Returns the programs to list again, which is none while the storm may still be going on. The
 * waits that are open in the kernel are closed, as the new list will have them.
 */
static GPtrArray *begin_relisting(struct goroutines *goroutines, uint64_t now_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&goroutines->mutex);
	GPtrArray *programs = g_ptr_array_new();

	if (!parked_has_lost_sight(goroutines->parked) || goroutines->is_resting ||
	    now_ns < goroutines->weighted_until_ns + 2 * WINDOW_NS ||
	    now_ns < goroutines->relisting_due_ns || capture_has_ended(goroutines->capture))
		return programs;
	parked_regain_sight(goroutines->parked);
	uprobes_sweep(goroutines->skeleton, (struct sweep){ .until_ns = now_ns, .closes = true });
	uprobes_begin_listing(goroutines->skeleton);
	/* The pacer frees only those that have ended, which is this thread's to say. */
	FOR_EACH_POINTER (struct program, program, goroutines->programs)
		if (!program->has_ended)
			g_ptr_array_add(programs, program);
	return programs;
}

void goroutines_relist(struct goroutines *goroutines, const struct processes *processes)
{
	uint64_t began_ns = capture_now_ns();
	g_autoptr(GPtrArray) programs = begin_relisting(goroutines, began_ns);

	FOR_EACH_POINTER (const struct program, program, programs) {
		const struct process *process = processes_peek(processes, program->pid);
		struct listing listing = { goroutines->parked, program->pid, began_ns };

		if (process)
			go_sync_list_parked(program->sync, process->space, on_parked, &listing);
	}
	if (programs->len)
		goroutines->relisting_due_ns =
			began_ns + (capture_now_ns() - began_ns) * RELISTING_PARTS;
}

bool goroutines_run_in_any(struct symbols *symbols, const GArray *pids)
{
	bool is_go = false;

	for (guint i = 0; !is_go && i < pids->len; i++) {
		struct space *space = space_create(symbols, g_array_index(pids, uint32_t, i));

		is_go = space_load(space) && go_code_version(space);
		space_destroy(space);
	}
	return is_go;
}

/* How much of the last rest no window stands for, if the trace ends at `end_ns`. */
static uint64_t uncovered_ns(const struct goroutines *goroutines, uint64_t end_ns)
{
	uint64_t began_ns = goroutines->rest_began_ns, ended_ns = goroutines->rest_ended_ns;
	uint64_t until_ns = goroutines->weighted_until_ns;

	if (goroutines->is_resting || end_ns < ended_ns)
		return end_ns - MIN(began_ns, end_ns);
	return scale(ended_ns - began_ns, until_ns - MIN(end_ns, until_ns), until_ns - ended_ns);
}

/* Assumes that the lock went on, while it was unseen, as it did while it was seen. */
static void extend(const struct lock *lock, uint64_t unseen_ns, uint64_t seen_ns)
{
	FOR_EACH_POINTER (struct wait_row, row, lock->waits) {
		struct wait_stats *stats = &row->stats;
		uint64_t more_ns = scale(stats->wait_ns, unseen_ns, seen_ns);

		stats->wait_ns += more_ns;
		stats->estimated_ns += more_ns;
		stats->wakeup_ns += scale(stats->wakeup_ns, unseen_ns, seen_ns);
	}
	FOR_EACH_POINTER (struct hold_row, row, lock->holds)
		row->blame_ns += scale(row->blame_ns, unseen_ns, seen_ns);
}

void goroutines_describe(struct goroutines *goroutines, struct profile *slice, uint64_t end_ns,
			 bool is_last)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&goroutines->mutex);
	uint64_t unseen_ns = uncovered_ns(goroutines, end_ns);

	if (goroutines->has_rested)
		profile_warn(slice,
			     "Go's mutexes were contended too often to probe all the time: their "
			     "totals are estimates, and waits of over 0.1 s are mostly missing");
	goroutines->has_rested = goroutines->is_resting;
	if (!is_last || unseen_ns >= slice->duration_ns)
		return;
	FOR_EACH_POINTER (const struct lock, lock, slice->locks)
		if (lock_traits(&lock->info)->parks_tasks)
			extend(lock, unseen_ns, slice->duration_ns - unseen_ns);
}
