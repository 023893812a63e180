/* The thresholds are judgements, which docs/judgement.md states for users. */
#include "analysis/explain/held_up.h"

#include "analysis/explain/task_users.h"
#include "analysis/explain/thread_time.h"
#include "analysis/quantity.h"
#include "analysis/sums.h"
#include "analysis/judge/clues.h"
#include "base/each.h"
#include "base/shell.h"
#include "profile/names.h"
#include "profile/traits.h"

/* Fewer threads than this, on average, do not make a verdict. */
#define NOTABLE_THREADS 0.5
/* Nor do threads that are blocked for less than this part of their time, as they have room to
 * spare. */
#define NOTABLE_PARTS 3

/* An event loop is held up once it has kept something waiting for this long. */
#define LOOP_DELAY_NS 30000000
/* On a busy machine any thread may wait that long for a CPU. */
#define PREEMPTED_DELAY_NS 100000000
/* Its holder is the innermost function that has this share of the blame. */
#define LOOP_HOLDER_SHARE 0.6

/* The judgement gives the same type to a call that blocks a loop, whatever waits behind that. */
bool held_up_is_loop(const struct report_lock *entry)
{
	return lock_traits(&entry->lock->info)->is_loop && !entry->lock->info.reason;
}

static bool is_backlog(const struct report_lock *entry)
{
	return lock_traits(&entry->lock->info)->is_backlog;
}

/* An entry that the sockets have shown counts requests, and has no stacks. */
static bool counts_requests(const struct report_lock *entry)
{
	FOR_EACH_POINTER (const struct wait_row, row, entry->lock->waits)
		if (row->stack->depth)
			return false;
	return is_backlog(entry) || entry->lock->info.peer;
}

/* Returns the time of the threads that are blocked in this way, and in `blocked_ns` how much is. */
static uint64_t sum_threads(const struct report *report, const char *type, uint64_t *blocked_ns)
{
	g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);
	uint64_t total_ns = 0;

	FOR_EACH_POINTER (const struct report_lock, entry, report->blocked) {
		if (strcmp(entry->lock->info.type, type) != 0 || held_up_is_loop(entry))
			continue;
		*blocked_ns += entry->stats.wait_ns;
		FOR_EACH_POINTER (const struct wait_row, row, entry->lock->waits) {
			const struct thread_sum *sum = thread_time_of(report, row->thread);

			total_ns += sum && g_hash_table_add(met, (void *)sum) ? sum->total_ns : 0;
		}
	}
	return total_ns;
}

/* Returns the time that tasks like the entry's waiters spend at work, or asleep between jobs. */
static uint64_t sum_kin(const struct report *report, const struct report_lock *entry)
{
	g_autoptr(GPtrArray) one = g_ptr_array_new();

	g_ptr_array_add(one, (void *)entry->lock);
	return (uint64_t)(task_users_find(report, one).working *
			  (double)report->profile->duration_ns);
}

static bool is_short_of_cpu(const struct report_lock *entry)
{
	uint64_t preempted_ns = 0;

	FOR_EACH_POINTER (const struct activity_row, row, entry->lock->activities)
		preempted_ns += row->state == HOLDER_PREEMPTED ? row->blame_ns : 0;
	return preempted_ns > entry->stats.wait_ns / 4 * 3;
}

/*
 * A helper that waits for the busy threads is no bottleneck, and nor is anything if the CPUs are.
 */
static bool matters(const struct report *report, const struct report_lock *entry)
{
	const char *type = entry->lock->info.type;
	uint64_t blocked_ns = 0, threads_ns;

	if (entry->stuck_ns)
		return true;
	if (held_up_is_loop(entry))
		return entry->stats.max_ns >=
			       (is_short_of_cpu(entry) ? PREEMPTED_DELAY_NS : LOOP_DELAY_NS) &&
		       profile_count(report->profile, entry->stats.wait_ns) >= NOTABLE_THREADS;
	if (counts_requests(entry))
		return report->judged.requests.are_pending && !thread_time_fills_cpus(report) &&
		       (!is_backlog(entry) || thread_time_is_idle(report));
	threads_ns = sum_threads(report, type, &blocked_ns);
	if (lock_task_noun(entry->lock) && !report->judged.requests.are_pending)
		threads_ns = sum_kin(report, entry);
	if (profile_count(report->profile, blocked_ns) < NOTABLE_THREADS ||
	    blocked_ns < threads_ns / NOTABLE_PARTS)
		return false;
	return lock_traits(&entry->lock->info)->is_pause ||
	       (!thread_time_fills_cpus(report) &&
		(double)blocked_ns > 1.5 * (double)(report->thread_time.parts_ns[PART_RUNNING] +
						    report->thread_time.parts_ns[PART_IO]));
}

