/* All of these times are estimates, as each task stands for the time since the list before. */
#include "resolve/tasks/task_rows.h"

#include <inttypes.h>

#include "base/each.h"
#include "profile/names.h"
#include "profile/row_kinds.h"
#include "profile/traits.h"
#include "resolve/rows/census_rows.h"

/* Past this many in one slice, the locks that are waited for at one place are one. */
#define MOST_LOCKS 4096

struct booking {
	const struct task_set *set;
	const struct task_scene *scene; /* NULL at a slice's end */
	struct task_ledger *ledger;
	GHashTable *locks; /* by resource: a struct waited */
};

struct waited {
	struct lock *lock;
	uint64_t wait_ns;
};

static char *name_lock(const struct booking *booking, const struct task *task,
		       struct lock_info *info)
{
	const struct stack *stack = task_ledger_stack(booking->ledger, task->stack, 0);
	const char *noun = task->noun ?: task->kind->noun;
	struct variable variable;

	if (task->kind->identity == IDENTITY_PROCESS)
		return g_strdup(noun);
	if (task->kind->keeps_task_out &&
	    space_variable(booking->set->process->space, task->resource, &variable)) {
		info->file = variable.file;
		info->line = variable.line;
		return variable.name;
	}
	for (uint32_t i = 0; i < stack->depth; i++) {
		if (!stack->frames[i]->plumbing) {
			g_autofree char *site = name_of_frame(stack->frames[i], false);

			return g_strdup_printf("%s in %s", noun, site);
		}
	}
	return g_strdup(noun);
}

static bool has_lock(const struct task *task)
{
	return task->wait == TASK_LOCK && task->kind && task->resource;
}

static struct waited *waited_by(const struct booking *booking, const struct task *task)
{
	struct profile *profile = booking->ledger->profile;
	struct waited *waited =
		g_hash_table_lookup(booking->locks, GSIZE_TO_POINTER(task->resource));
	struct lock_info info = { .type = task->kind->type, .pid = booking->set->process->pid };
	g_autofree char *name = NULL, *key = NULL;

	if (waited)
		return waited;
	info.address = profile->locks->len < MOST_LOCKS ? task->resource : 0;
	info.name = name = name_lock(booking, task, &info);
	key = g_strdup_printf("tasks:%" PRIu64 ":%s:%" PRIx64 ":%s", booking->set->process->serial,
			      info.type, info.address, info.address ? "" : name);
	info.key = key;
	waited = g_new(struct waited, 1);
	*waited = (struct waited){ profile_lock(profile, &info), 0 };
	g_hash_table_insert(booking->locks, GSIZE_TO_POINTER(task->resource), waited);
	return waited;
}

/* Probes time such waits exactly. */
static bool is_probed(const struct task_set *set, const struct task *task)
{
	return task->kind->keeps_task_out && set->process->task_probes == TASK_PROBES_PLACED;
}

static void add_wait(const struct booking *booking, const struct task *task, uint64_t task_ns)
{
	struct waited *waited = waited_by(booking, task);
	struct wait_row row = { booking->set->thread,
				task_ledger_stack(booking->ledger, task->stack, 0),
				task->is_reader ? ACCESS_READ : ACCESS_EXCLUSIVE,
				.stats = { task_ns, .estimated_ns = task_ns } };

	waited->wait_ns += task_ns;
	if (!is_probed(booking->set, task))
		profile_add_wait(booking->ledger->profile, waited->lock, &row);
}

static enum seen seen_of(const struct task_scene *scene, const struct task *task,
			 const struct channel **channel)
{
	*channel = NULL;
	switch (task->wait) {
	case TASK_RUNS:
		return SEEN_RUNNING;
	case TASK_READY:
		return SEEN_PREEMPTED;
	case TASK_LOCK:
		return SEEN_LOCK;
	case TASK_SLEEP:
		return SEEN_TIMER;
	case TASK_READ:
	case TASK_WRITE:
		if (!task->fd_plus_one)
			return task->wait == TASK_READ ? SEEN_INPUT : SEEN_FULL;
		return census_read_descriptor(scene->scan->census, scene->pid,
					      task->fd_plus_one - 1, task->wait == TASK_WRITE,
					      channel);
	default:
		return SEEN_FUTEX;
	}
}

