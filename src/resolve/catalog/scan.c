/*
 * The task iterator passes over the threads twice, and the stacks of sleepers are copied in
 * between. A thread that has the same sleep_id in both passes did not run meanwhile, so its copy is
 * sound. A nap, which is a sleep on a timer, may be too short for that, and only its stack tells a
 * thread that polls for a lock from an idle one. So the census also takes the copy of a thread that
 * naps at the same depth in both passes, if it unwinds to the root, as a torn one would not.
 */
#include "resolve/catalog/scan.h"

#include "base/each.h"
#include "resolve/catalog/worth_copying.h"
#include "runtimes/vm.h"
#include "target/peek.h"

struct scanner {
	struct capture *capture;
	GHashTable *copied; /* a set of sleep_ids */
	GHashTable *looks;  /* by stall_id: how many looks in a row have seen that wait */
};

struct scanner *scanner_create(struct capture *capture)
{
	struct scanner *scanner = g_new(struct scanner, 1);

	*scanner = (struct scanner){ capture, g_hash_table_new(NULL, NULL),
				     g_hash_table_new(NULL, NULL) };
	return scanner;
}

void scanner_destroy(struct scanner *scanner)
{
	g_hash_table_unref(scanner->copied);
	g_hash_table_unref(scanner->looks);
	g_free(scanner);
}

bool scanner_sees_new_stall(struct scanner *scanner)
{
	g_autoptr(GArray) snapshots = capture_scan(scanner->capture, PASS_LIST);
	g_autoptr(GHashTable) before = scanner->looks;
	bool is_new = false;

	scanner->looks = g_hash_table_new(NULL, NULL);
	FOR_EACH (const struct thread_snapshot, snapshot, snapshots) {
		void *id = GSIZE_TO_POINTER(snapshot->stall_id);
		size_t looks = GPOINTER_TO_SIZE(g_hash_table_lookup(before, id)) + 1;

		if (!snapshot_waits_without_end(snapshot))
			continue;
		g_hash_table_insert(scanner->looks, id, GSIZE_TO_POINTER(looks));
		is_new |= looks == LOOKS_BEFORE_SCAN;
	}
	return is_new;
}

static void *key_of_sleep(const struct thread_snapshot *snapshot)
{
	return GSIZE_TO_POINTER(snapshot->sleep_id);
}

static GBytes *copy_stack(const struct thread_snapshot *snapshot)
{
	uint64_t address = snapshot->cursor.sp - ARCH_RED_ZONE_BYTES;
	size_t size_bytes = MIN(snapshot->stack_end - address, COPY_MAX_BYTES);
	void *bytes = g_malloc0(size_bytes);

	/* Without its memory, a stack still has its leaf. */
	peek_memory(snapshot->tid, address, bytes, size_bytes);
	return g_bytes_new_take(bytes, size_bytes);
}

/* `memories` has a struct remote for each process, whose threads mostly run the same code. */
static void copy_script(const struct scanner *scanner, struct scan *scan, GHashTable *memories,
			const struct thread_snapshot *snapshot)
{
	void *pid = GUINT_TO_POINTER(snapshot->pid);
	struct vm_layout layout;
	struct script script;

	if (!tables_find_vm(capture_tables(scanner->capture), snapshot->salted_image, &layout))
		return;
	if (!g_hash_table_contains(memories, pid))
		g_hash_table_insert(memories, pid, remote_create(snapshot->tid));
	if (vm_read_script(&layout, g_hash_table_lookup(memories, pid), snapshot->thread_pointer,
			   &script))
		g_hash_table_insert(scan->scripts, key_of_sleep(snapshot),
				    g_memdup2(&script, sizeof(script)));
}

/*
 * Whether to copy this sleeper's stack. A wait on a lock takes its own stack when it ends. So it
 * needs a copy only if it is booked before that, or if its place may put it in another queue.
 */
static bool needs_stack(const struct scanner *scanner, const struct thread_snapshot *snapshot,
			enum pass pass)
{
	return snapshot->user_stack == snapshot->sleep_id && snapshot->tid &&
	       !(pass == PASS_SEED && !wait_has(snapshot->wait_flags, TRAIT_SLEEP) &&
		 (wait_has(snapshot->wait_flags, TRAIT_KERNEL) ||
		  wait_is_like_mutex(snapshot->wait_flags))) &&
	       !g_hash_table_contains(scanner->copied, key_of_sleep(snapshot));
}

/* A copy is good only if the thread has not run since before it was made. */
static GBytes *stack_of(const struct scan *scan, const struct thread_snapshot *snapshot)
{
	return scan_is_still(scan, snapshot)
		       ? g_hash_table_lookup(scan->sleeps, key_of_sleep(snapshot))
		       : NULL;
}

