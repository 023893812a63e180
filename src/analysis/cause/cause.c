/* Puts a path into words: a line for each step, a sentence for the last, and a step to take. */
#include "analysis/cause/cause.h"

#include <math.h>

#include "analysis/cause/path.h"
#include "analysis/explain/thread_time.h"
#include "analysis/quantity.h"
#include "base/each.h"
#include "profile/names.h"
#include "profile/traits.h"

/* A session that has been idle for less than this may only be between two statements. */
#define FORGOTTEN_NS 1000000000

/*
 * Each verb is for one, and then for several. The address or the lock, if known, follows `about`.
 */
static const struct doing {
	const char *verbs[2];
	const char *about;
	const char *otherwise;
	bool is_end; /* it waits for no other thread or process */
} doings[SEEN_COUNT] = {
	[SEEN_RUNNING] = { { "is computing", "are computing" }, .is_end = true },
	[SEEN_STOPPED] = { { "is stopped", "are stopped" }, .is_end = true },
	[SEEN_TIMER] = { { "sleeps", "sleep" }, .is_end = true },
	[SEEN_LOCK] = { { "waits", "wait" }, .about = "for", .otherwise = "for a lock" },
	[SEEN_DISK] = { { "waits", "wait" },
			.otherwise = "for the disk, or in the kernel",
			.is_end = true },
	[SEEN_FUTEX] = { { "waits", "wait" }, .otherwise = "for another thread" },
	[SEEN_CHILD] = { { "waits", "wait" }, .otherwise = "for a child process" },
	[SEEN_ACCEPT] = { { "waits", "wait" }, .otherwise = "for a connection" },
	[SEEN_POLL] = { { "waits", "wait" }, .otherwise = "for an event or a timer" },
	[SEEN_EVENT] = { { "waits", "wait" },
			 .otherwise = "for input or a signal",
			 .is_end = true },
	[SEEN_CLIENT] = { { "waits", "wait" },
			  .about = "for the client at",
			  .otherwise = "for a client" },
	[SEEN_REPLY] = { { "waits", "wait" }, .about = "for", .otherwise = "for a reply" },
	[SEEN_AWAITED] = { { "waits", "wait" }, .about = "for", .otherwise = "for a reply" },
	[SEEN_INPUT] = { { "waits", "wait" },
			 .about = "to read from",
			 .otherwise = "to read from a pipe or socket" },
	[SEEN_FULL] = { { "waits", "wait" },
			.about = "to write to",
			.otherwise = "to write to a full pipe or socket" },
	[SEEN_OTHER] = { .verbs = { "waits", "wait" } },
};

struct telling {
	struct report *report;
	const struct path *path;
	GString *text;
	GString *step;
};

static const struct next_step *step_at(const struct path *path, guint index)
{
	return &g_array_index(path->steps, struct next_step, index);
}

static void append_doing(GString *text, const struct step_row *row, bool is_several)
{
	const struct doing *doing = &doings[doings[row->seen].verbs[0] ? row->seen : SEEN_OTHER];

	g_string_append(text, doing->verbs[is_several]);
	if (doing->about && row->what)
		g_string_append_printf(text, " %s %s", doing->about, row->what);
	else if (doing->otherwise)
		g_string_append_printf(text, " %s", doing->otherwise);
}

static char *describe_place(const struct stack *stack)
{
	const struct frame *frame = clues_find_application(stack);
	g_autofree char *name = frame && frame->function ? name_of_frame(frame, true) : NULL;
	g_autofree char *file = name && frame->file ? g_path_get_basename(frame->file) : NULL;

	return file && frame->line ? g_strdup_printf("%s (%s:%u)", name, file, frame->line)
				   : g_steal_pointer(&name);
}

static void append_process(GString *text, const struct thread *thread)
{
	g_string_append_printf(text, "%s (pid %u)", thread->process, thread->pid);
}

static void append_doing_there(GString *text, const struct step_sum *sum)
{
	g_autofree char *place =
		sum->row->seen == SEEN_RUNNING ? NULL : describe_place(sum->row->stack);

	append_doing(text, sum->row, false);
	if (place)
		g_string_append_printf(text, " in %s", place);
}

static uint64_t count_of(const struct report *report, uint64_t time_ns)
{
	return (uint64_t)MAX(lround(profile_count(report->profile, time_ns)), 1);
}

static bool is_idle_session(const struct step_sum *sum)
{
	return sum->row->seen == SEEN_CLIENT &&
	       (sum->row->link == LINK_SUSPECT ||
		(sum->row->link == LINK_HOLDER && sum->row->session));
}

static bool has_thread(const struct next_step *next)
{
	return next->step && next->step->row->link < LINK_CYCLE;
}

