/*
 * Maps the programs' arrays, and reads and writes them with no system call and no lock.
 *
 * To drain the tallies, it flips control.epoch, waits for each CPU's program that may still use the
 * old table, and then has that table to itself. An answer is stored with a tag that matches its key
 * only once both words are written.
 */
#include "capture/tables.h"

#include <sys/mman.h>

#include "base/error.h"
#include "lockprof.skel.h"

/* A program holds its work area for microseconds, unless it, or its virtual CPU, is preempted. */
#define BUSY_LIMIT_US 200000

/* The kernel takes about this long to call a hook, which the hook's own timing leaves out. */
#define CALLING_NS 30

/*
 * How many threads may be preempted inside a probe at once, beyond one on each CPU. Any thread may
 * be in a lock call, but Go runs only about as many threads as there are CPUs.
 */
#define SPARE_WORKS_FOR_LOCK_CALLS 256
#define SPARE_WORKS_FOR_GO 16

enum table {
	TABLE_WORKS,
	TABLE_TALLIES,
	TABLE_RULES,
	TABLE_SEEN,
	TABLE_RING,
	TABLE_VMS,
	TABLE_ROSTER,
	TABLE_COUNT
};

struct tables {
	int cpus;
	int works;
	struct control *control;
	struct sampler_board *board;
	void *memory[TABLE_COUNT];
	size_t size_bytes[TABLE_COUNT];
	struct ring ring;
	uint32_t next_way;
	bool has_new_places;
	bool has_new_facts;
};

void tables_size(struct lockprof_bpf *skeleton, int cpus)
{
	struct config *config = &skeleton->rodata->config;

	config->first_spare_work = cpus * WORK_LEVELS;
	if (config->follows_holds)
		config->spare_works = SPARE_WORKS_FOR_LOCK_CALLS;
	else if (bpf_program__autoload(skeleton->progs.on_go_wait))
		config->spare_works = SPARE_WORKS_FOR_GO;
	bpf_map__set_max_entries(skeleton->maps.works,
				 config->first_spare_work + config->spare_works);
	bpf_map__set_max_entries(skeleton->maps.tallies, cpus * 2 * TALLY_SETS);
	if (!bpf_program__autoload(skeleton->progs.on_go_wait))
		bpf_map__set_max_entries(skeleton->maps.task_waits, 1);
	if (!config->follows_holds)
		bpf_map__set_max_entries(skeleton->maps.hold_traces, 1);
	if (!config->orders_locks)
		bpf_map__set_max_entries(skeleton->maps.generations, 1);
	bpf_map__set_max_entries(skeleton->maps.roster, MAX(1, config->roster_entries));
	bpf_map__set_max_entries(skeleton->maps.ring,
				 MAX(1, config->ring_bytes / RING_SEGMENT_BYTES));
}

struct tables *tables_map(struct lockprof_bpf *skeleton, int cpus, GError **error)
{
	const struct bpf_map *maps[TABLE_COUNT] = {
		[TABLE_WORKS] = skeleton->maps.works,	[TABLE_TALLIES] = skeleton->maps.tallies,
		[TABLE_RULES] = skeleton->maps.rules,	[TABLE_SEEN] = skeleton->maps.seen,
		[TABLE_RING] = skeleton->maps.ring,	[TABLE_VMS] = skeleton->maps.vms,
		[TABLE_ROSTER] = skeleton->maps.roster,
	};
	struct tables *tables = g_new0(struct tables, 1);

	tables->cpus = cpus;
	tables->works = (int)bpf_map__max_entries(skeleton->maps.works);
	tables->control = &skeleton->data->control;
	tables->board = &skeleton->bss->sampler_board;
	for (int i = 0; i < TABLE_COUNT; i++) {
		size_t size_bytes =
			(size_t)bpf_map__max_entries(maps[i]) * bpf_map__value_size(maps[i]);
		void *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
				    bpf_map__fd(maps[i]), 0);