static void note_nap(struct scan *scan, const struct thread_snapshot *snapshot)
{
	if (census_includes(scan->census, snapshot) && census_is_nap(scan->census, snapshot))
		g_hash_table_insert(scan->naps, GUINT_TO_POINTER(snapshot->tid),
				    g_memdup2(snapshot, sizeof(*snapshot)));
}

/* Returns the thread's first snapshot, if that was of an earlier nap like this one. Else NULL. */
static const struct thread_snapshot *earlier_nap(const struct scan *scan,
						 const struct thread_snapshot *snapshot)
{
	const struct thread_snapshot *nap =
		g_hash_table_lookup(scan->naps, GUINT_TO_POINTER(snapshot->tid));

	return nap && nap->sleep_id != snapshot->sleep_id &&
			       nap->cursor.frame == snapshot->cursor.frame &&
			       nap->cursor.sp == snapshot->cursor.sp
		       ? nap
		       : NULL;
}

/* Keeps the sleeps that have been copied and still go on. The second pass lists all that do. */
static void remember_copies(struct scanner *scanner, const struct scan *scan)
{
	GHashTable *copied = g_hash_table_new(NULL, NULL);

	FOR_EACH (const struct thread_snapshot, snapshot, scan->snapshots)
		if (stack_of(scan, snapshot) ||
		    g_hash_table_contains(scanner->copied, key_of_sleep(snapshot)))
			g_hash_table_add(copied, key_of_sleep(snapshot));
	g_hash_table_unref(scanner->copied);
	scanner->copied = copied;
}

/*
 * Copies each lock that has blame to give, now or at an unseen release. By the time that the scan
 * is read, it may have another owner.
 */
static void copy_locks(struct scan *scan)
{
	g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);

	FOR_EACH (struct thread_snapshot, waiter, scan->snapshots) {
		char bytes[2 * LOCK_REACH_BYTES];

		/* One waiter is enough to see each lock's owner by. */
		if (!waiter->accrued_ns && snapshot_is_sampled_waiter(waiter) &&
		    !g_hash_table_add(met, GSIZE_TO_POINTER(waiter->blame_id)))
			continue;
		if ((waiter->accrued_ns || snapshot_is_sampled_waiter(waiter)) && waiter->tid &&
		    !wait_has(waiter->wait_flags, TRAIT_KERNEL) &&
		    peek_memory(waiter->tid, waiter->address - LOCK_REACH_BYTES, bytes,
				sizeof(bytes)))
			g_hash_table_insert(scan->locks, waiter, g_memdup2(bytes, sizeof(bytes)));
	}
}

static struct scan *scan_create(void)
{
	struct scan *scan = g_new(struct scan, 1);

	*scan = (struct scan){ .time_ns = capture_now_ns(),
			       .sleeps = g_hash_table_new_full(NULL, NULL, NULL,
							       (GDestroyNotify)g_bytes_unref),
			       .scripts = g_hash_table_new_full(NULL, NULL, NULL, g_free),
			       .naps = g_hash_table_new_full(NULL, NULL, NULL, g_free),
			       .locks = g_hash_table_new_full(NULL, NULL, NULL, g_free) };
	return scan;
}

struct scan *scan_take(struct scanner *scanner, enum pass first, enum pass second,
		       uint64_t census_ns)
{
	struct scan *scan;
	g_autoptr(GHashTable) memories =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)remote_destroy);
	g_autoptr(GArray) before = NULL;
	struct copy_choice choice;

	capture_mark_listing(scanner->capture);
	before = capture_scan(scanner->capture, first);
	scan = scan_create();
	scan->is_last = second == PASS_CLOSE;
	/* Seeding again mostly finds no one new. */
	if (first == PASS_SEED && !before->len) {
		scan->snapshots = g_steal_pointer(&before);
		return scan;
	}
	scan->census =
		census_ns ? census_take(scanner->capture, before, census_ns, G_MAXUINT) : NULL;
	choice = worth_copying_begin(before, scanner->copied, scan->is_last);
	FOR_EACH (const struct thread_snapshot, snapshot, before) {
		bool is_copied = needs_stack(scanner, snapshot, first) &&
				 (census_includes(scan->census, snapshot) ||
				  worth_copying(&choice, snapshot));

		if (snapshot->state == TASK_IS_RUNNING)
			continue;
		g_hash_table_insert(scan->sleeps, key_of_sleep(snapshot),
				    is_copied ? copy_stack(snapshot) : NULL);
		scan->copy_count += is_copied;
		if (is_copied) {
			copy_script(scanner, scan, memories, snapshot);
			note_nap(scan, snapshot);
		}
	}
	worth_copying_end(&choice);
	scan->snapshots = capture_scan(scanner->capture, second);
	remember_copies(scanner, scan);
	copy_locks(scan);
	return scan;
}

