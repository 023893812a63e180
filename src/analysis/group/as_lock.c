/*
 * Copies the profile, moving each idle wait whose stack matches into a lock that is named after the
 * matching function. One idle object's waits can go to several locks. Its blame is then shared
 * among them in proportion, and references to it lead to the one that got the most.
 */
#include "analysis/group/as_lock.h"

#include "base/each.h"
#include "profile/copy.h"
#include "profile/names.h"

struct mover {
	struct profile *into;
	struct copier *copier;
	const GPtrArray *texts;
	bool *used; /* for each text */
};

/* The part of an idle object's wait that went to one lock. */
struct portion {
	struct division of;
	struct lock *to;
	uint64_t wait_ns;
};

static char *call_site(const struct mover *mover, const struct stack *stack)
{
	return name_of_match(mover->texts, stack->frames, stack->depth, mover->used);
}

static struct lock *destination(const struct mover *mover, const struct lock *lock,
				const struct wait_row *row)
{
	g_autofree char *function = call_site(mover, row->stack);

	if (!function)
		return copier_lock(mover->copier, lock);

	uint32_t pid = lock->info.pid ? lock->info.pid : row->thread->pid;
	g_autofree char *name = g_strdup_printf("%s in %s", lock->info.type, function);
	g_autofree char *key = g_strdup_printf("as-lock:%u:%s", pid, name);
	struct lock_info info = { .key = key,
				  .name = name,
				  .type = lock->info.type,
				  .layer = lock->info.layer,
				  .pid = pid };

	return profile_lock(mover->into, &info);
}

/* Moves an idle object's waits, and appends where they went to `portions`. */
static void move_waits(const struct mover *mover, const struct lock *lock, GArray *portions)
{
	guint first = portions->len;
	struct division division = division_of(lock);
	uint64_t most_ns = 0;

	FOR_EACH_POINTER (const struct wait_row, row, lock->waits) {
		struct portion portion = { .of = division, .to = destination(mover, lock, row) };
		struct wait_row shared = division_share(&division, row);
		guint at = first;

		copier_add_wait(mover->copier, portion.to, &shared);
		while (at < portions->len &&
		       g_array_index(portions, struct portion, at).to != portion.to)
			at++;
		if (at == portions->len)
			g_array_append_val(portions, portion);
		g_array_index(portions, struct portion, at).wait_ns += row->stats.wait_ns;
	}
	for (guint i = first; i < portions->len; i++) {
		struct portion *portion = &g_array_index(portions, struct portion, i);

		if (portion->wait_ns > most_ns) {
			most_ns = portion->wait_ns;
			copier_redirect(mover->copier, lock, portion->to);
		}
	}
}

struct profile *as_lock_regroup(const struct profile *profile, const GPtrArray *texts)
{
	struct profile *into = profile_create(profile->mode);
	g_autoptr(copier_t) copier = copier_create(into);
	g_autoptr(GArray) portions = g_array_new(false, false, sizeof(struct portion));
	g_autofree bool *used = g_new0(bool, texts->len);
	struct mover mover = { into, copier, texts, used };

	/* Idle waits go first, so that all references to them can be redirected. */
	FOR_EACH_POINTER (const struct lock, lock, profile->locks)
		if (lock->info.idle)
			move_waits(&mover, lock, portions);
	FOR_EACH (const struct portion, portion, portions)
		copier_add_blame(copier, portion->to, &portion->of, portion->wait_ns);
	FOR_EACH_POINTER (const struct lock, lock, profile->locks) {
		if (lock->info.idle)
			continue;
		copier_add_lock(copier, lock);
		/* A trace that was given the option has made its locks already. */
		FOR_EACH_POINTER (const struct wait_row, row, lock->waits)
			g_free(call_site(&mover, row->stack));
	}
	copier_add_long_waits(copier, profile);
	copier_add_summary(copier, profile);
	for (guint i = 0; i < texts->len; i++)
		if (!used[i])
			profile_warn(into,
				     "--as-lock %s matched no function that a thread waited under; "
				     "--idle -v shows their stacks.",
				     (const char *)texts->pdata[i]);
	return into;
}
