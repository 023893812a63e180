/*
 * The reader's thread adds and ends programs, and lists their parked goroutines. The kernel takes
 * long to place or remove a probe, so a second thread, the prober, does that as the hooks come and
 * go.
 */
#include "trace/goroutines.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/each.h"
#include "capture/probe_guard.h"
#include "capture/uprobes.h"
#include "runtimes/go/go_sync.h"
#include "symbols/go_code.h"
#include "target/status.h"
#include "trace/task_sampler.h"

/* The samplers together get this part of the budget, or of the default one if there is none. */
#define SAMPLERS_PART 0.25
/* The prober looks at the samplers this often. */
#define ROUND_MS 100
/* A burst gets probes only if this many goroutines have lately waited, on average. */
#define NOTABLE_WAITERS 0.05
/* Hooks that have stayed this long are no burst. */
#define SETTLED_NS 1000000000
/* Listing the parked goroutines again takes no more than one part in this many of the time. */
#define RELISTING_PARTS 100

struct program {
	uint32_t pid;
	int file;
	int status_fd; /* see status_open() */
	struct go_sync *sync;
	GPtrArray *links;
	struct task_sampler *sampler; /* or NULL */
	struct go_census census;
	bool has_ended;
};

struct goroutines {
	struct capture *capture;
	struct lockprof_bpf *skeleton;
	struct parked *parked;
	double sampler_cpus;
	uint32_t added;
	uint64_t relisting_due_ns;
	GThread *prober; /* NULL until there is a program */
	int wake_fd;	 /* an eventfd for the prober */

	_Atomic uint64_t hooked_ns; /* since when the hooks are attached; 0 while they are not */
	_Atomic uint64_t sampled_ns;
	_Atomic bool is_stopped;

	GMutex mutex; /* for the rest */
	GPtrArray *programs;
	uint64_t probed_ns; /* since when the probes are in; 0 while they are out */
	uint64_t waited_ns; /* when the samplers last saw notable waiting */
	bool is_sampling;
	bool has_blind_spot;
};

static void program_destroy(void *data)
{
	struct program *program = data;

	g_clear_pointer(&program->sampler, task_sampler_stop);
	g_ptr_array_unref(program->links);
	go_sync_destroy(program->sync);
	close(program->file);
	close(program->status_fd);
	g_free(program);
}

struct goroutines *goroutines_create(struct capture *capture, struct parked *parked, double budget)
{
	struct goroutines *goroutines = g_new0(struct goroutines, 1);

	goroutines->sampler_cpus = SAMPLERS_PART *
				   (budget ? budget : TRACE_DEFAULT_PERCENT / 100.0) *
				   sysconf(_SC_NPROCESSORS_ONLN);
	goroutines->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	goroutines->hooked_ns = goroutines->probed_ns = capture_now_ns();
	goroutines->capture = capture;
	goroutines->skeleton = capture_programs(capture);
	goroutines->parked = parked;
	goroutines->programs = g_ptr_array_new_with_free_func(program_destroy);
	return goroutines;
}