		if (memory == MAP_FAILED) {
			(void)fail(error, "cannot map the BPF tables: %s; raise the memory limit",
				   g_strerror(errno));
			tables_destroy(tables);
			return NULL;
		}
		tables->memory[i] = memory;
		tables->size_bytes[i] = size_bytes;
	}
	tables->ring = (struct ring){ tables->memory[TABLE_RING], &skeleton->bss->ring_cursors,
				      skeleton->rodata->config.ring_bytes };
	return tables;
}

const struct ring *tables_ring(const struct tables *tables)
{
	return &tables->ring;
}

void tables_destroy(struct tables *tables)
{
	for (int i = 0; tables && i < TABLE_COUNT; i++)
		if (tables->memory[i])
			munmap(tables->memory[i], tables->size_bytes[i]);
	g_free(tables);
}

static struct work_head *work_at(const struct tables *tables, int index)
{
	return (void *)((char *)tables->memory[TABLE_WORKS] + (size_t)index * WORK_BYTES);
}

/* Waits for the programs that may have read the old epoch. `work` is a CPU's first. */
static void await_work(struct work_head *work)
{
	uint64_t uses = __atomic_load_n(&work->uses, __ATOMIC_ACQUIRE);
	int64_t deadline_us = g_get_monotonic_time() + BUSY_LIMIT_US;

	while (__atomic_load_n(&work->busy, __ATOMIC_ACQUIRE) &&
	       __atomic_load_n(&work->uses, __ATOMIC_ACQUIRE) == uses &&
	       g_get_monotonic_time() < deadline_us)
		g_usleep(1);
	while (__atomic_load_n(&work->is_table_busy, __ATOMIC_ACQUIRE) &&
	       g_get_monotonic_time() < deadline_us + BUSY_LIMIT_US)
		g_usleep(1);
}

void tables_drain(struct tables *tables, tally_handler handle, void *context)
{
	uint32_t old = __atomic_fetch_add(&tables->control->epoch, 1, __ATOMIC_SEQ_CST) & 1;
	const size_t count = (size_t)TALLY_SETS * TALLY_WAYS;

	for (int cpu = 0; cpu < tables->cpus; cpu++) {
		struct tally *tally =
			(struct tally *)tables->memory[TABLE_TALLIES] + (cpu * 2 + old) * count;

		await_work(work_at(tables, cpu * WORK_LEVELS));
		for (size_t i = 0; i < count; i++, tally++) {
			if (tally->count) {
				handle(context, tally);
				*tally = (struct tally){ 0 };
			}
		}
	}
}

struct losses tables_losses(const struct tables *tables, struct losses sum)
{
	for (int i = 0; i < tables->works; i++) {
		const struct losses *lost = &work_at(tables, i)->lost;

		sum.events += lost->events;
		sum.stacks += lost->stacks;
		sum.offcpu_ns += lost->offcpu_ns;
		sum.user_ns += lost->user_ns;
		sum.sleeping_ns += lost->sleeping_ns;
		sum.spinning_ns += lost->spinning_ns;
	}
	return sum;
}

uint64_t tables_hooks_ns(const struct tables *tables)
{
	uint64_t sum_ns = 0;

	for (int cpu = 0; cpu < tables->cpus; cpu++) {
		const volatile struct work_head *work = work_at(tables, cpu * WORK_LEVELS);

		sum_ns += work->hooks_ns + work->calls * CALLING_NS;
	}
	return sum_ns;
}

uint64_t tables_count_probe_hits(const struct tables *tables)
{
	uint64_t hits = 0;

	for (int i = 0; i < tables->works; i++)
		hits += __atomic_load_n(&work_at(tables, i)->probe_hits, __ATOMIC_RELAXED);
	return hits;
}

const volatile struct sampler_board *tables_board(const struct tables *tables)
{
	return tables->board;
}

