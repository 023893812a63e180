/*
 * Gathers what a lock's holders did, and tries the rules in the table at the end, in order. The
 * first that applies writes the sentence. docs/report.md describes them for users.
 */
#include "analysis/explain/diagnosis.h"

#include "analysis/callers.h"
#include "analysis/explain/blame.h"
#include "analysis/explain/hold_lengths.h"
#include "analysis/explain/thread_time.h"
#include "analysis/quantity.h"
#include "base/each.h"
#include "profile/names.h"
#include "profile/traits.h"

/*
 * The thresholds of the diagnosis. All are judgements, not measurements; the programs in workloads/
 * show that each pattern gets its name. Where a rule compares with half of the wait, it asks for
 * "most", as its sentence says. A name that ends in _PARTS stands for one part in so many.
 */

/*
 * The holders' main state must explain this part of the wait. With less, more locks would get a
 * diagnosis, but it would describe only a small part of their waiting.
 */
#define MAIN_STATE_PARTS 4
/* A sentence names one state or place without its share if the rest is at most this part. */
#define NEARLY_ALL_REST_PARTS 10
/* Longer holds are computation. It is meant to be well above the cost of waking a waiter. */
#define COMPUTATION_NS 50000
/* Fewer waits than this do not show a pattern of many short holds. */
#define MANY_WAITS 100
/* Wake-up delay is mentioned when it is over this part of the wait. */
#define NOTABLE_WAKEUP_PARTS 10

/* The kernel's priorities: under 100 is real-time, and the rest are 120 plus the nice value. */
#define FIRST_NICE_PRIORITY 100
#define NICE_0_PRIORITY 120

const char *const diagnosis_kind_names[DIAGNOSIS_KIND_COUNT] = {
	[DIAGNOSIS_BLOCKED_HOLDER] = "blocked-holder",
	[DIAGNOSIS_LONG_COMPUTATION] = "long-computation",
	[DIAGNOSIS_PREEMPTED_HOLDER] = "preempted-holder",
	[DIAGNOSIS_PRIORITY_INVERSION] = "priority-inversion",
	[DIAGNOSIS_CHAIN] = "chain",
	[DIAGNOSIS_SHORT_HOLDS] = "short-holds",
	[DIAGNOSIS_WRITER_BLOCKS_READERS] = "writer-blocks-readers",
	[DIAGNOSIS_THUNDERING_HERD] = "thundering-herd",
	[DIAGNOSIS_DEADLOCK] = "deadlock",
	[DIAGNOSIS_SPINNING] = "spinning",
};

struct facts {
	const struct report *report;
	const struct report_lock *entry;
	uint64_t wait_ns;
	uint64_t state_ns[HOLDER_STATE_COUNT]; /* HOLDER_SLEEP and HOLDER_IO both hold their sum */
	enum holder_state main_state;
	uint64_t hold_ns; /* see mean_hold_ns() */
};

static struct quantity share(const struct facts *facts, uint64_t part_ns)
{
	return quantity_share(part_ns, facts->wait_ns);
}

static enum holder_state blocked_state(const struct report_lock *entry)
{
	bool more_io = blame_in_state(entry, HOLDER_IO) > blame_in_state(entry, HOLDER_SLEEP);

	return more_io ? HOLDER_IO : HOLDER_SLEEP;
}

static enum holder_state main_state(const struct report_lock *entry, uint64_t *state_ns)
{
	enum holder_state state = HOLDER_RUNNING;

	for (int i = 0; i < HOLDER_STATE_COUNT; i++)
		state_ns[i] = blame_in_state(entry, i);
	state_ns[HOLDER_SLEEP] = state_ns[HOLDER_IO] += state_ns[HOLDER_SLEEP];
	for (int i = 0; i < HOLDER_UNKNOWN; i++)
		if (state_ns[i] >= state_ns[state])
			state = i;
	if (!state_ns[state] || state_ns[state] < entry->stats.wait_ns / MAIN_STATE_PARTS)
		return HOLDER_UNKNOWN;
	return state == HOLDER_IO ? blocked_state(entry) : state;
}