const struct report_lock *held_up_find(const struct report *report)
{
	g_autoptr(GHashTable) tried = g_hash_table_new(NULL, NULL);

	FOR_EACH_POINTER (const struct report_lock, entry, report->blocked)
		if ((held_up_is_loop(entry) ||
		     g_hash_table_add(tried, (void *)entry->lock->info.type)) &&
		    matters(report, entry))
			return entry;
	return NULL;
}

static struct quantity whole(double count)
{
	return quantity_count((uint64_t)MAX(count + 0.5, 1));
}

void held_up_say_requests(const struct report *report, GString *text)
{
	const struct requests *requests = &report->judged.requests;

	if (!requests->are_pending)
		return;
	g_string_append_printf(text, " %s %s unanswered", whole(requests->unanswered).text,
			       requests->unanswered < 1.5 ? "request is" : "requests are");
	if (requests->in_backlog >= 0.5)
		g_string_append_printf(text, " (%s in the listen backlog)",
				       whole(requests->in_backlog).text);
	g_string_append_printf(text, ", the oldest for %s.",
			       quantity_time(requests->oldest_ns).text);
}

/* Names the frame at this depth. A library's function follows the program's own that called it. */
static char *name_with_own_caller(const struct stack *stack, uint32_t at)
{
	g_autofree char *name = name_of_frame(stack->frames[at], true);

	for (uint32_t i = at + 1; frame_is_of_library(stack->frames[at]) && i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];
		g_autofree char *own = NULL;

		if (!frame->function || frame_is_standard(frame) || frame_is_of_library(frame))
			continue;
		own = name_of_frame(frame, true);
		return g_strdup_printf("%s (in %s)", own, name);
	}
	return g_steal_pointer(&name);
}

/* Returns the name of the function that keeps an event loop, to be freed; or NULL. */
static char *name_loop_holder(const struct lock *loop)
{
	g_autoptr(GHashTable) blames = g_hash_table_new(NULL, NULL);
	const struct stack *found = NULL;
	uint64_t all_ns = 0, found_ns = 0;
	uint32_t found_at = 0;

	FOR_EACH_POINTER (const struct hold_row, row, loop->holds) {
		g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);

		all_ns += row->stack->depth ? row->blame_ns : 0;
		for (uint32_t i = 0; i < row->stack->depth; i++)
			if (g_hash_table_add(met, (void *)row->stack->frames[i]->function))
				sums_add(blames, row->stack->frames[i]->function, row->blame_ns);
	}
	FOR_EACH_POINTER (const struct hold_row, row, loop->holds) {
		for (uint32_t i = 0; row->blame_ns > found_ns && i < row->stack->depth; i++) {
			const struct frame *frame = row->stack->frames[i];

			if (frame->function && !frame_is_standard(frame) &&
			    (double)sums_get(blames, frame->function) >=
				    LOOP_HOLDER_SHARE * (double)all_ns) {
				found = row->stack;
				found_at = i;
				found_ns = row->blame_ns;
			}
		}
	}
	return found ? name_with_own_caller(found, found_at) : NULL;
}

static void say_loop(const struct report *report, const struct report_lock *entry, GString *text)
{
	g_autofree char *holder = name_loop_holder(entry->lock);
	double count = profile_count(report->profile, entry->stats.wait_ns);

	if (entry->stuck_ns)
		g_string_append_printf(text,
				       "Hung: %s has kept the event loop from ready work for %s.",
				       holder ?: "a callback", quantity_time(entry->stuck_ns).text);
	else
		g_string_append_printf(
			text,
			"Jobs are held up: on average %.1f %ss are ready, and wait for "
			"the event loop, for up to %s. It is kept by %s.",
			count, lock_waiter_noun(entry->lock),
			quantity_time(entry->stats.max_ns).text, holder ?: "its callbacks");
	if (is_short_of_cpu(entry))
		g_string_append(text, " Its thread mostly waits for a CPU.");
}

