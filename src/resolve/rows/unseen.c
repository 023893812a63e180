#include "resolve/rows/unseen.h"

#include "base/arithmetic.h"
#include "profile/traits.h"
#include "runtimes/go/go_sync.h"
#include "symbols/go_code.h"

struct search {
	struct profile *profile;
	GHashTable *processes; /* those that have been looked at */
	bool has_uprobes;
};

static void look_at_thread(const struct known_thread *thread, void *profile)
{
	const char *sentence = runtimes_find_hidden(thread->record.comm);

	if (sentence)
		profile_warn_of_gap(profile, GAP_UNSEEN, "%s", sentence);
}

/* Ends the sentence on a Go program without probes. To be freed. */
static char *explain_go(const struct search *search, const struct process *process)
{
	if (!search->has_uprobes)
		return g_strdup("That needs uprobes, which are not available here.");
	if (!go_sync_knows(go_code_version(process->space)))
		return g_strdup_printf("It is traced only in programs of %s.", go_sync_versions);
	switch (process->go_probes) {
	case GO_PROBES_OVER_LIMIT:
		return g_strdup_printf("Only the first %d Go programs of a trace are probed.",
				       MOST_GO_PROGRAMS);
	case GO_PROBES_TOO_LATE:
		return g_strdup("A program ended before it could be probed.");
	case GO_PROBES_REFUSED:
		return g_strdup("The kernel refused the probes.");
	default:
		return g_strdup(
			"To trace it, name the running Go program with -p, or start it as a COMMAND.");
	}
}

static void look_at_process(struct raw_stack *stack, void *context)
{
	struct search *search = context;
	struct process *process = stack->entry.process;
	g_autofree char *cause = NULL;

	if (!process || process->go_probes == GO_PROBES_PLACED ||
	    process->go_probes == GO_PROBES_NEEDLESS ||
	    !g_hash_table_add(search->processes, process) || !go_code_version(process->space))
		return;
	cause = explain_go(search, process);
	profile_warn_of_gap(search->profile, GAP_UNSEEN,
			    "Go's sync.Mutex, where a goroutine waits and no thread does. %s",
			    cause);
}

void unseen_warn(struct catalog *catalog, bool has_uprobes, struct profile *profile)
{
	g_autoptr(GHashTable) processes = g_hash_table_new(NULL, NULL);
	struct search search = { profile, processes, has_uprobes };

	if (!mode_shows_locks(profile->mode))
		return;
	catalog_visit_threads(catalog, look_at_thread, profile);
	catalog_visit_stacks(catalog, look_at_process, &search);
}

static void extend(const struct lock *lock, uint64_t unseen_ns, uint64_t seen_ns)
{
	for (guint i = 0; i < lock->waits->len; i++) {
		struct wait_stats *stats = &((struct wait_row *)lock->waits->pdata[i])->stats;
		uint64_t more_ns = scale(stats->wait_ns, unseen_ns, seen_ns);

		stats->wait_ns += more_ns;
		stats->estimated_ns += more_ns;
		stats->wakeup_ns += scale(stats->wakeup_ns, unseen_ns, seen_ns);
	}
	for (guint i = 0; i < lock->holds->len; i++) {
		struct hold_row *row = lock->holds->pdata[i];

		row->blame_ns += scale(row->blame_ns, unseen_ns, seen_ns);
	}
}

void unseen_estimate_goroutines(struct profile *profile, uint64_t unseen_ns)
{
	for (guint i = 0; unseen_ns < profile->duration_ns && i < profile->locks->len; i++) {
		const struct lock *lock = profile->locks->pdata[i];

		if (lock_traits(&lock->info)->parks_tasks)
			extend(lock, unseen_ns, profile->duration_ns - unseen_ns);
	}
}

static void multiply(uint64_t *sum, double factor)
{
	*sum = (uint64_t)(2 * factor * *sum + 1) / 2;
}

static void fit_lock(const struct lock *lock, double factor)
{
	for (guint i = 0; i < lock->waits->len; i++) {
		struct wait_stats *stats = &((struct wait_row *)lock->waits->pdata[i])->stats;
		uint64_t *sums[] = { &stats->wait_ns,	&stats->estimated_ns, &stats->wakeup_ns,
				     &stats->contended, &stats->sleeps,	      &stats->retries,
				     &stats->failed };

		for (size_t sum = 0; sum < G_N_ELEMENTS(sums); sum++)
			multiply(sums[sum], factor);
	}
	for (guint i = 0; i < lock->holds->len; i++)
		multiply(&((struct hold_row *)lock->holds->pdata[i])->blame_ns, factor);
	for (guint i = 0; i < lock->activities->len; i++)
		multiply(&((struct activity_row *)lock->activities->pdata[i])->blame_ns, factor);
}

void unseen_fit_stretches(struct profile *profile, uint64_t represented_ns)
{
	double factor = represented_ns ? (double)profile->duration_ns / represented_ns : 1;

	for (guint i = 0; i < profile->locks->len; i++)
		if (!lock_traits(&((const struct lock *)profile->locks->pdata[i])->info)
			     ->parks_tasks)
			fit_lock(profile->locks->pdata[i], factor);
	for (guint i = 0; i < profile->times->len; i++) {
		struct time_row *row = profile->times->pdata[i];

		multiply(&row->time_ns, factor);
		multiply(&row->runqueue_ns, factor);
		multiply(&row->count, factor);
	}
	for (guint i = 0; i < profile->usages->len; i++)
		for (int use = 0; use < USE_COUNT; use++)
			multiply(&((struct usage_row *)profile->usages->pdata[i])->spent_ns[use],
				 factor);
}