/*
 * The mean length of a hold, weighted by blame. It tells long holds from short ones, and is never
 * shown, as no single hold may be that long. It is 0 if most of the blame is for untimed holds.
 */
static uint64_t mean_hold_ns(const struct report_lock *entry)
{
	uint64_t timed_ns = 0;
	double weighted = 0;

	FOR_EACH (const struct site, holder, entry->holders) {
		if (!holder->held_ns || !holder->count)
			continue;
		timed_ns += holder->time_ns;
		weighted += (double)holder->held_ns / holder->count * holder->time_ns;
	}
	return timed_ns > entry->blame_ns / 2 ? weighted / timed_ns : 0;
}

static struct facts gather(const struct report_lock *entry)
{
	struct facts facts = { .entry = entry, .wait_ns = entry->stats.wait_ns };

	facts.main_state = main_state(entry, facts.state_ns);
	facts.hold_ns = mean_hold_ns(entry);
	return facts;
}

static void append_holder(GString *text, const struct report_lock *entry, const struct stack *stack)
{
	struct callers callers = callers_of_lock(stack, entry->lock->info.layer);
	g_autofree char *name = callers_join(&callers, 1);

	g_string_append(text, *name ? name : "the holder");
}

static bool is_nearly_all(uint64_t part_ns, uint64_t whole_ns)
{
	return part_ns >= whole_ns - whole_ns / NEARLY_ALL_REST_PARTS;
}

/* What the holders did in their main state, as in "blocks on I/O (fsync < cache_flush)". */
static void append_activity(GString *text, const struct facts *facts)
{
	static const char *const verbs[HOLDER_STATE_COUNT] = {
		[HOLDER_RUNNING] = "computes", [HOLDER_PREEMPTED] = "is preempted",
		[HOLDER_SLEEP] = "sleeps",     [HOLDER_IO] = "blocks on I/O",
		[HOLDER_LOCK] = "blocks",
	};
	const struct report_lock *entry = facts->entry;
	uint64_t state_ns = facts->state_ns[facts->main_state];
	struct place place = blame_top_place(entry, facts->main_state);
	struct callers callers = callers_of_activity(place.site->stack, entry->lock->info.layer);
	g_autofree char *where = callers_join(&callers, 2);

	g_string_append(text, is_nearly_all(blame_in_state(entry, facts->main_state), state_ns)
				      ? verbs[facts->main_state]
				      : "sleeps or blocks on I/O");
	if (!*where)
		return;
	if (is_nearly_all(place.blame_ns, state_ns))
		g_string_append_printf(text, " (%s)", where);
	else
		g_string_append_printf(text, " (%s of that in %s)",
				       quantity_share(place.blame_ns, state_ns).text, where);
}

static void append_cause(GString *text, const struct facts *facts)
{
	g_string_append_printf(text, "%s of the wait is for a holder that ",
			       share(facts, facts->state_ns[facts->main_state]).text);
	append_activity(text, facts);
}

static void append_one_length(GString *text, const struct facts *facts, const char *before,
			      const struct hold_length *length)
{
	g_string_append_printf(text, "%s %s (", before, quantity_time(length->ns).text);
	append_holder(text, facts->entry, length->stack);
	g_string_append_printf(text, ", %s of the wait)", share(facts, length->blame_ns).text);
}

/* Ends the sentence. The lengths are left out unless one is under `limit_ns`. */
static void append_lengths_from(GString *text, const struct facts *facts, uint64_t limit_ns)
{
	g_autoptr(GArray) lengths = hold_lengths_find(facts->entry);
	guint count = lengths->len && hold_length_at(lengths, 0)->ns < limit_ns ? lengths->len : 0;

	if (count == 1)
		g_string_append_printf(text, "; holds last about %s",
				       quantity_time(hold_length_at(lengths, 0)->ns).text);
	if (count > 1) {
		append_one_length(text, facts,
				  count == 2 ? "; holds last about" : "; holds last from about",
				  hold_length_at(lengths, 0));
		append_one_length(text, facts, count == 2 ? " or" : " to",
				  hold_length_at(lengths, count - 1));
	}
	g_string_append_c(text, '.');
}