static void blame_task(const struct booking *booking, struct lock *lock,
		       const struct task_hold *hold, const struct task *holder, uint64_t blame_ns)
{
	struct task_ledger *ledger = booking->ledger;
	const struct channel *channel;
	struct hold_row row = { booking->set->thread,
				task_ledger_stack(ledger, holder->stack, hold->frame),
				hold->is_sure ? EVIDENCE_OWNER : EVIDENCE_CENSUS,
				.blame_ns = blame_ns };
	struct activity_row activity = { row.thread, task_ledger_stack(ledger, holder->stack, 0),
					 has_lock(holder) ? waited_by(booking, holder)->lock : NULL,
					 holder_state_of(seen_of(booking->scene, holder, &channel)),
					 .blame_ns = blame_ns };

	profile_add_hold(ledger->profile, lock, &row);
	profile_add_activity(ledger->profile, lock, &activity);
}

static void blame_holders(const struct booking *booking, uint64_t resource, struct waited waited)
{
	const GPtrArray *holds = task_memory_holds(booking->set->memory, resource);

	for (guint i = 0; holds && waited.wait_ns && i < holds->len; i++) {
		const struct task_hold *hold = holds->pdata[i];
		const struct task *task = task_memory_find(booking->set->memory, hold->task);
		/* Only its thread has the stack of a task that is running. */
		uint64_t thread = !task					    ? hold->thread
				  : task->wait == TASK_RUNS && !task->stack ? task->thread
									    : 0;
		const struct thread_snapshot *snapshot =
			task_scene_find_thread(booking->scene, thread);

		if (snapshot)
			task_scene_blame_thread(booking->scene, waited.lock, snapshot,
						hold->is_sure ? EVIDENCE_OWNER : EVIDENCE_CENSUS,
						waited.wait_ns / holds->len);
		else if (task)
			blame_task(booking, waited.lock, hold, task, waited.wait_ns / holds->len);
	}
}

static struct stuck_thread describe(const struct booking *booking, const struct task *task)
{
	return (struct stuck_thread){ booking->set->thread,
				      task_ledger_stack(booking->ledger, task->stack, 0),
				      has_lock(task) ? waited_by(booking, task)->lock : NULL, 0 };
}

static bool has_deadlocked_threads(const struct booking *booking)
{
	FOR_EACH_POINTER (const struct deadlock, deadlock,
			  booking->ledger->resolver->profile->deadlocks) {
		const struct thread *first =
			g_array_index(deadlock->threads, struct stuck_thread, 0).thread;

		if (first->tid && first->pid == booking->set->process->pid)
			return true;
	}
	return false;
}

static void add_deadlock(void *context, const GPtrArray *cycle)
{
	const struct booking *booking = context;
	g_autofree struct stuck_thread *members = g_new(struct stuck_thread, cycle->len);
	bool is_among_threads = has_deadlocked_threads(booking);

	/* The search among threads finds some deadlocks of tasks that pin their carriers. */
	for (guint i = 0; i < cycle->len; i++) {
		members[i] = describe(booking, cycle->pdata[i]);
		is_among_threads &= ((const struct task *)cycle->pdata[i])->thread != 0;
	}
	if (!is_among_threads)
		profile_add_deadlock(booking->ledger->profile, DEADLOCK_CYCLE, members, cycle->len);
}

static void add_locks(struct booking *booking, uint64_t task_ns)
{
	const struct task_set *set = booking->set;
	g_autoptr(GList) resources = NULL;

	FOR_EACH (const struct task, task, set->list.tasks)
		if (has_lock(task) && !task->is_extra)
			add_wait(booking, task, task_ns);
	resources = g_hash_table_get_keys(booking->locks);
	for (const GList *item = resources; item; item = item->next)
		blame_holders(booking, GPOINTER_TO_SIZE(item->data),
			      *(struct waited *)g_hash_table_lookup(booking->locks, item->data));
	task_memory_find_cycles(set->memory, &set->list, add_deadlock, booking);
}

