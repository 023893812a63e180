/*
 * Tasks are read as they are now, in the reader's thread, which has the symbols. So a scan that has
 * waited long for the reader is passed over, and its time goes to the next list.
 */
#include "resolve/tasks/task_census.h"

#include "base/arithmetic.h"
#include "base/each.h"
#include "base/kernel_clock.h"
#include "profile/traits.h"
#include "resolve/tasks/event_loops.h"
#include "resolve/tasks/task_rows.h"

#define FRESH_NS 200000000
/* Lists take one part in so many of a CPU. */
#define TRACE_PARTS 100
#define WATCH_PARTS 1000
/* One list may take so many reads, which is some 3,000 fetches, and all of a census this long. */
#define MOST_READS 6000000
#define LONGEST_CENSUS_NS 200000000
/* A process with no tasks is asked again after this long, and then ever less often. */
#define FIRST_RETRY_NS 100000000
#define LAST_RETRY_NS (10ULL * NS_PER_S)
/*
 * `watch` may have no list for many slices, and its alerts must not come and go. So a hang counts
 * for this long after it was last seen.
 */
#define WATCHED_HANG_NS (60ULL * NS_PER_S)
/* Stacks are named anew when there are so many, or they are this old, as code may have moved. */
#define MOST_STACKS 8192
#define STACK_LIFE_NS (30ULL * NS_PER_S)

struct program {
	struct task_set set;
	const struct task_reader *reader; /* NULL if it has no tasks so far */
	void *state;
	struct remote *memory; /* kept between lists, as each reads much the same places */
	uint64_t retry_ns;
	uint64_t retry_due_ns;
	uint64_t stacks_ns;
	double covered;	     /* how many times over the slice's lists have had all its tasks */
	uint64_t most_count; /* of its tasks, in the slice */
	bool is_in_slice;
	bool has_stacks_in_ledger;
};

struct task_census {
	struct task_ledger ledger;
	const struct trace_options *options;
	struct event_loops *loops;
	GHashTable *programs; /* by struct process */
	uint64_t due_ns;
	uint64_t last_used_ns;
	uint32_t turn;
};

static void program_destroy(void *data)
{
	struct program *program = data;

	task_memory_destroy(program->set.memory);
	task_list_clear(&program->set.list);
	remote_destroy(program->memory);
	if (program->reader)
		program->reader->close(program->state);
	program->set.process->users--;
	g_free(program);
}

struct task_census *task_census_create(struct resolver *resolver,
				       const struct trace_options *options)
{
	struct task_census *census = g_new(struct task_census, 1);

	*census = (struct task_census){ task_ledger_create(resolver), options, event_loops_create(),
					.programs = g_hash_table_new_full(NULL, NULL, NULL,
									  program_destroy) };
	return census;
}

void task_census_destroy(struct task_census *census)
{
	g_hash_table_unref(census->programs);
	event_loops_destroy(census->loops);
	task_ledger_clear(&census->ledger);
	g_free(census);
}

static void clear_scene(void *scene)
{
	g_ptr_array_unref(((struct task_scene *)scene)->threads);
}

static GArray *list_scenes(struct task_census *census, const struct scan *scan)
{
	g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
	GArray *scenes = g_array_new(false, false, sizeof(struct task_scene));

	g_array_set_clear_func(scenes, clear_scene);
	FOR_EACH (struct thread_snapshot, snapshot, scan->snapshots) {
		GPtrArray *threads = g_hash_table_lookup(by_pid, GUINT_TO_POINTER(snapshot->pid));

		if (!snapshot->counted || snapshot->exited || !snapshot->tid)
			continue;
		if (!threads) {
			threads = g_ptr_array_new();
			g_hash_table_insert(by_pid, GUINT_TO_POINTER(snapshot->pid), threads);
			g_array_append_vals(scenes,
					    &(struct task_scene){ &census->ledger, scan, threads,
								  snapshot->pid },
					    1);
		}
		g_ptr_array_insert(threads, snapshot->tid == snapshot->pid ? 0 : -1, snapshot);
	}
	return scenes;
}

