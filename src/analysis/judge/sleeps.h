/*
 * A profile's sleeps, gathered by *place*: one stack of one program, at which threads sleep in one
 * way. Futex waits come from the locks' rows, which are exact, and all else from the census.
 */
#pragma once

#include "analysis/judge/clues.h"
#include "analysis/results.h"

/* The processes that have one name, as a server and its workers do. */
struct program {
	const char *name;
	uint64_t seen_ns[SEEN_COUNT];
	/* Averages over the trace. */
	double unanswered; /* requests, with those in a backlog */
	double in_backlog;
	/*
	 * The connections on which a task waits for more, and which so have no request. Where tasks
	 * may run requests it is 0, as their servers go on reading meanwhile.
	 */
	double being_read;
	uint64_t oldest_request_ns;
	bool has_pending_requests; /* some wait for longer than a healthy service takes to see them
				    */
	bool has_queued_requests;  /* some of those have not even been read */
	bool has_tasks;		   /* its runtime's tasks are in the census */
	bool is_calm;		   /* it is a server, and is known to have none pending */
};

struct judgement {
	enum standing standing;
	const char *reason; /* a literal */
	const char *kind;   /* with STANDING_BLOCKED or STANDING_POOL: its type in the report */
	bool takes_work;    /* with STANDING_IDLE: it waits for its next job, and not for a timer */
	bool follows;	    /* likewise: it waits for other threads, which are judged themselves */
};

struct sleep_place {
	const struct program *program;
	const struct stack *stack;
	enum seen seen;
	const char *address; /* of its largest sighting that has one */
	uint64_t address_ns;
	enum task_wait task;
	const char *task_noun; /* NULL for threads and sockets */
	uint32_t capacity;
	const struct lock *lock; /* its most waited for, a ranked one if any; or NULL */
	bool is_slight;		 /* it has too little time to be worth judging */
	struct clues clues;

	GPtrArray *waits;     /* of const struct wait_row */
	GPtrArray *sightings; /* of const struct census_row */
	GHashTable *tids;     /* a set of its threads' */
	bool has_only_main_threads;
	uint64_t wait_ns;    /* of `waits` */
	uint64_t timeout_ns; /* the part of that which nobody ended */
	uint64_t timeouts;
	uint64_t seen_ns;  /* of `sightings` */
	uint64_t still_ns; /* the part of that by threads that were in one sleep throughout */
	uint64_t longest_ns;
	uint64_t wakes;	   /* of its locks; or how many of its tasks have been seen to leave */
	uint64_t finished; /* how many of those had ended by then */

	struct judgement judgement;
	const struct sleep_place *pool; /* with STANDING_POOL: the largest place of the same pool */
	bool is_hung;
};

struct sleeps {
	const struct profile *profile;
	GPtrArray *places;    /* the most time first */
	GHashTable *programs; /* by name */
	GHashTable *by_row;   /* the place of each row of waits, of the census and of idle time */
	struct clue_reader *reader;

	/* Private. */
	GHashTable *by_key;
	GHashTable *stack_keys;
	GHashTable *by_stack_key;
};

struct sleeps sleeps_gather(const struct profile *profile);
void sleeps_clear(struct sleeps *sleeps);

/* Returns the largest place, not a lock's, at which a thread with this stack may sleep; or NULL. */
const struct sleep_place *sleeps_find(const struct sleeps *sleeps, const struct stack *stack);
/* Returns the place that such a sighting would be of, or NULL. */
const struct sleep_place *sleeps_find_like(const struct sleeps *sleeps, struct census_row like);
bool places_share_threads(const struct sleep_place *a, const struct sleep_place *b);

static inline uint64_t place_time_ns(const struct sleep_place *place)
{
	return place->wait_ns ? place->wait_ns : place->seen_ns;
}

static inline double place_threads(const struct sleeps *sleeps, const struct sleep_place *place)
{
	return profile_count(sleeps->profile, place_time_ns(place));
}

/* Returns whether so long a wait fills the trace. As for a lock, a slice counts as a second. */
static inline bool sleeps_is_throughout(const struct sleeps *sleeps, uint64_t age_ns)
{
	return stall_fills(age_ns, MAX(sleeps->profile->duration_ns, NS_PER_S));
}
