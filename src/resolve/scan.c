#include "resolve/scan.h"

#include "target/peek.h"

static GBytes *copy_stack(const struct thread_snapshot *snapshot)
{
	uint64_t address = snapshot->cursor.sp - ARCH_RED_ZONE_BYTES;
	size_t size_bytes = MIN(snapshot->stack_end - address, COPY_MAX_BYTES);
	void *bytes = g_malloc0(size_bytes);

	/* Without its memory, a stack still has its leaf. */
	peek_memory(snapshot->tid, address, bytes, size_bytes);
	return g_bytes_new_take(bytes, size_bytes);
}

/* A wait takes its own stack when it ends; only one that is booked before that needs this. */
static bool needs_stack(struct catalog *catalog, const struct thread_snapshot *snapshot,
			enum pass pass)
{
	return snapshot->user_stack == snapshot->sleep_id && snapshot->tid &&
	       !(pass == PASS_SEED && snapshot->lock) &&
	       !catalog_stack(catalog, snapshot->sleep_id);
}

static void drop_copy(void *copy)
{
	g_bytes_unref(copy);
}

void scan_take(struct scan *scan, struct capture *capture, struct catalog *catalog, enum pass first,
	       enum pass second)
{
	g_autoptr(GArray) before = capture_scan(capture, first);
	uint64_t time_ns = capture_now_ns();

	scan->sleep_ids = g_hash_table_new_full(NULL, NULL, NULL, drop_copy);
	for (guint i = 0; i < before->len; i++) {
		const struct thread_snapshot *snapshot = snapshot_at(before, i);

		if (snapshot->state != STRETCH_RUNNING)
			g_hash_table_insert(scan->sleep_ids, GSIZE_TO_POINTER(snapshot->sleep_id),
					    needs_stack(catalog, snapshot, first)
						    ? copy_stack(snapshot)
						    : NULL);
	}
	/* Seeding again mostly finds no one new. */
	scan->snapshots = first == PASS_SEED && !before->len ? g_array_ref(before)
							     : capture_scan(capture, second);
	for (guint i = 0; i < scan->snapshots->len; i++) {
		const struct thread_snapshot *snapshot = snapshot_at(scan->snapshots, i);
		GBytes *bytes =
			g_hash_table_lookup(scan->sleep_ids, GSIZE_TO_POINTER(snapshot->sleep_id));
		struct stack_copy copy = { .address = snapshot->cursor.sp - ARCH_RED_ZONE_BYTES };

		if (!bytes || !scan_is_still(scan, snapshot))
			continue;
		copy.bytes = g_bytes_get_data(bytes, &copy.size_bytes);
		catalog_add_peek(catalog, snapshot, time_ns, &copy);
		g_hash_table_insert(scan->sleep_ids, GSIZE_TO_POINTER(snapshot->sleep_id), NULL);
	}
}

void scan_clear(struct scan *scan)
{
	g_clear_pointer(&scan->snapshots, g_array_unref);
	g_clear_pointer(&scan->sleep_ids, g_hash_table_unref);
}

bool scan_is_still(const struct scan *scan, const struct thread_snapshot *snapshot)
{
	return snapshot->state != STRETCH_RUNNING &&
	       g_hash_table_contains(scan->sleep_ids, GSIZE_TO_POINTER(snapshot->sleep_id));
}