static void add_line(struct telling *telling, guint index)
{
	const struct next_step *next = step_at(telling->path, index);
	const struct next_step *after = index + 1 < telling->path->steps->len ? next + 1 : NULL;
	const struct step_row *row = next->step->row;
	uint64_t count = count_of(telling->report, next->step->time_ns);
	bool is_holder = row->link == LINK_HOLDER || (!index && telling->path->held);
	struct cause_step line = { row->thread, row->stack, .where = describe_place(row->stack),
				   .waits_for = row->what ?: seen_names[row->seen],
				   .is_suspect = next->is_suspect };
	GString *text = g_string_new(NULL);

	FOR_EACH_POINTER (const struct step_row, other, next->step->rows)
		line.has_other_processes |= other->thread->pid != row->thread->pid;
	if (is_holder && count == 1)
		g_string_append(text, "its holder ");
	else
		g_string_printf(text, "%s %s%s ", quantity_count(count).text,
				row->seen == SEEN_AWAITED ? "request"
				: is_holder		  ? "holder"
							  : "thread",
				plural(count));
	if (is_idle_session(next->step))
		g_string_append_printf(text, "%s %s", count == 1 ? "is" : "are",
				       row->session ?: "idle");
	else
		append_doing(text, row, count > 1);
	if (after && after->backlog_ns)
		g_string_append_printf(
			text, ", %s in its listen backlog",
			quantity_count(count_of(telling->report, after->backlog_ns)).text);
	line.does = g_string_free(text, false);
	g_array_append_val(telling->report->cause.path, line);
}

static void add_process_line(struct telling *telling, const struct step_row *row, const char *does)
{
	struct cause_step line = { row->thread, row->stack, .does = g_strdup(does) };

	g_array_append_val(telling->report->cause.path, line);
}

static void add_lock_line(struct telling *telling, const struct report_lock *entry)
{
	const struct wait_row *row = entry->lock->waits->pdata[0];
	const struct stack *stack = site_at(entry->waiters, 0)->stack;
	uint64_t count = count_of(telling->report, entry->stats.wait_ns);
	g_autofree char *name = name_of_lock(entry->lock);
	struct cause_step line = { row->thread, stack,
				   g_strdup_printf("%s %s%s wait%s for %s",
						   quantity_count(count).text,
						   lock_waiter_noun(entry->lock), plural(count),
						   count == 1 ? "s" : "", name),
				   describe_place(stack), .waits_for = entry->lock->info.name };

	g_array_append_val(telling->report->cause.path, line);
}

static void suggest_tracing(struct telling *telling, const char *option,
			    const struct thread *thread)
{
	g_string_printf(telling->step, "lockprof %s-p %u -d 10", option, thread->pid);
}

static void tell_of_remote(struct telling *telling, const struct step_sum *from)
{
	const char *address = from->row->what ?: "", *port = strrchr(address, ':');

	g_string_append_printf(telling->text, "The cause is on another machine, at %s.", address);
	g_string_printf(
		telling->step,
		"on that machine, find the pid with ss -ltnp 'sport = %s', and run lockprof -p PID -d 10",
		port ?: ":PORT");
}

/* The walk could not go on from `from`. */
static void tell_of_end(struct telling *telling, const struct step_sum *from,
			const struct step_row *end)
{
	static const char *const reasons[LINK_COUNT] = {
		[LINK_TOO_LARGE] = ("it has over " G_STRINGIFY(WALK_MOST_CHANNELS) " sockets"),
		[LINK_UNREADABLE] = "it has exited, or cannot be read",
		[LINK_UNSEARCHED] = "there was no time to search all processes for the other end",
		[LINK_TOO_FAR] = "lockprof follows no more steps or processes than these",
		[LINK_NOT_FOUND] = "no process that lockprof can see has the other end",
	};
	const struct thread *thread = end->thread->pid ? end->thread : from->row->thread;

	if (end->link == LINK_REMOTE) {
		tell_of_remote(telling, from);
		return;
	}
	g_string_append(telling->text, "The path stops at ");
	append_process(telling->text, thread);
	g_string_append_printf(telling->text, ": %s.", reasons[end->link]);
	if (end->thread->pid)
		add_process_line(telling, end, "was not looked into");
	if (end->thread->pid || from->row->link != LINK_START)
		suggest_tracing(telling, "", thread);
}

static void append_not_reading(struct telling *telling, const struct step_sum *writer)
{
	bool has_stopped = stall_fills(writer->longest_ns, telling->report->profile->duration_ns);

	g_string_append_printf(telling->text, ", which has the other end and %s it.",
			       has_stopped ? "does not read" : "is slow to read");
}