static void append_hold_length(GString *text, const struct facts *facts)
{
	append_lengths_from(text, facts, UINT64_MAX);
}

static bool is_deadlock(const struct facts *facts, GString *text)
{
	const struct deadlock *deadlock = facts->entry->deadlock;

	if (!deadlock)
		return false;
	if (deadlock->kind == DEADLOCK_OWNER_EXITED)
		g_string_append(text, "Deadlock: the thread that holds this lock has exited.");
	else if (deadlock->kind == DEADLOCK_HELD_AT_FORK)
		g_string_append(
			text,
			"Deadlock: another thread held this lock at the fork, and the child has no such thread.");
	else if (deadlock->threads->len == 1)
		g_string_append(text, "Deadlock: a thread waits for this lock while it holds it.");
	else
		g_string_append_printf(text, "Deadlock: %u threads wait for one another.",
				       deadlock->threads->len);
	return true;
}

static bool is_chain(const struct facts *facts, GString *text)
{
	if (facts->main_state != HOLDER_LOCK)
		return false;

	struct chain chain = chain_follow(facts->entry);

	if (chain.length < 2)
		return false;

	const struct report_lock *root = chain.locks[chain.length - 1];
	g_autofree char *next_name = name_of_lock(chain.locks[1]->lock);
	g_autofree char *root_name = name_of_lock(root->lock);
	struct facts root_facts = gather(root);

	g_string_append_printf(text,
			       "Chain: %s of the wait is for a holder that waits in turn, "
			       "mostly for %s",
			       share(facts, facts->state_ns[HOLDER_LOCK]).text, next_name);
	if (!chain.beyond && chain.length > 2)
		g_string_append_printf(text, ", and so on to %s", root_name);
	if (!chain.beyond && root_facts.main_state != HOLDER_UNKNOWN) {
		g_string_append(text, ", whose holder ");
		append_activity(text, &root_facts);
	}
	g_string_append_c(text, '.');
	return true;
}

static bool is_herd(const struct facts *facts, GString *text)
{
	const GPtrArray *rows = facts->entry->lock->waits;
	g_autoptr(GHashTable) threads = NULL;
	uint64_t retaken_ns = 0;

	FOR_EACH_POINTER (const struct wait_row, row, rows) {
		if (!row->retaken)
			continue;
		if (!threads)
			threads = g_hash_table_new(NULL, NULL);
		retaken_ns += row->stats.wait_ns;
		g_hash_table_add(threads, GUINT_TO_POINTER(row->thread->tid));
	}
	if (retaken_ns <= facts->wait_ns / 2 || g_hash_table_size(threads) < 2)
		return false;
	g_string_append_printf(text,
			       "Thundering herd: %s of the wait is by %u threads that wake from a "
			       "condition variable only to queue for its mutex.",
			       share(facts, retaken_ns).text, g_hash_table_size(threads));
	return true;
}

static bool is_writer(const struct facts *facts, GString *text)
{
	const struct lock *lock = facts->entry->lock;
	const struct hold_row *writer = NULL;
	uint64_t read_ns = 0, write_ns = 0;

	FOR_EACH_POINTER (const struct wait_row, row, lock->waits)
		read_ns += row->access == ACCESS_READ ? row->stats.wait_ns : 0;
	FOR_EACH_POINTER (const struct hold_row, row, lock->holds) {
		if (row->access == ACCESS_READ)
			continue;
		write_ns += row->blame_ns;
		if (!writer || row->blame_ns > writer->blame_ns)
			writer = row;
	}
	if (!writer || read_ns <= facts->wait_ns / 2 ||
	    write_ns <= facts->entry->booked_blame_ns / 2)
		return false;
	g_string_append_printf(text, "Writer blocks readers: %s of the wait is by readers, behind ",
			       share(facts, read_ns).text);
	append_holder(text, facts->entry, writer->stack);
	append_hold_length(text, facts);
	return true;
}

