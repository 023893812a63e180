/*
 * Some locks make a task wait and no thread. The runtimes know them by the names of their threads,
 * or by a program whose tasks have no probes, so every thread and process in the catalog is shown
 * to them.
 */
#include "resolve/rows/unseen.h"

#include "base/each.h"
#include "base/patterns.h"

static void warn_of_thread(struct profile *profile, const char *thread_name)
{
	FOR_EACH_RUNTIME (runtime)
		if (runtime->hidden.threads && patterns_match(runtime->hidden.threads, thread_name))
			profile_warn_of_gap(profile, GAP_UNSEEN, "%s", runtime->hidden.sentence);
}

static void warn_of_tasks(struct profile *profile, const struct process *process,
			  enum task_probes probes)
{
	FOR_EACH_RUNTIME (runtime) {
		g_autofree char *sentence =
			runtime->explain_unprobed_tasks
				? runtime->explain_unprobed_tasks(process->space, probes)
				: NULL;

		if (sentence && process->has_listed_tasks)
			profile_warn_of_gap(profile, GAP_UNPROBED, "%s Its waits are only sampled.",
					    sentence);
		else if (sentence)
			profile_warn_of_gap(profile, GAP_UNSEEN, "%s", sentence);
	}
}

void unseen_warn(struct catalog *catalog, bool has_uprobes, struct profile *profile)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	if (!mode_shows_locks(profile->mode))
		return;
	FOR_EACH_VALUE (const struct known_thread, thread, catalog->entries[ENTRY_THREAD]) {
		const struct process *process =
			processes_peek(catalog->processes, thread->record.header.pid);

		if (!process || !process->is_outside)
			warn_of_thread(profile, thread->record.comm);
	}
	FOR_EACH_VALUE (const struct raw_stack, stack, catalog->entries[ENTRY_STACK]) {
		struct process *process = stack->entry.process;

		if (process && !process->is_outside && process->task_probes != TASK_PROBES_PLACED &&
		    process->task_probes != TASK_PROBES_NEEDLESS && g_hash_table_add(seen, process))
			warn_of_tasks(profile, process,
				      has_uprobes ? process->task_probes : TASK_PROBES_UNAVAILABLE);
	}
}