void goroutines_destroy(struct goroutines *goroutines)
{
	goroutines->is_stopped = true;
	eventfd_write(goroutines->wake_fd, 1);
	if (goroutines->prober)
		g_thread_join(goroutines->prober);
	close(goroutines->wake_fd);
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

/* This and the next few are called with the mutex held. */
static void start_sampler(struct goroutines *goroutines, struct program *program)
{
	if (!program->has_ended && !program->sampler)
		program->sampler = task_sampler_start(program->pid, program->sync,
						      goroutines->sampler_cpus /
							      MAX(goroutines->programs->len, 1));
}

static void close_probed_waits(struct goroutines *goroutines)
{
	uprobes_sweep(goroutines->skeleton,
		      (struct sweep){ .until_ns = capture_now_ns(), .closes = true });
}

static void begin_sampling(struct goroutines *goroutines)
{
	close_probed_waits(goroutines);
	uprobes_give_examples(goroutines->skeleton, true);
	goroutines->is_sampling = true;
	goroutines->waited_ns = capture_now_ns();
	FOR_EACH_POINTER (struct program, program, goroutines->programs)
		start_sampler(goroutines, program);
}

static void take_probes_out(struct goroutines *goroutines)
{
	uprobes_rest(goroutines->skeleton);
	begin_sampling(goroutines);
	goroutines->probed_ns = 0;
	detach_programs(goroutines, true);
}

static void put_probes_in(struct goroutines *goroutines)
{
	FOR_EACH_POINTER (struct program, program, goroutines->programs)
		if (!program->has_ended && !program->links->len &&
		    !status_has_ended(program->status_fd))
			attach(goroutines, program, PROBE_RETURN, PROBE_RELEASE);
	/* A probe that was running as they went may have opened one more wait. */
	close_probed_waits(goroutines);
	uprobes_work(goroutines->skeleton);
	goroutines->probed_ns = capture_now_ns();
}

static void take_census(struct goroutines *goroutines, uint64_t now_ns)
{
	uint64_t wait_ns = 0;

	FOR_EACH_POINTER (struct program, program, goroutines->programs) {
		program->census = program->sampler ? task_sampler_census(program->sampler)
						   : (struct go_census){ 0 };
		wait_ns += program->census.wait_ns;
		goroutines->has_blind_spot |= !goroutines->probed_ns && !program->sampler &&
					      !program->has_ended &&
					      go_sync_points(program->sync)->len;
	}
	goroutines->sampled_ns += wait_ns;
	if (wait_ns >= NOTABLE_WAITERS * ROUND_MS * NS_PER_S / 1000)
		goroutines->waited_ns = now_ns;
}

static void follow_hooks(struct goroutines *goroutines)
{
	uint64_t hooked_ns = goroutines->hooked_ns, now_ns = capture_now_ns();
	bool is_worth_it =
		now_ns < goroutines->waited_ns + SETTLED_NS || now_ns > hooked_ns + SETTLED_NS;

	take_census(goroutines, now_ns);
	if (!hooked_ns && goroutines->probed_ns)
		take_probes_out(goroutines);
	else if (hooked_ns && !goroutines->probed_ns && is_worth_it && probe_guard_allows_placing())
		put_probes_in(goroutines);
	detach_programs(goroutines, false);
}

static gpointer run_prober(gpointer data)
{
	struct goroutines *goroutines = data;
	struct pollfd wake = { .fd = goroutines->wake_fd, .events = POLLIN };
	eventfd_t unused;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	while (!goroutines->is_stopped && !capture_has_ended(goroutines->capture)) {
		g_mutex_lock(&goroutines->mutex);
		follow_hooks(goroutines);
		g_mutex_unlock(&goroutines->mutex);
		if (poll(&wake, 1, ROUND_MS) > 0)
			eventfd_read(goroutines->wake_fd, &unused);
	}
	g_mutex_lock(&goroutines->mutex);
	detach_programs(goroutines, true);
	g_mutex_unlock(&goroutines->mutex);
	return NULL;
}

void goroutines_follow_hooks(struct goroutines *goroutines, bool are_attached)
{
	goroutines->hooked_ns = are_attached ? capture_now_ns() : 0;
	eventfd_write(goroutines->wake_fd, 1);
}

uint64_t goroutines_sampled_ns(const struct goroutines *goroutines)
{
	return goroutines->sampled_ns;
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

static void on_sighting(void *context, struct task_sighting *sighting)
{
	const struct listing *listing = context;

	parked_add_sighting(listing->parked, listing->pid, sighting);
}

static void collect(struct goroutines *goroutines, const struct program *program, uint64_t until_ns)
{
	if (program->sampler)
		task_sampler_take(program->sampler, until_ns, on_sighting,
				  &(struct listing){ goroutines->parked, program->pid, 0 });
}

void goroutines_collect(struct goroutines *goroutines, uint64_t until_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&goroutines->mutex);

	FOR_EACH_POINTER (const struct program, program, goroutines->programs)
		collect(goroutines, program, until_ns);
}

/* The waits that it lists count from this time. If there are too many, all are sampled instead. */
static void list_parked(struct goroutines *goroutines, struct program *program, struct space *space,
			uint64_t time_ns)
{
	struct listing listing = { goroutines->parked, program->pid, time_ns };

	if (!goroutines->is_sampling &&
	    !go_sync_list_parked(program->sync, space, on_parked, &listing))
		begin_sampling(goroutines);
}

/*
 * The list is made between the probes for a wait's end and those for its beginning. So each wait in
 * it will be seen to end, and none is counted twice.
 */
static int begin_probing(struct goroutines *goroutines, struct program *program,
			 struct space *space)
{
	uint64_t began_ns = capture_now_ns();
	int code = attach(goroutines, program, PROBE_RETURN, PROBE_RETURN);

	if (!code)
		list_parked(goroutines, program, space, began_ns);
	return code ? code : attach(goroutines, program, PROBE_WAIT, PROBE_RELEASE);
}

static void end_program(struct goroutines *goroutines, struct program *program, uint64_t time_ns)
{
	uint64_t end_ns = capture_end_ns(goroutines->capture);

	collect(goroutines, program, time_ns);
	g_clear_pointer(&program->sampler, task_sampler_stop);
	program->has_ended = true;
	uprobes_sweep(goroutines->skeleton,
		      (struct sweep){ .pid = program->pid, .until_ns = time_ns, .closes = true });
	parked_end(goroutines->parked, &(struct record_header){ RECORD_GOROUTINE, program->pid, 0,
								MIN(time_ns, end_ns) });
}

static int start_prober(struct goroutines *goroutines)
{
	if (!goroutines->prober && goroutines->wake_fd >= 0) {
		uprobes_work(goroutines->skeleton);
		goroutines->prober = g_thread_try_new("prober", run_prober, goroutines, NULL);
	}
	return goroutines->prober ? 0 : EAGAIN;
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
	g_mutex_lock(&goroutines->mutex);
	g_ptr_array_add(goroutines->programs, program);
	code = program->status_fd < 0 ? ESRCH : start_prober(goroutines);
	if (!code && goroutines->probed_ns)
		code = begin_probing(goroutines, program, process->space);
	if (!code && goroutines->is_sampling)
		start_sampler(goroutines, program);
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

/* A wait that the samplers are following would be cut in two, so that must be over first. */
static bool may_stop_sampling(const struct goroutines *goroutines, uint64_t now_ns)
{
	if (!goroutines->is_sampling || !goroutines->probed_ns ||
	    now_ns < goroutines->probed_ns + SETTLED_NS || now_ns < goroutines->relisting_due_ns ||
	    capture_has_ended(goroutines->capture))
		return false;
	FOR_EACH_POINTER (const struct program, program, goroutines->programs)
		if (program->census.followed || program->census.waiters > GO_MOST_LISTED / 2)
			return false;
	return true;
}

void goroutines_relist(struct goroutines *goroutines, const struct processes *processes)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&goroutines->mutex);
	uint64_t began_ns = capture_now_ns();

	if (!may_stop_sampling(goroutines, began_ns))
		return;
	close_probed_waits(goroutines);
	uprobes_give_examples(goroutines->skeleton, false);
	uprobes_begin_listing(goroutines->skeleton);
	goroutines->is_sampling = false;
	FOR_EACH_POINTER (struct program, program, goroutines->programs) {
		collect(goroutines, program, began_ns);
		g_clear_pointer(&program->sampler, task_sampler_stop);
		parked_end(goroutines->parked,
			   &(struct record_header){ RECORD_GOROUTINE, program->pid, 0, began_ns });
	}
	FOR_EACH_POINTER (struct program, program, goroutines->programs) {
		const struct process *process = processes_peek(processes, program->pid);

		if (process && !program->has_ended)
			list_parked(goroutines, program, process->space, began_ns);
	}
	goroutines->relisting_due_ns = began_ns + (capture_now_ns() - began_ns) * RELISTING_PARTS;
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

void goroutines_describe(struct goroutines *goroutines, struct profile *slice)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&goroutines->mutex);

	if (goroutines->has_blind_spot)
		profile_warn_of_gap(
			slice, GAP_UNSEEN,
			"Go's sync.Mutex between bursts, as a program's semaphores could "
			"not be read. Trace with --budget 100%%.");
	goroutines->has_blind_spot = false;
}