static bool is_inversion(const struct facts *facts, GString *text)
{
	const struct lock *lock = facts->entry->lock;
	const struct activity_row *holder = blame_most_preempted(lock);
	uint64_t outranking_ns = 0;

	if (facts->main_state != HOLDER_PREEMPTED)
		return false;
	for (guint i = 0; holder && i < lock->waits->len; i++) {
		const struct wait_row *row = lock->waits->pdata[i];

		if (row->thread->priority < holder->thread->priority)
			outranking_ns += row->stats.wait_ns;
	}
	if (outranking_ns <= facts->wait_ns / 2)
		return false;
	g_string_append(text, "Priority inversion: ");
	append_cause(text, facts);
	if (holder->thread->priority >= FIRST_NICE_PRIORITY)
		g_string_append_printf(text, " at nice %d",
				       holder->thread->priority - NICE_0_PRIORITY);
	g_string_append(text, ", while threads of higher priority wait.");
	return true;
}

/*
 * A holder that gave up its CPU by blocking must wait to get it back. Returns the blame for that
 * wait, or 0 unless `state` is the cause of most preemption.
 */
static uint64_t slow_resuming_ns(const struct facts *facts, enum holder_state state)
{
	uint64_t resuming_ns = blame_resuming(facts->entry, state);

	if (resuming_ns <= facts->state_ns[HOLDER_PREEMPTED] / 2 ||
	    is_nearly_all(resuming_ns, resuming_ns + facts->state_ns[state]))
		return 0;
	return resuming_ns;
}

static bool is_blocked(const struct facts *facts, GString *text)
{
	struct facts blocked = *facts;
	uint64_t resuming_ns = 0;

	if (facts->main_state == HOLDER_RUNNING || facts->main_state == HOLDER_UNKNOWN)
		return false;
	if (facts->main_state == HOLDER_PREEMPTED) {
		blocked.main_state = slow_resuming_ns(facts, HOLDER_LOCK)
					     ? HOLDER_LOCK
					     : blocked_state(facts->entry);
		resuming_ns = slow_resuming_ns(facts, blocked.main_state);
		if (!resuming_ns)
			return false;
	}
	g_string_append(text, "Blocking while holding: ");
	append_cause(text, &blocked);
	if (resuming_ns)
		g_string_append_printf(text, ", and %s more while it gets a CPU back",
				       share(facts, resuming_ns).text);
	append_hold_length(text, facts);
	return true;
}

static bool has_default_diagnosis(const struct facts *facts, GString *text)
{
	const char *diagnosis = lock_traits(&facts->entry->lock->info)->default_diagnosis;

	if (!diagnosis || facts->main_state != HOLDER_UNKNOWN)
		return false;
	g_string_append(text, diagnosis);
	return true;
}

static void append_quota(GString *text, const struct facts *facts)
{
	const struct report *report = facts->report;
	const struct activity_row *holder = blame_most_preempted(facts->entry->lock);
	const struct thread_sum *sum = holder ? thread_time_of(report, holder->thread) : NULL;
	uint32_t millicpus = sum ? sum->usage->quota_millicpus : 0;

	if (!millicpus || millicpus / 1000 >= MIN(sum->usage->cpus, report->profile->cpu_count))
		return;
	g_string_append_printf(text, " Its cgroup has a CPU quota of %g CPU%s", millicpus / 1000.0,
			       millicpus == 1000 ? "" : "s");
	if (sum->throttled_periods)
		g_string_append_printf(
			text, ", which was used up in %s of its periods: it is throttled.",
			quantity_share(MIN(sum->throttled_periods, sum->quota_periods),
				       sum->quota_periods)
				.text);
	else if (sum->quota_periods)
		g_string_append(text, ", which was not seen to be used up.");
	else
		g_string_append(text, "; whether that was used up is not known.");
}

static bool is_preempted(const struct facts *facts, GString *text)
{
	if (facts->main_state != HOLDER_PREEMPTED)
		return false;
	g_string_append(text, "Holder short of CPU: ");
	append_cause(text, facts);
	g_string_append_c(text, '.');
	append_quota(text, facts);
	return true;
}

/* Where wake-up delay is the larger part, short holds may be the better explanation. */
static bool is_mostly_preempted(const struct facts *facts, GString *text)
{
	return facts->state_ns[HOLDER_PREEMPTED] >= facts->entry->wakeup_ns &&
	       is_preempted(facts, text);
}

