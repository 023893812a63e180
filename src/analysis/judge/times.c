/*
 * A row whose reason is "idle" has a place of its own, whose judgement becomes its reason. A sleep
 * on a socket, a pipe or a timer keeps that reason, and is judged by the census's place with the
 * same stack. Whatever is judged to be a pool or a lock gets the reason "lock".
 */
#include "analysis/judge/times.h"

#include "base/patterns.h"

struct time_row times_judge(const struct sleeps *sleeps, const struct time_row *row)
{
	const struct sleep_place *own = g_hash_table_lookup(sleeps->by_row, row), *place = own;
	struct census_row polling = { row->thread, row->stack, .seen = SEEN_POLLING_LOCK };
	struct time_row judged = *row;

	if (!own && patterns_match("network pipe sleep other", row->reason))
		place = sleeps_find(sleeps, row->stack) ?: sleeps_find_like(sleeps, polling);
	if (!place || (!own && (place->is_slight || place->judgement.standing == STANDING_ACTIVE)))
		return judged;

	enum standing standing = place->judgement.standing;

	if (standing <= STANDING_BLOCKED)
		judged.judgement = standing_names[standing];
	if (own || standing > STANDING_BLOCKED)
		judged.reason =
			standing_names[standing == STANDING_POOL ? STANDING_LOCK : standing];
	return judged;
}