static GArray *glance(struct capture *capture, uint32_t pid)
{
	GArray *snapshots = g_array_new(false, false, sizeof(struct thread_snapshot));

	capture_glance(capture, pid, snapshots, WALK_MOST_THREADS);
	FOR_EACH (struct thread_snapshot, snapshot, snapshots)
		snapshot->counted = true;
	return snapshots;
}

struct scan *scan_glance(struct capture *capture, struct catalog *catalog, uint32_t pid)
{
	g_autoptr(GArray) before = glance(capture, pid);
	struct scan *scan = scan_create();
	struct process *process = processes_find(catalog->processes, pid, scan->time_ns);
	struct vm *vm = vm_of(process->space, scan->time_ns);
	const struct vm_layout *layout = vm_layout(vm);

	process->is_outside = true;
	scan->census = census_take(capture, before, 0, WALK_MOST_CHANNELS);
	FOR_EACH (const struct thread_snapshot, snapshot, before) {
		bool is_copied = snapshot->user_stack && census_includes(scan->census, snapshot) &&
				 !catalog_stack(catalog, snapshot->sleep_id);
		struct script script;

		if (snapshot->state == TASK_IS_RUNNING)
			continue;
		g_hash_table_insert(scan->sleeps, key_of_sleep(snapshot),
				    is_copied ? copy_stack(snapshot) : NULL);
		scan->copy_count += is_copied;
		if (is_copied && layout &&
		    vm_read_script(layout, vm->memory, snapshot->thread_pointer, &script))
			g_hash_table_insert(scan->scripts, key_of_sleep(snapshot),
					    g_memdup2(&script, sizeof(script)));
	}
	scan->snapshots = glance(capture, pid);
	return scan;
}

void scan_destroy(struct scan *scan)
{
	g_array_unref(scan->snapshots);
	g_hash_table_unref(scan->sleeps);
	g_hash_table_unref(scan->scripts);
	g_hash_table_unref(scan->naps);
	g_hash_table_unref(scan->locks);
	g_clear_pointer(&scan->census, census_destroy);
	g_free(scan);
}

static void add_stack(const struct scan *scan, struct catalog *catalog,
		      const struct thread_snapshot *snapshot)
{
	struct stack_copy copy = { .address = snapshot->cursor.sp - ARCH_RED_ZONE_BYTES };
	GBytes *bytes = stack_of(scan, snapshot);

	if (!bytes || catalog_stack(catalog, snapshot->sleep_id))
		return;
	copy.bytes = g_bytes_get_data(bytes, &copy.size_bytes);
	unwinding_add_peek(catalog, snapshot, scan->time_ns, &copy,
			   g_hash_table_lookup(scan->scripts, key_of_sleep(snapshot)));
}

void scan_add_stacks(const struct scan *scan, struct catalog *catalog)
{
	FOR_EACH (const struct thread_snapshot, snapshot, scan->snapshots)
		add_stack(scan, catalog, earlier_nap(scan, snapshot) ?: snapshot);
}

uint64_t scan_census_stack(const struct scan *scan, struct catalog *catalog,
			   const struct thread_snapshot *snapshot)
{
	const struct thread_snapshot *nap = earlier_nap(scan, snapshot);
	const struct raw_stack *stack = nap ? catalog_stack(catalog, nap->sleep_id) : NULL;

	return stack && stack->is_whole ? nap->sleep_id : snapshot->user_stack;
}

bool scan_is_still(const struct scan *scan, const struct thread_snapshot *snapshot)
{
	return snapshot->state != TASK_IS_RUNNING &&
	       g_hash_table_contains(scan->sleeps, key_of_sleep(snapshot));
}

bool scan_read_lock(const struct scan *scan, const struct thread_snapshot *waiter, uint64_t address,
		    void *buffer, size_t size_bytes)
{
	const char *copy = g_hash_table_lookup(scan->locks, waiter);
	uint64_t offset = address - (waiter->address - LOCK_REACH_BYTES);

	if (!copy || offset > 2 * LOCK_REACH_BYTES || size_bytes > 2 * LOCK_REACH_BYTES - offset)
		return peek_memory(waiter->tid, address, buffer, size_bytes);
	memcpy(buffer, copy + offset, size_bytes);
	return true;
}
