/* Replays the kernel side's records to an assembler. Their addresses are this process's own. */
#pragma once

#include <unistd.h>

#include "base/each.h"
#include "resolve/assembler.h"
#include "tests/unit/builder.h"

struct replay {
	struct trace_options options;
	struct symbols *symbols;
	struct processes *processes;
	struct kernel_symbols *kernel_symbols;
	struct cgroups *cgroups;
	struct assembler *assembler;
	GHashTable *places; /* what was taught, by key */
	GArray *snapshots;  /* of the threads at the end of the slice */
	uint64_t last_id;
	uint64_t last_verdict;
};

static inline void ignore_rule(void *context, uint64_t key, struct rule rule)
{
	(void)context, (void)key, (void)rule;
}

static inline void ignore_fact(void *context, uint64_t key, uint64_t value)
{
	(void)context, (void)key, (void)value;
}

static inline void keep_place(void *context, uint64_t key, struct place place)
{
	g_hash_table_insert(((struct replay *)context)->places, GSIZE_TO_POINTER(key),
			    g_memdup2(&place, sizeof(place)));
}

static inline GArray *list_snapshots(void *context)
{
	return g_array_ref(((struct replay *)context)->snapshots);
}

static inline void keep_verdict(void *context, uint64_t key, enum sleep_verdict verdict)
{
	((struct replay *)context)->last_verdict = key | verdict;
}

static inline struct replay *replay_create(void)
{
	struct replay *replay = g_new0(struct replay, 1);

	replay->options = (struct trace_options){ .max_stack = TRACE_DEFAULT_MAX_STACK,
						  .max_entries = TRACE_DEFAULT_MAX_ENTRIES };
	replay->symbols = symbols_create(&(struct symbols_options){ 0 });
	replay->processes = processes_create(replay->symbols, FOLLOW_NO_CHILDREN);
	replay->kernel_symbols = kernel_symbols_load("/dev/null");
	replay->cgroups = cgroups_create();
	replay->places = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	replay->snapshots = g_array_new(false, true, sizeof(struct thread_snapshot));
	replay->assembler = assembler_create(&(struct assembler_plan){
		&replay->options,
		replay->processes,
		replay->kernel_symbols,
		replay->cgroups,
		{ ignore_rule, keep_place, ignore_fact, NULL, keep_verdict, replay },
		{ list_snapshots, replay },
		.has_uprobes = true });
	return replay;
}

static inline void replay_destroy(struct replay *replay)
{
	assembler_destroy(replay->assembler);
	processes_destroy(replay->processes);
	symbols_destroy(replay->symbols);
	kernel_symbols_destroy(replay->kernel_symbols);
	cgroups_destroy(replay->cgroups);
	g_hash_table_unref(replay->places);
	g_array_unref(replay->snapshots);
	g_free(replay);
}

typedef struct replay replay_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(replay_t, replay_destroy)

/* Fills in the header, and returns the record's new id. */
static inline uint64_t announce(struct replay *replay, enum record_kind kind,
				struct record_header *header, size_t size_bytes)
{
	*header = (struct record_header){ kind, getpid(), ++replay->last_id, SECOND };
	assembler_add_record(replay->assembler, header, size_bytes);
	return header->id;
}

static inline uint64_t announce_thread(struct replay *replay, uint32_t tid)
{
	struct thread_record record = { .tid = tid, .comm = "worker", .process = "shop" };

	return announce(replay, RECORD_THREAD, &record.header, sizeof(record));
}

static inline uint64_t announce_word(struct replay *replay, const void *address)
{
	struct lock_record record = { .address = (uintptr_t)address };

	return announce(replay, RECORD_LOCK, &record.header, sizeof(record));
}

/* A whole stack of two functions. */
#define announce_stack(replay, leaf, caller)                                                       \
	announce_frames(replay, (uintptr_t)(leaf), (uintptr_t)(caller))

static inline uint64_t announce_frames(struct replay *replay, uint64_t leaf, uint64_t caller)
{
	struct stack_record record = { .depth = 2, .whole = true, .frames = { leaf, caller } };

	return announce(replay, RECORD_USER_STACK, &record.header, sizeof(record));
}

static inline void send_tally(struct replay *replay, struct tally tally)
{
	struct tally_record record = { .header.kind = RECORD_TALLY, .tally = tally };

	assembler_add_record(replay->assembler, &record.header, sizeof(record));
}

static inline struct place place_of(const struct replay *replay, uint64_t stack)
{
	const struct place *place =
		g_hash_table_lookup(replay->places, GSIZE_TO_POINTER(place_key(stack)));

	return place ? *place : (struct place){ 0 };
}

static inline struct place ask(struct replay *replay, uint64_t stack, uint32_t wait_flags)
{
	struct question_record record = { { .kind = RECORD_QUESTION, .id = stack }, wait_flags };

	assembler_add_record(replay->assembler, &record.header, sizeof(record));
	return place_of(replay, stack);
}

static inline void hand_over(struct replay *replay, uint64_t release_stack, struct place woken)
{
	struct handover_record record = { { .kind = RECORD_HANDOVER, .id = release_stack },
					  place_queue_id(woken.queue) };

	assembler_add_record(replay->assembler, &record.header, sizeof(record));
}

/* All the threads in replay->snapshots have slept through the scan. */
static inline struct profile *finish(struct replay *replay)
{
	g_autoptr(GHashTable) sleeps = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) locks = g_hash_table_new(NULL, NULL);
	struct scan scan = { .snapshots = replay->snapshots, .sleeps = sleeps, .locks = locks };

	FOR_EACH (const struct thread_snapshot, snapshot, replay->snapshots)
		g_hash_table_insert(sleeps, GSIZE_TO_POINTER(snapshot->sleep_id), NULL);
	return assembler_finish_slice(replay->assembler, &scan, SECOND, 2 * SECOND);
}