const volatile struct roster_head *tables_roster_at(const struct tables *tables, uint32_t index)
{
	return (void *)((char *)tables->memory[TABLE_ROSTER] + (size_t)index * ROSTER_ENTRY_BYTES);
}

void tables_install_verdict(struct tables *tables, uint64_t key, enum sleep_verdict verdict)
{
	__atomic_store_n(&tables->board->verdicts[verdict_slot(key)], key | verdict,
			 __ATOMIC_RELAXED);
}

bool tables_install(struct tables *tables, uint64_t key, uint64_t bits)
{
	struct rule_set *set = (struct rule_set *)tables->memory[TABLE_RULES] + key % RULE_SETS;
	uint32_t way = 0;

	while (way < RULE_WAYS && set->ways[way].rule &&
	       (set->ways[way].tag ^ set->ways[way].rule) != key)
		way++;
	if (way == RULE_WAYS)
		way = tables->next_way++ % RULE_WAYS;
	else if (set->ways[way].rule == bits)
		return false;
	__atomic_store_n(&set->ways[way].rule, bits, __ATOMIC_RELAXED);
	__atomic_store_n(&set->ways[way].tag, key ^ bits, __ATOMIC_RELAXED);
	return true;
}

void tables_note_place(struct tables *tables, struct place place)
{
	if (place.flags & PLACE_SLEEP && !tables->control->has_sleep_places)
		tables->control->has_sleep_places = true;
	if (place.flags & (PLACE_SLEEP | PLACE_OWN_WORD))
		__atomic_store_n(&tables->has_new_places, true, __ATOMIC_RELEASE);
}

void tables_install_fact(struct tables *tables, uint64_t key, uint64_t value)
{
	if (tables_install(tables, key, value) && value > FACT_NONE)
		__atomic_store_n(&tables->has_new_facts, true, __ATOMIC_RELEASE);
	__atomic_store_n(&tables->has_new_places, true, __ATOMIC_RELEASE);
}

static struct vm_set *vm_set_of(const struct tables *tables, uint64_t salted_image)
{
	return (struct vm_set *)tables->memory[TABLE_VMS] + salted_image % VM_SETS;
}

bool tables_find_vm(const struct tables *tables, uint64_t salted_image, struct vm_layout *layout)
{
	const struct vm_set *set =
		tables->control->has_vms ? vm_set_of(tables, salted_image) : NULL;

	for (uint32_t way = 0; set && way < VM_WAYS; way++) {
		if (__atomic_load_n(&set->ways[way].salted_image, __ATOMIC_ACQUIRE) ==
		    salted_image) {
			*layout = set->ways[way].layout;
			return true;
		}
	}
	return false;
}

/* It takes the place of the oldest in its set, whose process has most likely ended. */
void tables_install_vm(struct tables *tables, uint64_t salted_image, const struct vm_layout *layout)
{
	struct vm_set *set = vm_set_of(tables, salted_image);
	uint32_t way = set->installed % VM_WAYS;
	struct vm_layout known;

	if (tables_find_vm(tables, salted_image, &known))
		return;
	set->installed++;
	__atomic_store_n(&set->ways[way].salted_image, 0, __ATOMIC_SEQ_CST);
	set->ways[way].layout = *layout;
	__atomic_store_n(&set->ways[way].salted_image, salted_image, __ATOMIC_RELEASE);
	tables->control->has_vms = true;
}

bool tables_take_new_places(struct tables *tables)
{
	return __atomic_exchange_n(&tables->has_new_places, false, __ATOMIC_ACQUIRE);
}

bool tables_take_new_facts(struct tables *tables)
{
	return __atomic_exchange_n(&tables->has_new_facts, false, __ATOMIC_ACQUIRE);
}

void tables_forget_seen(struct tables *tables)
{
	memset(tables->memory[TABLE_SEEN], 0, tables->size_bytes[TABLE_SEEN]);
}