static struct program *program_of(struct task_census *census, const struct task_scene *scene)
{
	struct process *process =
		processes_peek(census->ledger.resolver->catalog->processes, scene->pid);
	struct program *program = g_hash_table_lookup(census->programs, process);

	if (process && !program) {
		program = g_new0(struct program, 1);
		program->set = (struct task_set){ process, .list = task_list_create(process->space),
						  .memory = task_memory_create(),
						  .listed_ns = scene->scan->time_ns -
							       scene->scan->census->weight_ns };
		program->memory = space_open_memory(process->space);
		program->stacks_ns = scene->scan->time_ns;
		process->users++;
		g_hash_table_insert(census->programs, process, program);
	}
	return program;
}

static bool find_reader(struct program *program, uint64_t now_ns)
{
	if (program->reader || now_ns < program->retry_due_ns)
		return program->reader;
	FOR_EACH_RUNTIME (runtime) {
		program->state = runtime->task_reader
					 ? runtime->task_reader->open(program->set.process->space)
					 : NULL;
		if (program->state) {
			program->reader = runtime->task_reader;
			program->set.tasks = program->reader->tasks;
			return true;
		}
	}
	program->retry_ns = CLAMP(2 * program->retry_ns, FIRST_RETRY_NS, LAST_RETRY_NS);
	program->retry_due_ns = now_ns + program->retry_ns;
	return false;
}

static bool read_list(struct program *program)
{
	struct task_list *list = &program->set.list;
	bool is_read;

	space_renew_memory(list->space, program->memory);
	remote_allow(program->memory, MOST_READS);
	task_list_begin(list, program->memory);
	is_read = program->reader->list(program->state, list);
	list->memory = NULL;
	/* This frees what was read. */
	space_renew_memory(list->space, program->memory);
	if (!is_read || (list->count && !list->looked_at))
		g_array_set_size(list->tasks, 0);
	return is_read && (!list->count || list->looked_at);
}

static void look_at(struct task_census *census, struct program *program,
		    const struct task_scene *scene)
{
	struct task_set *set = &program->set;
	const struct task_list *list = &set->list;
	uint64_t now_ns = scene->scan->time_ns, task_ns = now_ns - MIN(set->listed_ns, now_ns);

	/* The ledger refers to the stacks from a slice's first list on. */
	if (!program->has_stacks_in_ledger && (task_list_count_stacks(list) > MOST_STACKS ||
					       now_ns > program->stacks_ns + STACK_LIFE_NS)) {
		task_list_forget_stacks(&set->list);
		program->stacks_ns = now_ns;
	}
	program->has_stacks_in_ledger = true;
	if (find_reader(program, now_ns) && read_list(program)) {
		if (list->count > list->looked_at)
			task_ns = scale(task_ns, list->count, list->looked_at);
		program->covered += list->count ? (double)list->looked_at / (double)list->count : 1;
		program->most_count = MAX(program->most_count, list->count);
		set->process->has_listed_tasks = true;
		task_rows_add(set, scene, task_ns);
		if (mode_shows_locks(census->options->mode))
			event_loops_add_tasks(census->loops, scene, list, set->tasks, task_ns);
	} else if (set->process->has_listed_tasks && task_ns < NS_PER_S) {
		return; /* It changed as it was read, and the next list stands for this time too. */
	}
	set->listed_ns = now_ns;
}

/* Options that choose among threads or waits cannot be applied to tasks. */
static bool wants_tasks(const struct trace_options *options)
{
	return (mode_shows_locks(options->mode) || options->mode == MODE_OFFCPU) &&
	       !options->min_wait_ns && !(options->tids && options->tids->len) &&
	       !(options->cpus && options->cpus->len) && !options->switch_on;
}

/* A slice with no list of its own would have no tasks, so its end gets one if it is long. */
static bool is_due(const struct task_census *census, const struct scan *scan, uint64_t now_ns)
{
	if (scan->is_last)
		return true;
	return now_ns <= scan->time_ns + FRESH_NS &&
	       (now_ns >= census->due_ns ||
		(!scan->is_of_long_waits && !census->options->is_watching &&
		 census->options->interval_ns >= NS_PER_S));
}

