/*
 * The first of these that applies is the verdict: there is a hang; locks matter, or jobs are
 * blocked, whichever has more waiting; something was not seen or could not be judged, so no
 * all-clear can be given; or locks are not the problem, in which case it says where the time goes.
 */
#include "analysis/explain/verdict.h"

#include "analysis/explain/gain.h"
#include "analysis/explain/held_up.h"
#include "analysis/explain/thread_time.h"
#include "base/each.h"
#include "profile/names.h"
#include "profile/traits.h"

/*
 * The thresholds of the verdict, which docs/gain.md states for users. All are judgements, not
 * measurements. Lowering one calls more programs limited by locks; raising it gives more
 * all-clears. GAIN_OF_NOTE in gain.h belongs with them. A name that ends in _PARTS stands for one
 * part in so many.
 */

/* Less waiting than this part of the trace's length never matters. */
#define NEGLIGIBLE_PARTS 100
/* Where no factor decides, nor does less than this part, unless one wait was this long. */
#define UNFELT_PARTS 20
#define FELT_NS 20000000
/* Where there is no factor, locks matter from this part of their threads' active time. */
#define NOTABLE_PARTS 10
/* Locks are "the bottleneck" from this gain or, without one, above this part of the active time. */
#define BOTTLENECK_FACTOR 1.5
#define BOTTLENECK_PARTS 2
/* A wait this long is mentioned even in an all-clear, as it is felt however rare it is. */
#define SPIKE_NS 100000000

const char *const verdict_kind_names[VERDICT_KIND_COUNT] = { "locks", "blocked", "cpu",
							     "io",    "idle",	 "unseen" };

/* A family, or a lock that is in none. */
struct culprit {
	const struct lock *lock; /* NULL for a family */
	const char *name;
	uint64_t wait_ns;
	const struct gain *gain;
	const char *task_noun;		 /* NULL if its waiters are threads */
	const struct report_lock *entry; /* its own, or a member's */
};

struct findings {
	struct report *report;
	GString *text;
	size_t gap_offset;
	uint64_t wait_ns; /* for locks, which leaves out I/O and whatever --idle adds */
	uint64_t negligible_ns;
	uint64_t longest_ns;
	struct culprit largest;
	struct culprit worst; /* the largest that matters; `name` is NULL if none does */
	const struct report_lock *longest_waited;
};

/*
 * Threads that are nearly idle may wait for much of their little time, and nobody feels it. Nor is
 * the waiting of a few helpers felt while other threads fill the CPUs with the program's work.
 */
static bool is_unfelt(const struct findings *findings, uint64_t wait_ns)
{
	const struct report *report = findings->report;

	if (thread_time_fills_cpus(report) && findings->longest_ns < SPIKE_NS &&
	    wait_ns < report->thread_time.parts_ns[PART_RUNNING] / NOTABLE_PARTS)
		return true;
	return wait_ns < report->profile->duration_ns / UNFELT_PARTS &&
	       findings->longest_ns < FELT_NS;
}

static bool matters(const struct findings *findings, const struct gain *gain, uint64_t wait_ns)
{
	if (wait_ns < findings->negligible_ns || !wait_ns)
		return false;
	if (gain->factor > 0 && gain->limit != LIMIT_DEMAND)
		return gain->factor >= GAIN_OF_NOTE;
	if (gain->active_ns && is_unfelt(findings, wait_ns))
		return false;
	return gain->wait_ns >= gain->active_ns / NOTABLE_PARTS;
}

static void consider(struct findings *findings, struct culprit culprit)
{
	if (culprit.wait_ns > findings->largest.wait_ns)
		findings->largest = culprit;
	if (culprit.wait_ns > findings->worst.wait_ns && culprit.gain->active_ns &&
	    matters(findings, culprit.gain, culprit.wait_ns))
		findings->worst = culprit;
}

