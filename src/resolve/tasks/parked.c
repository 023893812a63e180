/*
 * Each listed task gets a lock and a stack in the catalog, as if the kernel side had announced
 * them. Its time is then added as ordinary tallies: a part at each slice's end, and the rest when
 * it ends.
 */
#include "resolve/tasks/parked.h"

#include "base/each.h"
#include "bpf/abi/bucket.h"

struct parked {
	struct resolver *resolver;
	struct catalog *catalog;
	struct tallies *tallies;
	struct long_waits *long_waits;
	uint32_t last_pid; /* to name a process takes long, and most calls are for the same one */
	uint64_t last_thread;
	uint64_t min_wait_ns;
	uint64_t start_ns;    /* 0 until the trace begins */
	GArray *waiters;      /* of struct task_waiter, for this slice's end */
	GHashTable *waits;    /* by key_of() */
	GHashTable *releases; /* by the id of each lock that those are for: see below */
};

/*
 * `releases` has the time of each lock's last release, or 0 for none. This value says that it was
 * at some unknown time in the present slice.
 */
#define IN_THIS_SLICE UINT64_MAX

struct wait {
	uint32_t pid;
	struct tally_key key;
	uint64_t begin_ns;
	uint64_t booked_ns; /* or 0 */
};

struct parked *parked_create(struct resolver *resolver, struct tallies *tallies,
			     struct long_waits *long_waits, uint64_t min_wait_ns)
{
	struct parked *parked = g_new(struct parked, 1);

	*parked = (struct parked){ .resolver = resolver,
				   .catalog = resolver->catalog,
				   .long_waits = long_waits,
				   .tallies = tallies,
				   .min_wait_ns = min_wait_ns,
				   .waiters = g_array_new(false, false, sizeof(struct task_waiter)),
				   .waits = g_hash_table_new_full(NULL, NULL, NULL, g_free),
				   .releases = g_hash_table_new(NULL, NULL) };
	return parked;
}

void parked_destroy(struct parked *parked)
{
	g_array_unref(parked->waiters);
	g_hash_table_unref(parked->waits);
	g_hash_table_unref(parked->releases);
	g_free(parked);
}

static void *key_of(uint32_t pid, uint64_t task)
{
	return GSIZE_TO_POINTER(hash_mix(hash_mix(0, pid), task));
}

static uint64_t lock_id(uint32_t pid, uint64_t address)
{
	return hash_mix(hash_mix(1, pid), address) | 1;
}

static uint64_t released_ns(const struct parked *parked, uint64_t lock)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(parked->releases, GSIZE_TO_POINTER(lock)));
}

static void set_released(struct parked *parked, uint64_t lock, uint64_t time_ns)
{
	g_hash_table_insert(parked->releases, GSIZE_TO_POINTER(lock), GSIZE_TO_POINTER(time_ns));
}

/* The thread that a task last ran in is not known, so its process stands for that. */
static uint64_t thread_of(struct parked *parked, uint32_t pid)
{
	if (parked->last_pid != pid || !catalog_thread(parked->catalog, parked->last_thread))
		parked->last_thread = catalog_add_outsider(parked->catalog, pid, true);
	parked->last_pid = pid;
	return parked->last_thread;
}

static struct tally_key announce(struct parked *parked, uint32_t pid,
				 const struct parked_task *task, uint64_t time_ns)
{
	struct catalog *catalog = parked->catalog;
	struct lock_record lock = { .header = { RECORD_LOCK, pid, lock_id(pid, task->lock),
						time_ns },
				    .address = task->lock };
	struct stack_record stack = task->stack;
	uint64_t hash = pid;

	stack.depth = MIN(stack.depth, catalog->max_frames);
	stack.whole &= stack.depth == task->stack.depth;
	for (uint32_t i = 0; i < stack.depth; i++)
		hash = hash_mix(hash, stack.frames[i]);
	stack.header = (struct record_header){ RECORD_USER_STACK, pid, hash | 1, time_ns };
	unwinding_add_record(catalog, &stack.header, sizeof(stack));
	if (!catalog_word(catalog, lock.header.id))
		catalog_add_record(catalog, &lock.header);
	return (struct tally_key){ TALLY_WAIT,
				   thread_of(parked, pid),
				   lock.header.id,
				   { .user = stack.header.id },
				   .wait.flags = task->flags };
}

static struct wait *add_wait(struct parked *parked, uint32_t pid, const struct parked_task *task,
			     uint64_t time_ns)
{
	struct wait *wait = g_new(struct wait, 1);

	*wait = (struct wait){ pid, announce(parked, pid, task, time_ns), time_ns, 0 };
	g_hash_table_insert(parked->waits, key_of(pid, task->task), wait);
	set_released(parked, wait->key.lock, released_ns(parked, wait->key.lock));
	return wait;
}

void parked_add(struct parked *parked, uint32_t pid, const struct parked_task *task,
		uint64_t time_ns)
{
	add_wait(parked, pid, task, time_ns);
}

/*
 * One stack stands for many samples, so the probes' examples are to explain them, if there are any.
 */
