/*
 * Each record is handed to the room that knows it. Sums wait as tallies until there are many, or
 * the slice ends. Then they become rows, the last scan gives the owners and hangs of that moment,
 * and the profile is trimmed and handed over.
 */
#include "resolve/assembler.h"

#include "base/each.h"
#include "profile/trim.h"
#include "resolve/catalog/facts.h"
#include "resolve/follow/follower.h"
#include "resolve/rows/census_rows.h"
#include "resolve/rows/held_locks.h"
#include "resolve/rows/long_waits.h"
#include "resolve/hangs/stalls.h"
#include "resolve/rows/tallies.h"
#include "resolve/rows/unseen.h"
#include "resolve/rows/usages.h"
#include "resolve/tasks/task_census.h"

/* Tallies are turned into rows, which merge and can be trimmed, when there are this many. */
#define FLUSH_AT_TALLIES 20000
/* Once the sampler has had a turn, it also needs this to be done now and then, for its verdicts. */
#define FLUSH_NS 900000000

struct assembler {
	struct assembler_plan plan;
	struct places places;
	struct resolver resolver;
	struct tallies *tallies;
	struct parked *parked;
	struct long_waits *long_waits;
	struct usages *usages;
	struct census_memory *census;
	struct follower *follower;
	struct task_census *tasks;
	struct examples *examples;
	struct owners_seen *owners_seen;
	struct trace_clock clock;
	uint64_t flush_due_ns; /* by that clock */
	bool has_new_tallies;
	bool has_samples;
	struct order_graph *order;
	uint64_t slice_start_ns; /* 0 in the first */
};

/*
 * Starts to fill another profile. The resolver's cache points into the old one, so it is emptied.
 */
static void use_profile(struct assembler *assembler, struct profile *profile)
{
	resolver_clear(&assembler->resolver);
	assembler->resolver.profile = profile;
}

struct assembler *assembler_create(const struct assembler_plan *plan)
{
	struct assembler *assembler = g_new0(struct assembler, 1);
	struct catalog *catalog =
		catalog_create(plan->processes, plan->answers, plan->options->max_stack);

	assembler->plan = *plan;
	assembler->flush_due_ns = FLUSH_NS;
	assembler->places = (struct places){ catalog, plan->options->as_lock };
	assembler->resolver = (struct resolver){
		.catalog = catalog,
		.places = &assembler->places,
		.objects = objects_create(plan->kernel_symbols, &assembler->places),
		.kernel_symbols = plan->kernel_symbols,
		.cgroups = plan->cgroups,
		.profile = profile_create(plan->options->mode),
	};
	assembler->examples = examples_create(catalog);
	assembler->tallies =
		tallies_create(trace_blames_by_wait(plan->options), assembler->examples);
	assembler->long_waits = long_waits_create(plan->options->long_waits,
						  plan->options->min_wait_ns, assembler->tallies);
	assembler->parked = parked_create(&assembler->resolver, assembler->tallies,
					  assembler->long_waits, plan->options->min_wait_ns);
	assembler->owners_seen = owners_seen_create(assembler->tallies, assembler->long_waits);
	assembler->usages = usages_create();
	assembler->census = census_memory_create();
	assembler->follower = follower_create(plan->capture, plan->options);
	assembler->tasks = task_census_create(&assembler->resolver, plan->options);
	assembler->order = order_graph_create();
	return assembler;
}

void assembler_destroy(struct assembler *assembler)
{
	if (!assembler)
		return;
	resolver_clear(&assembler->resolver);
	profile_destroy(assembler->resolver.profile);
	parked_destroy(assembler->parked);
	tallies_destroy(assembler->tallies);
	long_waits_destroy(assembler->long_waits);
	owners_seen_destroy(assembler->owners_seen);
	examples_destroy(assembler->examples);
	usages_destroy(assembler->usages);
	census_memory_destroy(assembler->census);
	task_census_destroy(assembler->tasks);
	follower_destroy(assembler->follower);
	order_graph_destroy(assembler->order);
	catalog_destroy(assembler->resolver.catalog);
	objects_destroy(assembler->resolver.objects);
	g_free(assembler);
}

/* If no report will show this user lock, tells the kernel side not to time its holds. */
static void narrow_holds(struct assembler *assembler, const struct word *word)
{
	const struct trace_options *options = assembler->plan.options;
	struct answer_writer answers = assembler->plan.answers;
	struct variable variable = { 0 };
	struct lock_info info = { .address = word->address };

	if (!word->entry.process || word->hint != HINT_NONE)
		return;
	if (space_variable(word->entry.process->space, word->address, &variable))
		info.name = variable.name;
	if (!options->may_show_lock(options->filter, &info))
		answers.write_fact(answers.context, fact_key(word->entry.id, FACT_UNWANTED), true);
	g_free(variable.name);
}