static void gather(struct findings *findings, const GPtrArray *entries)
{
	FOR_EACH_POINTER (const struct report_lock, entry, entries) {
		const struct family *family = entry->is_family ? NULL : entry->family;
		const char *noun = lock_task_noun(entry->lock);

		if (entry->lock->info.idle || lock_traits(&entry->lock->info)->is_io)
			continue;
		findings->wait_ns += entry->stats.wait_ns;
		findings->longest_ns = MAX(findings->longest_ns, entry->stats.max_ns);
		consider(findings, family ? (struct culprit){ NULL, family->name, family->wait_ns,
							      &family->gain, noun, entry }
					  : (struct culprit){ entry->lock, entry->lock->info.name,
							      entry->stats.wait_ns, &entry->gain,
							      noun, entry });
		if (!findings->longest_waited ||
		    entry->stats.max_ns > findings->longest_waited->stats.max_ns)
			findings->longest_waited = entry;
	}
}

static char *name_of(const struct culprit *culprit)
{
	return name_of_lock(culprit->lock ? culprit->lock
					  : &(struct lock){ .info.name = culprit->name });
}

/*
 * A deadlock among other processes is the cause of what the targets wait for, and not the verdict.
 */
static bool has_deadlock_of_locks(const struct report *report)
{
	FOR_EACH_POINTER (const struct deadlock, deadlock, report->profile->deadlocks)
		FOR_EACH (const struct stuck_thread, stuck, deadlock->threads)
			if ((!stuck->waits_for ||
			     !lock_traits(&stuck->waits_for->info)->is_channel) &&
			    (!report->profile->steps->len || thread_task_noun(stuck->thread) ||
			     thread_time_of(report, stuck->thread)))
				return true;
	return false;
}

static bool say_hang(struct findings *findings)
{
	struct report *report = findings->report;
	const struct report_lock *stuck = report->stuck->len ? report->stuck->pdata[0] : NULL;
	g_autofree char *name = stuck ? name_of_lock(stuck->lock) : NULL;

	report->verdict.entry = stuck;
	if (has_deadlock_of_locks(report))
		g_string_append_printf(findings->text, "Locks are the problem: %ss are deadlocked.",
				       deadlock_member_noun(report->profile->deadlocks->pdata[0]));
	else if (stuck)
		g_string_append_printf(findings->text,
				       "Locks are the problem: %ss are stuck on %s.",
				       lock_waiter_noun(stuck->lock), name);
	return findings->text->len;
}

static const char *headline_of(const struct gain *gain)
{
	if (gain->factor > 0 && gain->limit == LIMIT_DEMAND)
		return "Locks add latency";
	if (gain->factor > 0 ? gain->factor >= BOTTLENECK_FACTOR
			     : gain->wait_ns > gain->active_ns / BOTTLENECK_PARTS)
		return "Locks are the bottleneck";
	return "Locks matter";
}

static bool say_locks(struct findings *findings, const struct gain *of_all)
{
	const struct culprit *culprit =
		findings->worst.name ? &findings->worst : &findings->largest;
	const struct gain *gain = findings->worst.name ? culprit->gain : of_all;
	g_autofree char *name = culprit->name ? name_of(culprit) : NULL;
	struct quantity share = quantity_share(gain->wait_ns, gain->active_ns);

	if (!findings->worst.name && !matters(findings, of_all, findings->wait_ns))
		return false;
	findings->report->verdict.entry = culprit->entry;
	if (!gain->active_ns || findings->report->profile->omits_waits)
		g_string_append_printf(findings->text,
				       "Locks matter: %s of waiting, the most for %s.",
				       quantity_time(findings->wait_ns).text, name);
	else if (culprit->task_noun)
		g_string_append_printf(findings->text, "%s: on average %.1f %ss wait for %s.",
				       headline_of(gain),
				       profile_count(findings->report->profile, culprit->wait_ns),
				       culprit->task_noun, name);
	else if (findings->worst.name)
		g_string_append_printf(
			findings->text,
			"%s: the users of %s spend %s of their active time waiting for it.",
			headline_of(gain), name, share.text);
	else
		g_string_append_printf(
			findings->text,
			"%s: their users spend %s of their active time waiting, the most for %s.",
			headline_of(gain), share.text, name);
	return true;
}