static void add_sample(struct parked *parked, uint32_t pid, const struct task_sighting *sighting)
{
	struct sighted_task *task = sighting->parked;
	struct tally tally = { .count = sighting->waiters, .ns = sighting->wait_ns };

	if (!parked->start_ns || sighting->time_ns < parked->start_ns)
		return;
	if (!task->key.kind || !catalog_stack(parked->catalog, task->key.stacks.user))
		task->key = announce(parked, pid, &task->parked, sighting->time_ns);
	tally.key = task->key;
	tally.key.wait.basis = BASIS_BRIEF + sighting->lane;
	tally.key.wait.site = go_site(pid, task->parked.lock, task->parked.flags);
	tally.count = MAX(tally.count, 1);
	tallies_add(parked->tallies, &tally);
}

void parked_add_sighting(struct parked *parked, uint32_t pid, struct task_sighting *sighting)
{
	if (sighting->kind == TASK_SAMPLE)
		add_sample(parked, pid, sighting);
	else if (sighting->kind == TASK_BEGIN)
		add_wait(parked, pid, &sighting->parked->parked, sighting->time_ns)
			->key.wait.basis = BASIS_TIMED;
	else
		parked_end(parked, &(struct record_header){ RECORD_GOROUTINE, pid, sighting->task,
							    sighting->time_ns });
}

void parked_start(struct parked *parked, uint64_t start_ns)
{
	parked->start_ns = start_ns;
}

static void book(struct parked *parked, struct wait *wait, uint64_t until_ns, enum outcome outcome)
{
	uint64_t begin_ns = MAX(wait->begin_ns, parked->start_ns),
		 from_ns = MAX(begin_ns, wait->booked_ns);
	struct tally tally = { .key = wait->key, .count = 1, .ns = until_ns - from_ns };

	if (!parked->start_ns || until_ns <= from_ns || until_ns - begin_ns < parked->min_wait_ns)
		return;
	tally.wait.longest_ns = until_ns - begin_ns;
	tally.key.wait.outcome = outcome;
	tally.key.wait.bucket = bucket_of(tally.wait.longest_ns);
	tally.key.wait.is_continued = from_ns > begin_ns;
	tally.key.wait.from_bucket = bucket_of(from_ns - begin_ns);
	tallies_add(parked->tallies, &tally);
	wait->booked_ns = until_ns;
	if (outcome != OUTCOME_PART)
		long_waits_add(parked->long_waits, parked->resolver,
			       &(struct long_wait_record){ { .time_ns = until_ns },
							   wait->key,
							   wait->key.lock,
							   begin_ns,
							   begin_ns });
}

void parked_end(struct parked *parked, const struct record_header *record)
{
	void *key = key_of(record->pid, record->id), *wait;
	struct wait *ended = g_hash_table_lookup(parked->waits, key);
	GHashTableIter iterator;

	/* A record from before the list was made is about an earlier wait. */
	if (ended && record->time_ns >= ended->begin_ns) {
		book(parked, ended, record->time_ns, OUTCOME_SLEPT);
		set_released(parked, ended->key.lock,
			     MAX(released_ns(parked, ended->key.lock), record->time_ns));
		g_hash_table_remove(parked->waits, key);
	}
	g_hash_table_iter_init(&iterator, parked->waits);
	while (!record->id && g_hash_table_iter_next(&iterator, NULL, &wait)) {
		if (((struct wait *)wait)->pid == record->pid) {
			book(parked, wait, record->time_ns, OUTCOME_PART);
			g_hash_table_iter_remove(&iterator);
		}
	}
}

/* A tally does not say when its waits ended, so the latest possible time is assumed. */
void parked_note_tally(struct parked *parked, const struct tally *tally)
{
	const struct tally_key *key = &tally->key;
	const struct word *word;
	uint64_t lock;

	if (!g_hash_table_size(parked->waits) || key->kind != TALLY_WAIT ||
	    wait_kind(key->wait.flags) != WAIT_KIND_GOROUTINE || key->wait.outcome != OUTCOME_SLEPT)
		return;
	word = catalog_word(parked->catalog, key->lock);
	if (!word || !word->entry.process)
		return;
	lock = lock_id(word->entry.process->pid, word->address);
	if (g_hash_table_contains(parked->releases, GSIZE_TO_POINTER(lock)))
		set_released(parked, lock, IN_THIS_SLICE);
}

void parked_note_open_wait(struct parked *parked, const struct open_go_wait_record *record)
{
	struct task_waiter waiter = { { .kind = TALLY_WAIT,
					.thread = record->thread,
					.lock = record->header.id,
					.stacks.user = record->stack,
					.wait.flags = record->flags },
				      record->unreleased_since_ns };

	g_array_append_val(parked->waiters, waiter);
}

GArray *parked_take_waiters(struct parked *parked, uint64_t end_ns)
{
	GArray *waiters = g_array_copy(parked->waiters);

	g_array_set_size(parked->waiters, 0);
	FOR_EACH_VALUE (const struct wait, wait, parked->waits) {
		struct task_waiter waiter = { wait->key, MAX(wait->begin_ns, parked->start_ns) };

		if (released_ns(parked, wait->key.lock) == IN_THIS_SLICE)
			set_released(parked, wait->key.lock, end_ns);
		waiter.unreleased_since_ns =
			MAX(waiter.unreleased_since_ns, released_ns(parked, wait->key.lock));
		g_array_append_val(waiters, waiter);
	}
	return waiters;
}

void parked_book(struct parked *parked, uint64_t end_ns, bool is_last)
{
	if (!g_hash_table_size(parked->waits))
		g_hash_table_remove_all(parked->releases);
	FOR_EACH_VALUE (struct wait, wait, parked->waits)
		book(parked, wait, end_ns, is_last ? OUTCOME_OPEN : OUTCOME_PART);
}