void task_census_take(struct task_census *census, const struct scan *scan, GHashTable *at_locks)
{
	g_autoptr(GArray) scenes = wants_tasks(census->options) ? list_scenes(census, scan) : NULL;
	uint64_t now_ns = kernel_clock_now_ns();
	bool lists = scenes && is_due(census, scan, now_ns);
	/* This is the whole process's time, as the reads are made by another thread. */
	uint64_t used_ns = lists ? kernel_clock_process_ns() : 0;

	if (!scenes)
		return;
	if (mode_shows_locks(census->options->mode))
		event_loops_look(census->loops, scenes, at_locks);
	for (guint i = 0, first = census->turn; i < scenes->len; i++) {
		guint index = (first + i) % scenes->len;
		const struct task_scene *scene = &g_array_index(scenes, struct task_scene, index);
		struct program *program = program_of(census, scene);

		if (program)
			program->is_in_slice = true;
		if (!program || !lists || kernel_clock_now_ns() > now_ns + LONGEST_CENSUS_NS)
			continue;
		look_at(census, program, scene);
		census->turn = index + 1;
	}
	if (!lists)
		return;
	/* Reading a program's symbols is done once, so a cost counts only if it recurs. */
	used_ns = kernel_clock_process_ns() - used_ns;
	census->due_ns =
		now_ns + MIN(used_ns, census->last_used_ns) *
				 (census->options->is_watching ? WATCH_PARTS : TRACE_PARTS);
	census->last_used_ns = used_ns;
}

bool task_census_has_late_loop(const struct task_census *census, const struct scan *scan)
{
	return event_loops_are_late(census->loops, scan->time_ns);
}

static void warn_of_sample(const struct program *program, struct profile *profile)
{
	const char *noun = thread_task_noun(program->set.thread);

	if (program->covered < 1)
		profile_warn_of_gap(profile, GAP_UNSEEN,
				    "most of a great many %ss. Their times are estimated from a "
				    "sample, which may miss a few that are held up.",
				    noun);
	else if (program->most_count > TASKS_MOST_LISTED)
		profile_warn(profile,
			     "There are over %d %ss, so each look was at a sample of them.",
			     TASKS_MOST_LISTED, noun);
}

static gboolean begin_slice(G_GNUC_UNUSED void *process, void *value, void *now_ns)
{
	struct program *program = value;
	bool was_in_slice = program->is_in_slice;

	task_memory_forget_rows(program->set.memory);
	program->covered = 0;
	program->most_count = 0;
	program->is_in_slice = program->has_stacks_in_ledger = false;
	return !was_in_slice && *(uint64_t *)now_ns > program->set.listed_ns + STACK_LIFE_NS;
}

static void move_threads(GHashTable *programs, struct profile *into)
{
	FOR_EACH_VALUE (struct program, program, programs)
		if (program->set.thread)
			program->set.thread = profile_thread(into, program->set.thread);
}

void task_census_finish_slice(struct task_census *census, uint64_t window_ns, uint64_t end_ns)
{
	struct profile *slice = census->ledger.resolver->profile;
	uint64_t recent_ns = census->options->is_watching ? WATCHED_HANG_NS : window_ns / 2;

	FOR_EACH_VALUE (const struct program, program, census->programs) {
		if (program->covered > 0)
			warn_of_sample(program, slice);
		if (program->set.thread && program->is_in_slice && mode_shows_locks(slice->mode) &&
		    end_ns < program->set.listed_ns + recent_ns)
			task_rows_add_hangs(&program->set, &census->ledger, window_ns, end_ns);
	}
	event_loops_find_stalls(census->loops, &census->ledger, window_ns, end_ns);
	move_threads(census->programs, slice);
	task_ledger_flush(&census->ledger);
	move_threads(census->programs, census->ledger.profile);
	g_hash_table_foreach_remove(census->programs, begin_slice, &end_ns);
}
