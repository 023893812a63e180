/*
 * A layer is not covered if the kernel lacks its hooks, and only partly if some of its waiting is
 * estimated or cannot be sampled. Each missing feature adds a warning that says what it costs.
 */
#include "resolve/rows/coverage.h"

#include <errno.h>
#include <unistd.h>

#include "base/each.h"

static bool has_estimates(const struct profile *profile, enum layer layer)
{
	FOR_EACH_POINTER (const struct lock, lock, profile->locks)
		FOR_EACH_POINTER (const struct wait_row, row, lock->waits)
			if (lock->info.layer == layer && row->stats.estimated_ns)
				return true;
	return false;
}

/* Samples cannot see spinning with interrupts off, so spinlocks are never covered in full. */
static void rate_layers(struct profile *profile, const bool *has)
{
	enum coverage *coverage = profile->coverage;

	for (int layer = 0; layer < LAYER_COUNT; layer++) {
		if (!mode_shows_locks(profile->mode) ||
		    !has[layer == LAYER_USER ? FEATURE_SYSCALLS : FEATURE_CONTENTION])
			coverage[layer] = COVERAGE_NONE;
		else if (layer == LAYER_SPINLOCK || !has[FEATURE_SAMPLING] ||
			 has_estimates(profile, layer))
			coverage[layer] = COVERAGE_PARTIAL;
	}
	for (int i = 0; mode_shows_locks(profile->mode) && i < FEATURE_COUNT; i++)
		if (!has[i] && feature_infos[i].cost)
			profile_warn(profile, "%s", feature_infos[i].cost);
}

/* Whatever failed to open for this reason looks like a file or a process that is gone. */
static bool is_short_of_descriptors(void)
{
	int first[2], second[2];
	bool is_short;

	if (pipe(first))
		return errno == EMFILE;
	is_short = pipe(second);
	for (int i = 0; i < 2; i++) {
		close(first[i]);
		if (!is_short)
			close(second[i]);
	}
	return is_short;
}

void coverage_state(struct profile *profile, const struct features *features,
		    const struct kernel_symbols *kernel_symbols)
{
	rate_layers(profile, features->has);
	if (!kernel_symbols_count(kernel_symbols))
		profile_warn(profile,
			     "the kernel's addresses are hidden, so its stacks are left out: "
			     "set the sysctl kernel.kptr_restrict to 1, and have CAP_SYSLOG");
	if (is_short_of_descriptors())
		profile_warn(profile, "too many files are open, so names, stacks and owners may be "
				      "missing: raise ulimit -n");
}
