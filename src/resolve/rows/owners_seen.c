/* Each lock has its latest few sightings in order. Those of one thread in a row are one hold. */
#include "resolve/rows/owners_seen.h"

#include "base/arithmetic.h"
#include "base/each.h"
#include "bpf/abi/bucket.h"

#define MOST_SIGHTINGS 32
/* Between sweeps nothing is forgotten, so a trace in one slice needs a bound. */
#define MOST_LOCKS 4096

struct sighting {
	uint64_t time_ns;
	struct holder holder;
	struct holder_activity activity;
};

struct seen_lock {
	GArray *sightings;
	bool is_fresh;
};

struct owners_seen {
	struct tallies *tallies;
	struct long_waits *long_waits;
	GHashTable *locks; /* by blame_id */
};

static void destroy_lock(void *lock)
{
	g_array_unref(((struct seen_lock *)lock)->sightings);
	g_free(lock);
}

struct owners_seen *owners_seen_create(struct tallies *tallies, struct long_waits *long_waits)
{
	struct owners_seen *seen = g_new(struct owners_seen, 1);

	*seen = (struct owners_seen){ tallies, long_waits,
				      g_hash_table_new_full(NULL, NULL, NULL, destroy_lock) };
	return seen;
}

void owners_seen_destroy(struct owners_seen *seen)
{
	g_hash_table_unref(seen->locks);
	g_free(seen);
}

static const struct sighting *sighting_at(const GArray *sightings, guint index)
{
	return &g_array_index(sightings, struct sighting, index);
}

void owners_seen_add(struct owners_seen *seen, uint64_t blame_id, uint64_t time_ns,
		     const struct holder *holder, const struct holder_activity *activity)
{
	struct seen_lock *lock = g_hash_table_lookup(seen->locks, GSIZE_TO_POINTER(blame_id));

	if (!lock) {
		if (g_hash_table_size(seen->locks) >= MOST_LOCKS)
			g_hash_table_remove_all(seen->locks);
		lock = g_new(struct seen_lock, 1);
		lock->sightings = g_array_new(false, false, sizeof(struct sighting));
		g_hash_table_insert(seen->locks, GSIZE_TO_POINTER(blame_id), lock);
	} else if (sighting_at(lock->sightings, lock->sightings->len - 1)->time_ns >= time_ns) {
		return;
	}
	if (lock->sightings->len == MOST_SIGHTINGS)
		g_array_remove_index(lock->sightings, 0);
	g_array_append_vals(lock->sightings, &(struct sighting){ time_ns, *holder, *activity }, 1);
	lock->is_fresh = true;
}

/* One thread's part of an unseen hold, as it is put together. */
struct hold {
	struct long_hold_record record;
	uint64_t longest_part_ns; /* of the sighting whose user stack it has, if any */
};

static void add_activity(struct owners_seen *seen, uint64_t blame_id,
			 const struct holder_activity *activity, uint64_t blame_ns)
{
	struct tally tally = { .key = { TALLY_HOLDER_RUNNING, activity->thread, blame_id,
					activity->stacks, .words = { 0 } },
			       .count = 1,
			       .ns = blame_ns };

	if (activity->state != TASK_IS_RUNNING) {
		tally.key.kind = TALLY_HOLDER_OFFCPU;
		tally.key.holder_offcpu.state = activity->state;
		tally.key.holder_offcpu.blocked_on = activity->blocked_on;
	}
	if (activity->thread)
		tallies_add(seen->tallies, &tally);
}

static void add_hold(struct owners_seen *seen, const struct long_hold_record *record)
{
	struct tally tally = { record->key, 1, record->blame_ns,
			       .hold.held_ns = record->header.time_ns - record->begin_ns };

	tally.key.hold.evidence = HOLD_OWNER;
	tally.key.hold.bucket = bucket_of_hold(tally.hold.held_ns);
	tallies_add(seen->tallies, &tally);
	long_waits_add_hold(seen->long_waits,
			    &(struct long_hold_record){ record->header, tally.key, record->begin_ns,
							record->blame_ns });
}

void owners_seen_charge(struct owners_seen *seen, const struct long_hold_record *record)
{
	struct seen_lock *lock =
		g_hash_table_lookup(seen->locks, GSIZE_TO_POINTER(record->key.lock));
	uint64_t from_ns = record->begin_ns, end_ns = record->header.time_ns;
	struct hold hold = { 0 };

	for (guint i = 0; lock && i < lock->sightings->len && from_ns < end_ns; i++) {
		const struct sighting *one = sighting_at(lock->sightings, i);
		bool is_last = i + 1 == lock->sightings->len || one[1].time_ns > end_ns;
		uint64_t to_ns = is_last ? end_ns : (one->time_ns + one[1].time_ns) / 2;
		uint64_t blame_ns;

		if (one->time_ns < record->begin_ns || one->time_ns > end_ns)
			continue;
		blame_ns = scale(record->blame_ns, to_ns - from_ns, end_ns - record->begin_ns);
		if (!hold.record.key.thread)
			hold.record = (struct long_hold_record){ record->header, record->key,
								 from_ns, 0 };
		if (one->holder.stacks.user ? to_ns - from_ns >= hold.longest_part_ns
					    : !hold.longest_part_ns) {
			hold.record.key.thread = one->holder.thread;
			hold.record.key.stacks = one->holder.stacks;
			hold.longest_part_ns = one->holder.stacks.user ? to_ns - from_ns : 0;
		}
		hold.record.blame_ns += blame_ns;
		hold.record.header.time_ns = from_ns = to_ns;
		add_activity(seen, record->key.lock, &one->activity, blame_ns);
		if (is_last || one[1].holder.thread != one->holder.thread) {
			add_hold(seen, &hold.record);
			hold = (struct hold){ 0 };
		}
	}
	if (from_ns == record->begin_ns)
		tallies_add(seen->tallies, &(struct tally){ record->key, 1, record->blame_ns,
							    .hold.held_ns = end_ns - from_ns });
}

static gboolean is_stale(G_GNUC_UNUSED void *blame_id, void *value, void *catalog)
{
	struct seen_lock *lock = value;
	bool was_fresh = lock->is_fresh;

	lock->is_fresh = false;
	FOR_EACH (const struct sighting, one, lock->sightings) {
		catalog_thread(catalog, one->holder.thread);
		catalog_stack(catalog, one->activity.stacks.user);
		catalog_stack(catalog, one->activity.stacks.kernel);
	}
	return !was_fresh;
}

void owners_seen_sweep(struct owners_seen *seen, struct catalog *catalog)
{
	g_hash_table_foreach_remove(seen->locks, is_stale, catalog);
}