static void add_long_wait(struct assembler *assembler, struct long_wait_record record)
{
	if (record.key.wait.basis != BASIS_HOOKS)
		resolver_raw_stack(&assembler->resolver, record.key.stacks.user);
	examples_place(assembler->examples, &record.key);
	if (examples_are_needed(assembler->resolver.catalog, &record.key))
		record.key.stacks.user = 0;
	long_waits_add(assembler->long_waits, &assembler->resolver, &record);
}

static void add_long_hold(struct assembler *assembler, const struct long_hold_record *record)
{
	if (record->key.hold.evidence == HOLD_UNSEEN)
		owners_seen_charge(assembler->owners_seen, record);
	else
		long_waits_add_hold(assembler->long_waits, record);
}

static void add_tally(struct assembler *assembler, const struct tally *tally)
{
	/* The sampler asks for bursts until it has verdicts, so its first samples do not wait. */
	if (!assembler->has_samples && tally->key.kind == TALLY_WAIT &&
	    tally->key.wait.basis >= BASIS_BRIEF) {
		assembler->has_samples = true;
		assembler->flush_due_ns = 0;
	}
	assembler->has_new_tallies = true;
	tallies_add(assembler->tallies, tally);
	parked_note_tally(assembler->parked, tally);
}

void assembler_add_record(struct assembler *assembler, const struct record_header *record,
			  size_t size_bytes)
{
	struct catalog *catalog = assembler->resolver.catalog;

	switch (record->kind) {
	case RECORD_TALLY:
		add_tally(assembler, &((const struct tally_record *)record)->tally);
		break;
	case RECORD_LONG_WAIT:
		add_long_wait(assembler, *(const struct long_wait_record *)record);
		break;
	case RECORD_LONG_HOLD:
		add_long_hold(assembler, (const void *)record);
		break;
	case RECORD_EXIT:
		usages_add(assembler->usages, &assembler->resolver,
			   &((const struct exit_record *)record)->usage);
		break;
	case RECORD_QUESTION:
		places_answer(&assembler->places, catalog_stack(catalog, record->id),
			      ((const struct question_record *)record)->wait_flags);
		break;
	case RECORD_HANDOVER:
		places_add_handover(&assembler->places, catalog_stack(catalog, record->id),
				    ((const struct handover_record *)record)->queue);
		break;
	case RECORD_PROGRAM:
		facts_answer(catalog, assembler->plan.lister, record->id, record->pid,
			     record->time_ns);
		break;
	case RECORD_GOROUTINE:
		parked_end(assembler->parked, record);
		break;
	case RECORD_OPEN_GO_WAIT:
		parked_note_open_wait(assembler->parked, (const void *)record);
		break;
	case RECORD_ORDER:
		order_graph_add(assembler->order, (const void *)record, held_locks_add_cycle,
				&assembler->resolver);
		break;
	case RECORD_RENEWAL:
		order_graph_renew(assembler->order, (const void *)record);
		break;
	case RECORD_KERNEL_STACK:
	case RECORD_USER_STACK:
	case RECORD_COPY:
		unwinding_add_record(catalog, record, size_bytes);
		break;
	default:
		catalog_add_record(catalog, record);
	}
	if (record->kind == RECORD_LOCK && assembler->plan.options->may_show_lock)
		narrow_holds(assembler, catalog_word(catalog, record->id));
}

struct parked *assembler_parked(const struct assembler *assembler)
{
	return assembler->parked;
}

/* The kernel side cannot ask about a stack that a scan copied, so those are answered unasked. */
void assembler_add_scan(struct assembler *assembler, const struct scan *scan)
{
	struct catalog *catalog = assembler->resolver.catalog;

	facts_answer_scan(catalog, assembler->plan.lister, scan);
	facts_answer_awaited(catalog, scan);
	scan_add_stacks(scan, catalog);
	FOR_EACH (const struct thread_snapshot, snapshot, scan->snapshots) {
		bool is_waiting = snapshot->lock && !wait_has(snapshot->wait_flags, TRAIT_KERNEL);

		if (snapshot->user_stack == snapshot->sleep_id && snapshot->counted &&
		    (is_waiting || snapshot->is_unclassified))
			places_answer(&assembler->places,
				      catalog_stack(catalog, snapshot->sleep_id),
				      is_waiting ? snapshot->wait_flags : WAIT_OF(WAIT_KIND_SLEEP));
	}
}

static void add_census(struct assembler *assembler, const struct scan *scan, const GArray *stuck)
{
	g_autoptr(GHashTable) at_locks = NULL;

	if (!scan->census)
		return;
	at_locks = g_hash_table_new(NULL, NULL);
	FOR_EACH (const struct stuck, one, stuck)
		if (!one->object->info.idle && !one->object->info.inferred)
			g_hash_table_add(at_locks, (void *)one->waiter);
	census_rows_add(assembler->census, &assembler->resolver, scan, at_locks);
	task_census_take(assembler->tasks, scan, at_locks);
	if (assembler->plan.capture && task_census_has_late_loop(assembler->tasks, scan))
		capture_note_late_loop(assembler->plan.capture);
	follower_walk(assembler->follower, &assembler->resolver, scan, stuck);
}