void held_up_say(struct report *report, const struct report_lock *entry, GString *text)
{
	g_autofree char *name = name_of_lock(entry->lock);
	double count = profile_count(report->profile, entry->stats.wait_ns);
	const char *noun = counts_requests(entry) ? "request" : lock_waiter_noun(entry->lock);
	const char *preposition = is_backlog(entry) ? "in" : "on";

	if (held_up_is_loop(entry))
		say_loop(report, entry, text);
	else if (entry->stuck_ns)
		g_string_append_printf(text, "Hung: %s %s%s been blocked %s the %s, for %s.",
				       whole(count).text, noun, count < 1.5 ? " has" : "s have",
				       preposition, name, quantity_time(entry->stuck_ns).text);
	else
		g_string_append_printf(
			text, "Jobs are held up: on average %.1f %ss are blocked %s the %s.", count,
			noun, preposition, name);
	held_up_say_requests(report, text);
	report->verdict.shows_unknown = is_backlog(entry);
}

void held_up_explain(struct report_lock *entry)
{
	g_free(entry->diagnosis_text);
	if (held_up_is_loop(entry)) {
		entry->diagnosis_text = g_strdup_printf(
			"Blocked: work is ready while the loop's thread is away from its poll, for up to %s.",
			quantity_time(entry->stats.max_ns).text);
		return;
	}
	entry->diagnosis_text = g_strdup_printf("%s: %s.", entry->stuck_ns ? "Hung" : "Blocked",
						entry->lock->info.reason);
}

static char *next_option(const struct report *report)
{
	FOR_EACH (const struct judged_place, place, report->judged.places) {
		g_autofree char *quoted = NULL;

		if (place->standing != STANDING_UNKNOWN)
			continue;
		if (!place->function)
			break;
		quoted = shell_word(place->function);
		return g_strconcat("--as-lock ", quoted, NULL);
	}
	return g_strdup(report->judged.spinning_ns > report->judged.unknown_ns ? "--oncpu"
									       : "--offcpu");
}

bool held_up_say_unknown(struct report *report, GString *text)
{
	const struct judged *judged = &report->judged;
	const struct thread_time *time = &report->thread_time;
	bool is_idle = thread_time_is_idle(report);
	/* In a busy program, a few helpers that wait now and then do not change what the time goes
	 * to. */
	bool has_unknown =
		is_idle ? profile_count(report->profile, judged->unknown_ns) >= NOTABLE_THREADS
			: !thread_time_fills_cpus(report) &&
				  judged->unknown_ns > 2 * time->busy_ns &&
				  profile_count(report->profile, judged->unknown_ns) > 2 &&
				  !judged->has_unseen_tasks;
	bool has_unknown_tasks = !thread_time_fills_cpus(report) &&
				 profile_count(report->profile, judged->unknown_task_ns) >=
					 (is_idle ? NOTABLE_THREADS : 2);
	bool has_spinning =
		profile_count(report->profile, judged->spinning_ns) >= NOTABLE_THREADS &&
		judged->spinning_ns > time->parts_ns[PART_RUNNING] / NOTABLE_PARTS;
	bool has_requests = judged->requests.are_pending && is_idle;

	if (!has_unknown && !has_unknown_tasks && !has_spinning && !has_requests)
		return false;
	if (has_spinning)
		g_string_append(
			text,
			"lockprof cannot tell whether the threads that spin or retry hold one another up.");
	else if (has_requests)
		g_string_append(
			text,
			"lockprof cannot tell whether requests are held up, or are long polls.");
	else if (judged->has_unseen_tasks || has_unknown_tasks)
		g_string_append(
			text,
			"No lock is contended, but lockprof cannot tell whether the program's tasks "
			"or goroutines are waiting for work or are held up.");
	else
		g_string_append(
			text,
			"No lock is contended, but lockprof cannot tell whether some threads are "
			"waiting for work or are held up.");
	held_up_say_requests(report, text);
	report->verdict.shows_unknown = true;
	report->verdict.next = next_option(report);
	return true;
}