/* Says what the trace could not see, or returns NULL. The caller frees the sentence. */
static char *describe_gap(const struct findings *findings)
{
	const struct report *report = findings->report;
	const struct profile *profile = report->profile;
	uint32_t children = profile->untraced_children;

	if (children)
		return g_strdup_printf("Not traced: %s child process%s.",
				       quantity_count(children).text, children == 1 ? "" : "es");
	if (profile_find_gap(profile, GAP_UNSEEN))
		return g_strdup(profile_find_gap(profile, GAP_UNSEEN));
	for (int layer = LAYER_USER; layer <= LAYER_KERNEL_MUTEX; layer++)
		if (profile->coverage[layer] == COVERAGE_NONE)
			return g_strdup_printf("Not traced: %s waits.", layer_names[layer]);
	if (profile->lost.wait_ns > findings->negligible_ns)
		return g_strdup_printf("Lost: %s of waiting.",
				       quantity_time(profile->lost.wait_ns).text);
	if (profile->omits_waits || report->filtered_ns > findings->negligible_ns)
		return g_strdup("The filters leave waits out.");
	if (!report->thread_time.total_ns)
		return g_strdup(profile->thread_count ? "Where the threads' time went is not known."
						      : "No thread was traced.");
	return NULL;
}

static bool say_unseen(struct findings *findings)
{
	struct report *report = findings->report;
	const struct thread_time *time = &report->thread_time;
	g_autofree char *gap = describe_gap(findings);
	g_autofree char *amount =
		findings->wait_ns
			? g_strdup_printf("only %s of", quantity_time(findings->wait_ns).text)
			: g_strdup("no");

	if (time->stopped_ns > time->total_ns / 2) {
		g_string_append(
			findings->text,
			"The target is stopped, by a signal or a debugger, so its locks cannot be "
			"judged. kill -CONT lets it go on.");
		return true;
	}
	if (!gap)
		return false;
	g_string_append_printf(findings->text,
			       "Locks cannot be ruled out, though %s waiting was seen. %s", amount,
			       gap);
	findings->gap_offset = findings->text->len - strlen(gap);
	report->verdict.next = g_strdup(report->profile->untraced_children ? "--children" : NULL);
	return true;
}

static void say_no_locks(struct findings *findings, const struct gain *of_all)
{
	const struct report_lock *longest = findings->longest_waited;
	GString *text = findings->text;

	g_string_append_printf(text, "%s: %s of waiting",
			       findings->report->inversions->len
				       ? "A deadlock is possible, but locks cost little for now"
				       : "Locks are not the problem",
			       findings->wait_ns ? quantity_time(findings->wait_ns).text
						 : "no sign");
	if (findings->wait_ns >= findings->negligible_ns && findings->largest.name) {
		g_autofree char *name = name_of(&findings->largest);

		g_string_append_printf(text, ", the most for %s", name);
		if (of_all->factor > 0 && of_all->limit == LIMIT_CPU)
			g_string_append_printf(text, ", but %s", of_all->limit_text);
	}
	g_string_append_c(text, '.');
	if (longest && longest->stats.max_ns >= SPIKE_NS)
		g_string_append_printf(text, " One wait did last %s: see --worst.",
				       quantity_time(longest->stats.max_ns).text);
}

/* A brief request may still spend most of its time in a wait, so its age is given. */
static void say_requests_are_brief(const struct requests *requests, GString *text)
{
	if (requests->oldest_ns < FELT_NS) {
		g_string_append(text, " No request is kept waiting.");
		return;
	}
	g_string_append_printf(text, " On average %.1f requests are unanswered, the oldest for %s.",
			       requests->unanswered, quantity_time(requests->oldest_ns).text);
}