/* As for a thread, the reason "idle" leaves it to the judgement. */
static void add_time(struct profile *profile, const struct census_row *row)
{
	const char *reason = row->seen == SEEN_LOCK    ? "lock"
			     : row->seen == SEEN_FUTEX ? "idle"
			     : row->seen == SEEN_TIMER ? "sleep"
						       : "network";

	if (row->task > TASK_READY)
		profile_add_time(profile, &(struct time_row){ row->thread, row->stack,
							      profile_string(profile, reason), 'S',
							      .time_ns = row->time_ns });
}

static void add_sighting(const struct booking *booking, const struct task *task, uint64_t task_ns)
{
	struct known_task *known = task_memory_recall(booking->set->memory, task->id);
	struct profile *profile = booking->ledger->profile;
	const struct channel *channel;
	struct census_row row = { booking->set->thread,
				  task_ledger_stack(booking->ledger, task->stack, 0),
				  seen_of(booking->scene, task, &channel), .task = task->wait,
				  .capacity = task->capacity };

	row.address = census_rows_address(profile, channel);
	known->row = row;
	row.time_ns = task_ns;
	/* Seen once, a wait may be of any length. */
	row.longest_ns = known->looks > 1 ? booking->scene->scan->time_ns - known->since_ns : 0;
	profile_add_row(profile, &census_rows, NULL, &row);
	if (profile->mode == MODE_OFFCPU)
		add_time(profile, &row);
	if (channel && row.seen == SEEN_CLIENT && channel->last_sender == SENDER_PEER)
		profile_add_row(profile, &census_rows, NULL,
				&(struct census_row){
					row.thread, task_ledger_stack(booking->ledger, NULL, 0),
					SEEN_UNANSWERED, .time_ns = task_ns, .task = TASK_READ });
}

static void count_leaver(void *profile, const struct known_task *task, bool has_finished)
{
	struct census_row row = task->row;

	row.left = 1;
	row.finished = has_finished;
	if (row.thread)
		profile_add_row(profile, &census_rows, NULL, &row);
}

void task_rows_add(struct task_set *set, const struct task_scene *scene, uint64_t task_ns)
{
	g_autoptr(GHashTable) locks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	struct booking booking = { set, scene, scene->ledger, locks };
	struct profile *profile = scene->ledger->profile;

	set->thread = task_scene_thread(scene, set->tasks);
	task_memory_update(set->memory, &set->list, set->listed_ns, scene->scan->time_ns,
			   (struct leave_handler){ count_leaver, profile });
	FOR_EACH (const struct task, task, set->list.tasks)
		if (!task->is_extra)
			add_sighting(&booking, task, task_ns);
	/* A row with no time shows that the tasks have been seen, even if there are none. */
	profile_add_row(profile, &census_rows, NULL,
			&(struct census_row){ set->thread,
					      task_ledger_stack(scene->ledger, NULL, 0),
					      SEEN_RUNNING, .task = TASK_RUNS });
	if (mode_shows_locks(profile->mode))
		add_locks(&booking, task_ns);
}

void task_rows_add_hangs(const struct task_set *set, struct task_ledger *ledger, uint64_t window_ns,
			 uint64_t end_ns)
{
	g_autoptr(GHashTable) locks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	struct booking booking = { set, NULL, ledger, locks };

	task_memory_find_cycles(set->memory, &set->list, add_deadlock, &booking);
	FOR_EACH (const struct task, task, set->list.tasks) {
		uint64_t since_ns =
			has_lock(task) && !is_probed(set, task)
				? task_memory_unreleased_since_ns(set->memory, task->resource)
				: 0;

		if (since_ns && end_ns > since_ns && stall_fills(end_ns - since_ns, window_ns))
			g_array_append_vals(
				ledger->profile->stalls,
				&(struct stall){ describe(&booking, task), end_ns - since_ns }, 1);
	}
}