/* It is known which process has the other end, but not which of its threads matters. */
static void tell_of_process(struct telling *telling, const struct step_sum *from,
			    const struct next_step *next)
{
	const struct step_row *row = next->process->row;

	g_string_append(telling->text, "The cause is in ");
	append_process(telling->text, row->thread);
	if (from->row->seen == SEEN_FULL)
		append_not_reading(telling, from);
	else if (next->is_ambiguous)
		g_string_append(
			telling->text,
			", or beyond it. It has other work too, and lockprof cannot tell which is for this wait.");
	else if (next->has_tasks)
		g_string_append(telling->text,
				", or beyond it. lockprof does not see what its tasks wait for.");
	else
		g_string_append(telling->text,
				", or beyond it. No thread of it was seen at work on this.");
	add_process_line(telling, row, "has the other end");
	suggest_tracing(telling, "", row->thread);
}

static void suggest_for_thread(struct telling *telling, const struct step_sum *from,
			       const struct step_sum *last)
{
	const struct step_row *row = last->row;

	if (row->seen == SEEN_STOPPED)
		g_string_printf(telling->step, "kill -CONT %u", row->thread->pid);
	else if (row->seen == SEEN_LOCK && row->remedy)
		g_string_printf(telling->step, "ask the server who holds it: %s", row->remedy);
	else if (row->remedy && last->longest_ns >= FORGOTTEN_NS)
		g_string_printf(telling->step, "look at that session's statement, or end it: %s",
				row->remedy);
	else if (row->session)
		g_string_assign(telling->step,
				"look at the statements of those sessions, and make them faster");
	else if (from->row->seen == SEEN_FULL)
		g_string_printf(telling->step, "see that pid %u keeps reading, or restart it",
				row->thread->pid);
	else if (row->seen == SEEN_RUNNING)
		suggest_tracing(telling, "--oncpu ", row->thread);
	else if (row->seen == SEEN_TIMER)
		g_string_printf(telling->step, "see why pid %u sleeps there, and take the sleep %s",
				row->thread->pid,
				from->row->seen == SEEN_LOCK ? "out from under the lock"
							     : "out of the job");
	else if (from->row->seen != SEEN_LOCK || from->row->link != LINK_START)
		suggest_tracing(telling, "", row->thread);
}

static void tell_of_thread(struct telling *telling, const struct step_sum *from,
			   const struct next_step *next, bool is_in_doubt)
{
	const struct step_row *row = next->step->row;
	const char *separator = ", which ";

	g_string_append_printf(telling->text, "The cause is %sin ",
			       is_in_doubt || (next->is_suspect && !next->process) ? "probably "
										   : "");
	append_process(telling->text, row->thread);
	if (from->row->seen == SEEN_FULL) {
		append_not_reading(telling, from);
		separator = " It ";
	} else if (from->row->seen == SEEN_LOCK) {
		g_string_append_printf(telling->text, ", whose thread %u %s %s", row->thread->tid,
				       next->is_suspect ? "is suspected of holding" : "holds",
				       from->row->what ?: "the lock");
		separator = " and ";
	} else if (row->session) {
		g_string_append_printf(telling->text, ", a session in %s that", row->session);
		separator = " ";
	}
	g_string_append(telling->text, separator);
	append_doing_there(telling->text, next->step);
	g_string_append(telling->text, next->is_suspect && next->process
					       ? ", though that thread is only a suspect."
					       : ".");
	if (!doings[row->seen].is_end)
		g_string_append(
			telling->text,
			" lockprof cannot follow that, so the cause may lie there or beyond it.");
	suggest_for_thread(telling, from, next->step);
}

static void append_client(GString *text, const struct step_sum *session,
			  const struct next_step *client)
{
	if (client && (client->process || has_thread(client))) {
		g_string_append(text, " Its client is ");
		append_process(text, (client->process ?: client->step)->row->thread);
		if (has_thread(client) && !client->is_suspect && client->step->clues.caller) {
			g_string_append(text, ", which ");
			append_doing_there(text, client->step);
		}
		g_string_append_c(text, '.');
	} else if (session->row->what) {
		g_string_append_printf(text, " Its client is at %s.", session->row->what);
	}
}