static enum verdict_kind say_where_time_goes(struct findings *findings)
{
	struct report *report = findings->report;
	const struct thread_time *time = &report->thread_time;
	uint64_t asleep_ns = thread_time_asleep_ns(time), active_ns = time->total_ns - asleep_ns;
	uint64_t cpu_ns = time->parts_ns[PART_RUNNING] + time->parts_ns[PART_RUNQUEUE];
	GString *text = findings->text;

	if (thread_time_is_idle(report)) {
		g_string_append_printf(
			text,
			" Threads spend %s of their time idle: waiting for work, a socket or a timer.",
			quantity_share(time->parts_ns[PART_IDLE], time->total_ns).text);
		if (report->judged.requests.is_known)
			say_requests_are_brief(&report->judged.requests, text);
		return VERDICT_IDLE;
	}
	if (time->parts_ns[PART_IO] > cpu_ns) {
		g_string_append_printf(text, " Active threads spend %s of their time in I/O",
				       quantity_share(time->parts_ns[PART_IO], active_ns).text);
		if (time->io_place)
			g_string_append_printf(text, " (%s)", time->io_place);
		g_string_append_c(text, '.');
		return VERDICT_IO;
	}
	if (time->parts_ns[PART_LOCK] < active_ns / NOTABLE_PARTS)
		g_string_append_printf(
			text,
			" Active threads spend %s of their time on a CPU, or waiting for one.",
			quantity_share(cpu_ns, active_ns).text);
	if (report->judged.has_unseen_tasks)
		g_string_append(text, " Whether that holds its tasks up cannot be seen.");
	return VERDICT_CPU;
}

static bool say_unknown(struct findings *findings)
{
	findings->gap_offset = 0;
	return held_up_say_unknown(findings->report, findings->text);
}

/* Requests in a backlog are the effect of whatever the threads wait for. */
static bool outweighs_locks(const struct findings *findings, const struct report_lock *blocked)
{
	return !lock_traits(&blocked->lock->info)->is_backlog &&
	       (blocked->stuck_ns || blocked->stats.wait_ns > findings->wait_ns);
}

void verdict_find(struct report *report, const GPtrArray *entries, const struct gain *of_all)
{
	struct findings findings = { report, g_string_new(NULL),
				     .negligible_ns =
					     report->profile->duration_ns / NEGLIGIBLE_PARTS };
	struct verdict *verdict = &report->verdict;
	const struct report_lock *blocked;

	gather(&findings, entries);
	blocked = held_up_find(report);
	if (say_hang(&findings) ||
	    ((!blocked || !outweighs_locks(&findings, blocked)) && say_locks(&findings, of_all))) {
		verdict->kind = VERDICT_LOCKS;
		held_up_say_requests(report, findings.text);
	} else if (blocked) {
		verdict->kind = VERDICT_BLOCKED;
		verdict->entry = blocked;
		held_up_say(report, blocked, findings.text);
	} else if (report->profile->deadlocks->len) {
		verdict->kind = VERDICT_BLOCKED;
		g_string_append(findings.text, "Hung: it waits for threads that are deadlocked.");
		held_up_say_requests(report, findings.text);
	} else if (say_unseen(&findings) || say_unknown(&findings)) {
		verdict->kind = VERDICT_UNSEEN;
		verdict->is_final =
			report->wait_ns <= findings.negligible_ns && report->thread_time.total_ns;
	} else {
		say_no_locks(&findings, of_all);
		verdict->kind = say_where_time_goes(&findings);
		held_up_say_requests(report, findings.text);
		verdict->next = g_strdup(verdict->kind == VERDICT_CPU ? "--oncpu" : "--offcpu");
		verdict->is_final = true;
	}
	verdict->text = g_string_free(findings.text, false);
	verdict->gap = verdict->kind == VERDICT_UNSEEN ? verdict->text + findings.gap_offset : NULL;
}