static bool is_spinning(const struct facts *facts, GString *text)
{
	const struct report_lock *entry = facts->entry;
	bool is_sampled = entry->stats.estimated_ns > entry->stats.wait_ns / 2;

	/*
	 * If waiters sleep, and theirs is a user lock or has an error, the budget is why it is
	 * sampled.
	 */
	if ((!is_sampled && entry->lock->info.layer != LAYER_SPINLOCK) ||
	    (entry->lock->info.layer == LAYER_USER && entry->stats.sleeps) ||
	    (entry->error_ns && entry->stats.sleeps && !entry->stats.contended))
		return false;
	g_string_append_printf(
		text, "Spinning: waiters burn %s%s of CPU time", entry->estimated ? "about " : "",
		quantity_time(entry->lock->info.layer == LAYER_SPINLOCK ? facts->wait_ns
									: entry->stats.estimated_ns)
			.text);
	append_hold_length(text, facts);
	return true;
}

static bool is_computation(const struct facts *facts, GString *text)
{
	if (facts->main_state != HOLDER_RUNNING || facts->hold_ns < COMPUTATION_NS)
		return false;
	g_string_append(text, "Long computation: ");
	append_cause(text, facts);
	append_hold_length(text, facts);
	return true;
}

static bool is_short_holds(const struct facts *facts, GString *text)
{
	const struct report_lock *entry = facts->entry;
	const struct wait_stats *stats = &entry->stats;
	bool slow_hand_over = entry->wakeup_ns > facts->wait_ns / 2;
	bool mostly_retries = stats->retries > stats->sleeps;
	bool brief = facts->hold_ns && facts->hold_ns < COMPUTATION_NS;

	if (MAX(stats->contended, stats->retries) < MANY_WAITS || entry->stuck_ns ||
	    !(brief || slow_hand_over || mostly_retries))
		return false;
	g_string_append_printf(text, "Many short holds: %s acquisitions waited",
			       quantity_count(stats->contended).text);
	if (entry->wakeup_ns > facts->wait_ns / NOTABLE_WAKEUP_PARTS)
		g_string_append_printf(text, ", and %s of the wait is wake-up delay",
				       share(facts, entry->wakeup_ns).text);
	if (mostly_retries)
		g_string_append_printf(
			text, "; %s of attempts to sleep found the lock had moved on",
			quantity_share(stats->retries, stats->retries + stats->sleeps).text);
	append_lengths_from(text, facts, brief ? COMPUTATION_NS : 0);
	return true;
}

static const struct {
	enum diagnosis_kind kind;
	bool (*applies)(const struct facts *facts, GString *text); /* writes only if it does */
} rules[] = {
	{ DIAGNOSIS_DEADLOCK, is_deadlock },
	{ DIAGNOSIS_CHAIN, is_chain },
	{ DIAGNOSIS_THUNDERING_HERD, is_herd },
	{ DIAGNOSIS_WRITER_BLOCKS_READERS, is_writer },
	{ DIAGNOSIS_PRIORITY_INVERSION, is_inversion },
	{ DIAGNOSIS_BLOCKED_HOLDER, is_blocked },
	{ DIAGNOSIS_BLOCKED_HOLDER, has_default_diagnosis },
	{ DIAGNOSIS_PREEMPTED_HOLDER, is_mostly_preempted },
	{ DIAGNOSIS_SPINNING, is_spinning },
	{ DIAGNOSIS_LONG_COMPUTATION, is_computation },
	{ DIAGNOSIS_SHORT_HOLDS, is_short_holds },
	{ DIAGNOSIS_PREEMPTED_HOLDER, is_preempted },
};

void diagnose(const struct report *report, struct report_lock *entry)
{
	struct facts facts = gather(entry);
	g_autoptr(GString) text = g_string_new(NULL);

	facts.report = report;
	entry->main_state = facts.main_state;
	if (!entry->deadlock && (entry->lock->info.idle || !entry->stats.wait_ns))
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
		if (rules[i].applies(&facts, text)) {
			entry->diagnosis = rules[i].kind;
			entry->diagnosis_text = g_strdup(text->str);
			return;
		}
	}
}