/* The session at `index` holds a database's lock, or may, and waits for its client. */
static void tell_of_session(struct telling *telling, guint index)
{
	const struct next_step *next = step_at(telling->path, index);
	const struct step_row *row = next->step->row, *waiter = next[-1].step->row;
	uint64_t count = count_of(telling->report, next->step->time_ns);
	struct quantity age = quantity_time(next->step->longest_ns);

	g_string_append_printf(telling->text, "The cause is %sin ",
			       next->is_suspect ? "probably " : "");
	append_process(telling->text, row->thread);
	if (!next->is_suspect)
		g_string_append_printf(
			telling->text, ", a session that holds %s and has been %s for %s.",
			waiter->what ?: "the lock", row->session ?: "idle", age.text);
	else if (count == 1)
		g_string_append_printf(
			telling->text,
			". The suspect is the one session that has been idle since before the waits began, for %s.",
			age.text);
	else
		g_string_append_printf(
			telling->text,
			". The suspects are %s sessions that have been idle since before the waits began.",
			quantity_count(count).text);
	if (count == 1)
		append_client(telling->text, next->step,
			      index + 1 < telling->path->steps->len ? next + 1 : NULL);
	if (waiter->remedy)
		g_string_printf(telling->step,
				"ask the server who holds it, and end that transaction: %s",
				waiter->remedy);
	else if (row->remedy && next->step->longest_ns >= FORGOTTEN_NS)
		g_string_printf(telling->step, "end that transaction, or in the database: %s",
				row->remedy);
	else
		g_string_assign(
			telling->step,
			"have that client finish its transaction before it does other work");
}

static void tell_of_cycle(struct telling *telling, const struct step_row *row, bool is_in_doubt)
{
	g_string_append(telling->text, telling->report->profile->deadlocks->len
					       ? "The cause is a deadlock: the"
					       : "The");
	g_string_append_printf(telling->text, " waits %sgo round in a circle, back to ",
			       is_in_doubt ? "seem to " : "");
	append_process(telling->text, row->thread);
	g_string_append_c(telling->text, '.');
	if (!telling->report->profile->deadlocks->len)
		g_string_assign(
			telling->step,
			"end one of those waits, and let no job wait for work that is queued behind it");
}

static void tell(struct telling *telling)
{
	const struct path *path = telling->path;
	guint count = path->steps->len, session = 0;
	const struct next_step *last = step_at(path, count - 1);
	bool is_in_doubt = false;

	if (path->held)
		add_lock_line(telling, path->held);
	for (guint i = 0; i < count && has_thread(step_at(path, i)); i++) {
		add_line(telling, i);
		is_in_doubt |= i < count - 1 && step_at(path, i)->is_suspect;
		session = !session && i && is_idle_session(step_at(path, i)->step) ? i : session;
	}
	if (last->step && last->step->row->link == LINK_CYCLE && !(session && is_in_doubt))
		tell_of_cycle(telling, last->step->row, is_in_doubt);
	else if (session)
		tell_of_session(telling, session);
	else if (!last->step)
		tell_of_process(telling, last[-1].step, last);
	else if (!has_thread(last))
		tell_of_end(telling, last[-1].step, last->step->row);
	else
		tell_of_thread(telling, last[-1].step, last, is_in_doubt);
}

static void clear_line(void *data)
{
	struct cause_step *line = data;

	g_free(line->does);
	g_free(line->where);
}

static void find_peers(struct report *report, const struct step_tree *tree)
{
	FOR_EACH_POINTER (struct report_lock, entry, report->blocked) {
		const struct step_sum *start = path_find_start(tree, entry);
		const struct step_sum *process =
			start ? tree_choose_next(tree, start).process : NULL;

		entry->peer = process ? process->row->thread : NULL;
	}
}

static bool leaves_targets(const struct report *report, const struct path *path)
{
	FOR_EACH (const struct next_step, next, path->steps)
		if (!has_thread(next) ? next->process != NULL
				      : !thread_time_of(report, next->step->row->thread))
			return true;
	return false;
}

/* A lock's own rows say all there is to say of a holder that is a target, and waits for no one. */
static bool tells_more(const struct report *report, const struct path *path)
{
	if (path->steps->len < 2)
		return false;
	FOR_EACH (const struct next_step, next, path->steps)
		if (next->process || next->is_suspect || !has_thread(next) ||
		    is_idle_session(next->step))
			return !report->profile->deadlocks->len || leaves_targets(report, path);
	return leaves_targets(report, path);
}

void cause_find(struct report *report)
{
	const struct report_lock *entry = report->verdict.entry;
	struct step_tree tree = tree_create(report->profile);
	struct path path = path_find_to_deadlock(&tree);

	report->cause.path = g_array_new(false, false, sizeof(struct cause_step));
	g_array_set_clear_func(report->cause.path, clear_line);
	find_peers(report, &tree);
	if (!path.steps->len && entry && entry->waiters && entry->waiters->len) {
		g_array_unref(path.steps);
		path = path_find(&tree, entry);
	}
	if (tells_more(report, &path)) {
		struct telling telling = { report, &path, g_string_new(NULL), g_string_new(NULL) };

		tell(&telling);
		report->cause.text = g_string_free(telling.text, false);
		report->verdict.step = g_string_free(telling.step, !telling.step->len);
	}
	g_array_unref(path.steps);
	tree_clear(&tree);
}

void cause_clear(struct cause *cause)
{
	g_free(cause->text);
	g_array_unref(cause->path);
}