void assembler_look_at_waits(struct assembler *assembler, const struct scan *scan)
{
	struct resolver *resolver = &assembler->resolver;
	g_autoptr(GArray) stuck = NULL;

	owners_unmask(resolver, scan);
	stuck = owners_find(resolver, scan);
	owners_note_for_sampler(resolver, assembler->owners_seen, scan, stuck);
	deadlocks_find(resolver, assembler->plan.lister, scan, stuck);
	add_census(assembler, scan, stuck);
}

void assembler_set_clock(struct assembler *assembler, struct trace_clock clock)
{
	assembler->clock = clock;
	tallies_set_clock(assembler->tallies, clock);
}

static void flush(struct assembler *assembler, bool is_final)
{
	tallies_flush(assembler->tallies, &assembler->resolver, is_final);
	assembler->flush_due_ns = assembler->clock.traced_ns + FLUSH_NS;
	assembler->has_new_tallies = false;
}

void assembler_catch_up(struct assembler *assembler)
{
	const struct trace_options *options = assembler->plan.options;
	uint32_t most_rows = options->max_entries;
	/* Threads that come and go add rows without any tally. */
	bool is_full = tallies_count(assembler->tallies) >= FLUSH_AT_TALLIES ||
		       assembler->resolver.profile->usages->len > most_rows;
	bool has_frequent_edges = options->interval_ns && options->interval_ns <= 2 * FLUSH_NS;

	if (!is_full &&
	    (!assembler->clock.unhooked_ns || !assembler->has_new_tallies || has_frequent_edges ||
	     assembler->clock.traced_ns < assembler->flush_due_ns))
		return;
	flush(assembler, is_full);
	if (profile_count_rows(assembler->resolver.profile) > most_rows)
		use_profile(assembler, profile_trim(assembler->resolver.profile, most_rows));
}

uint64_t assembler_long_wait_ns(const struct assembler *assembler)
{
	return long_waits_least_ns(assembler->long_waits);
}

/*
 * A thread that only sleeps will use its ids again when it wakes. A lookup keeps them from a sweep.
 */
static void keep_ids_in_use(struct catalog *catalog, const GArray *snapshots)
{
	FOR_EACH (const struct thread_snapshot, snapshot, snapshots) {
		catalog_stack(catalog, snapshot->user_stack);
		catalog_stack(catalog, snapshot->kernel_stack);
		catalog_word(catalog, snapshot->lock);
	}
}

struct profile *assembler_finish_slice(struct assembler *assembler, const struct scan *scan,
				       uint64_t start_ns, uint64_t end_ns)
{
	struct resolver *resolver = &assembler->resolver;
	g_autoptr(GArray) stuck = NULL;
	uint64_t window_ns = stalls_window_ns(end_ns - MAX(assembler->slice_start_ns, start_ns),
					      end_ns - start_ns, scan->is_last);
	g_autoptr(GArray) tasks = NULL;
	struct profile *slice;

	parked_book(assembler->parked, end_ns, scan->is_last);
	owners_unmask(resolver, scan);
	flush(assembler, true);
	stuck = owners_find(resolver, scan);
	owners_note_for_sampler(resolver, assembler->owners_seen, scan, stuck);
	owners_blame(resolver, assembler->long_waits, stuck, end_ns);
	long_waits_flush(assembler->long_waits, resolver, assembler->examples, start_ns);
	deadlocks_find(resolver, assembler->plan.lister, scan, stuck);
	add_census(assembler, scan, stuck);
	stalls_find(resolver, stuck, window_ns, end_ns);
	tasks = parked_take_waiters(assembler->parked, end_ns);
	task_stalls_find(resolver, tasks, window_ns, end_ns);
	task_census_finish_slice(assembler->tasks, window_ns, end_ns);
	assembler->slice_start_ns = end_ns;
	usages_add_scan(assembler->usages, resolver, scan);
	unseen_warn(resolver->catalog, assembler->plan.has_uprobes, resolver->profile);
	if (order_graph_is_cut(assembler->order))
		profile_warn_of_gap(
			resolver->profile, GAP_UNPROBED,
			"some orders of taking, as there are too many to search. Trace for less long.");
	keep_ids_in_use(resolver->catalog, scan->snapshots);
	slice = profile_trim(resolver->profile, assembler->plan.options->max_entries);
	use_profile(assembler, profile_create(slice->mode));
	return slice;
}

void assembler_forget_unused(struct assembler *assembler)
{
	order_graph_visit(assembler->order, held_locks_keep_ids, assembler->resolver.catalog);
	examples_keep_ids(assembler->examples);
	owners_seen_sweep(assembler->owners_seen, assembler->resolver.catalog);
	catalog_sweep(assembler->resolver.catalog, objects_keep);
	objects_sweep(assembler->resolver.objects);
}
