/*
 * Lists the columns of each table, and makes the SQL from those lists. The columns of the rows that
 * profiles sum are in profile/row_kinds.c.
 */
#include "store/schema.h"

#define ROW stored_progress
static const struct column progress[] = {
	{ "slices", COLUMN_U32, AT(slices) },
	{ "complete", COLUMN_BOOL, AT(complete) },
	{ 0 },
};
#undef ROW

#define ROW stored_trace
static const struct column trace[] = {
	{ "mode", COLUMN_NAME, AT(mode), NAMES(mode_names) },
	{ "target", COLUMN_TEXT, AT(target), .nullable = true },
	{ "epoch_ns", COLUMN_MOMENT, AT(epoch_ns) },
	{ "host", COLUMN_TEXT, AT(host), .nullable = true },
	{ "kernel", COLUMN_TEXT, AT(kernel), .nullable = true },
	{ 0 },
};
#undef ROW

#define ROW profile
static const struct column slices[] = {
	{ "start_ns", COLUMN_MOMENT, AT(start_ns) },
	{ "duration_ns", COLUMN_AMOUNT, AT(duration_ns) },
	{ "rested_ns", COLUMN_AMOUNT, AT(rested_ns), SINCE(2, "0") },
	{ "cost_ns", COLUMN_AMOUNT, AT(cost_ns), SINCE(2, "0") },
	{ "switched_off_ns", COLUMN_AMOUNT, AT(switched_off_ns), SINCE(2, "0") },
	{ "probes_ns", COLUMN_AMOUNT, AT(probes_ns), SINCE(2, "0") },
	{ "hold_cost_ns", COLUMN_MOMENT, AT(hold_cost_ns), SINCE(2, "0") },
	{ "has_holds", COLUMN_BOOL, AT(has_holds), SINCE(2, "0") },
	{ "has_order", COLUMN_BOOL, AT(has_order), SINCE(2, "0") },
	{ "thread_count", COLUMN_U32, AT(thread_count) },
	{ "untraced_children", COLUMN_U32, AT(untraced_children), SINCE(2, "0") },
	{ "cpu_count", COLUMN_U32, AT(cpu_count), SINCE(2, "0") },
	{ "omits_waits", COLUMN_BOOL, AT(omits_waits), SINCE(2, "0") },
	{ "coverage_user", COLUMN_NAME, AT(coverage[LAYER_USER]), NAMES(coverage_names) },
	{ "coverage_kernel_mutex", COLUMN_NAME, AT(coverage[LAYER_KERNEL_MUTEX]),
	  NAMES(coverage_names) },
	{ "coverage_spinlock", COLUMN_NAME, AT(coverage[LAYER_SPINLOCK]), NAMES(coverage_names) },
	{ "lost_events", COLUMN_AMOUNT, AT(lost.events) },
	{ "lost_stacks", COLUMN_AMOUNT, AT(lost.stacks) },
	{ "lost_recursion_misses", COLUMN_AMOUNT, AT(lost.recursion_misses) },
	{ "lost_wait_ns", COLUMN_AMOUNT, AT(lost.wait_ns) },
	{ "lost_user_ns", COLUMN_AMOUNT, AT(lost.layer_ns[LAYER_USER]) },
	{ "lost_kernel_mutex_ns", COLUMN_AMOUNT, AT(lost.layer_ns[LAYER_KERNEL_MUTEX]) },
	{ "lost_spinlock_ns", COLUMN_AMOUNT, AT(lost.layer_ns[LAYER_SPINLOCK]) },
	{ 0 },
};
#undef ROW

#define ROW thread
static const struct column threads[] = {
	{ "pid", COLUMN_U32, AT(pid) },
	{ "tid", COLUMN_U32, AT(tid) },
	{ "comm", COLUMN_TEXT, AT(comm), .nullable = true },
	{ "process", COLUMN_TEXT, AT(process), .nullable = true },
	{ "cgroup", COLUMN_TEXT, AT(cgroup), .nullable = true },
	{ "uid", COLUMN_U32, AT(uid) },
	{ "priority", COLUMN_I32, AT(priority) },
	{ "pod", COLUMN_TEXT, AT(pod), .nullable = true, SINCE(3, "NULL") },
	{ 0 },
};
#undef ROW

#define ROW frame
static const struct column frames[] = {
	{ "function", COLUMN_TEXT, AT(function), .nullable = true },
	{ "module", COLUMN_TEXT, AT(module), .nullable = true },
	{ "file", COLUMN_TEXT, AT(file), .nullable = true },
	{ "line", COLUMN_U32, AT(line) },
	{ "address", COLUMN_ADDRESS, AT(offset) },
	{ "kind", COLUMN_NAME, AT(kind), NAMES(frame_kind_names),
	  SINCE(2, "CASE kernel WHEN 0 THEN 'native' WHEN 1 THEN 'kernel' END") },
	{ "inlined", COLUMN_BOOL, AT(inlined) },
	{ "plumbing", COLUMN_BOOL, AT(plumbing) },
	{ 0 },
};
#undef ROW

#define ROW stored_text
static const struct column stacks[] = {
	{ "frames", COLUMN_LIST, AT(text) },
	{ 0 },
};
#undef ROW

#define ROW stored_lock
static const struct column locks[] = {
	{ "identity", COLUMN_TEXT, AT(info.key) },
	{ "name", COLUMN_TEXT, AT(info.name) },
	{ "type", COLUMN_TEXT, AT(info.type) },
	{ "layer", COLUMN_NAME, AT(info.layer), NAMES(layer_names) },
	{ "idle", COLUMN_BOOL, AT(info.idle) },
	{ "inferred", COLUMN_BOOL, AT(info.inferred), SINCE(2, "0") },
	{ "pid", COLUMN_U32, AT(info.pid) },
	{ "address", COLUMN_ADDRESS, AT(info.address) },
	{ "file", COLUMN_TEXT, AT(info.file), .nullable = true },
	{ "line", COLUMN_U32, AT(info.line) },
	{ "mappings", COLUMN_LIST, AT(mappings), .nullable = true },
	{ 0 },
};
#undef ROW

#define ROW long_wait
static const struct column long_waits[] = {
	{ "lock", COLUMN_LOCK, AT(lock), .nullable = true },
	{ "thread", COLUMN_THREAD, AT(thread) },
	{ "stack", COLUMN_STACK, AT(stack) },
	{ "holder", COLUMN_THREAD, AT(holders[0].thread), .nullable = true },
	{ "holder_stack", COLUMN_STACK, AT(holders[0].stack), .nullable = true },
	{ "holder_ns", COLUMN_MOMENT, AT(holders[0].held_ns), SINCE(2, "0") },
	{ "holder2", COLUMN_THREAD, AT(holders[1].thread), .nullable = true, SINCE(2, "NULL") },
	{ "holder2_stack", COLUMN_STACK, AT(holders[1].stack), .nullable = true, SINCE(2, "NULL") },
	{ "holder2_ns", COLUMN_MOMENT, AT(holders[1].held_ns), SINCE(2, "0") },
	{ "holder3", COLUMN_THREAD, AT(holders[2].thread), .nullable = true, SINCE(2, "NULL") },
	{ "holder3_stack", COLUMN_STACK, AT(holders[2].stack), .nullable = true, SINCE(2, "NULL") },
	{ "holder3_ns", COLUMN_MOMENT, AT(holders[2].held_ns), SINCE(2, "0") },
	{ "begin_ns", COLUMN_MOMENT, AT(begin_ns) },
	{ "wait_ns", COLUMN_AMOUNT, AT(wait_ns) },
	{ 0 },
};
#undef ROW

#define ROW stored_stuck_thread
static const struct column stuck_threads[] = {
	{ "deadlock", COLUMN_U32, AT(deadlock) },
	{ "kind", COLUMN_NAME, AT(kind), NAMES(deadlock_kind_names) },
	{ "thread", COLUMN_THREAD, AT(row.thread) },
	{ "stack", COLUMN_STACK, AT(row.stack) },
	{ "waits_for", COLUMN_LOCK, AT(row.waits_for), .nullable = true },
	{ "held_by", COLUMN_U32, AT(row.held_by) },
	{ 0 },
};
#undef ROW

#define ROW stall
static const struct column stalls[] = {
	{ "thread", COLUMN_THREAD, AT(waiter.thread) },
	{ "stack", COLUMN_STACK, AT(waiter.stack) },
	{ "waits_for", COLUMN_LOCK, AT(waiter.waits_for) },
	{ "held_by", COLUMN_U32, AT(waiter.held_by) },
	{ "unreleased_ns", COLUMN_MOMENT, AT(unreleased_ns) },
	{ 0 },
};
#undef ROW

#define ROW stored_order_edge
static const struct column order_edges[] = {
	{ "inversion", COLUMN_U32, AT(inversion) },
	{ "thread", COLUMN_THREAD, AT(row.thread) },
	{ "held", COLUMN_LOCK, AT(row.held) },
	{ "held_stack", COLUMN_STACK, AT(row.held_stack) },
	{ "stack", COLUMN_STACK, AT(row.stack) },
	{ "holds_to_read", COLUMN_BOOL, AT(row.holds_to_read) },
	{ "takes_to_read", COLUMN_BOOL, AT(row.takes_to_read) },
	{ 0 },
};
#undef ROW

#define ROW stored_text
static const struct column warnings[] = {
	{ "text", COLUMN_TEXT, AT(text) },
	{ 0 },
};
#undef ROW

#define ROWS(kind) .columns = (kind).columns, .rows = &(kind)

const struct table schema_tables[TABLE_COUNT] = {
	[TABLE_PROGRESS] = { "progress", .columns = progress },
	[TABLE_TRACE] = { "trace", .columns = trace },
	[TABLE_SLICES] = { "slices", .columns = slices },
	[TABLE_THREADS] = { "threads", .columns = threads },
	[TABLE_FRAMES] = { "frames", .columns = frames },
	[TABLE_STACKS] = { "stacks", .columns = stacks },
	[TABLE_LOCKS] = { "locks", .columns = locks },
	[TABLE_WAITS] = { "waits", ROWS(wait_rows) },
	[TABLE_HOLDS] = { "holds", ROWS(hold_rows) },
	[TABLE_ACTIVITIES] = { "activities", ROWS(activity_rows) },
	[TABLE_TIMES] = { "times", ROWS(time_rows) },
	[TABLE_LONG_WAITS] = { "long_waits", .columns = long_waits },
	[TABLE_STUCK_THREADS] = { "stuck_threads", .columns = stuck_threads },
	[TABLE_STALLS] = { "stalls", .columns = stalls, .since_version = 2 },
	[TABLE_USAGES] = { "usages", ROWS(usage_rows), .since_version = 2 },
	[TABLE_CENSUS] = { "census", ROWS(census_rows), .since_version = 3 },
	[TABLE_STEPS] = { "steps", ROWS(step_rows), .since_version = 3 },
	[TABLE_TIMED_HOLDS] = { "timed_holds", ROWS(timed_hold_rows), .since_version = 2 },
	[TABLE_ORDER_EDGES] = { "order_edges", .columns = order_edges, .since_version = 2 },
	[TABLE_WARNINGS] = { "warnings", .columns = warnings },
};

static const char *sql_type(enum column_kind kind)
{
	switch (kind) {
	case COLUMN_TEXT:
	case COLUMN_LIST:
	case COLUMN_NAME:
	case COLUMN_LETTER:
	case COLUMN_HISTOGRAM:
		return "TEXT";
	case COLUMN_THREAD:
		return "INTEGER REFERENCES threads";
	case COLUMN_STACK:
		return "INTEGER REFERENCES stacks";
	case COLUMN_LOCK:
		return "INTEGER REFERENCES locks";
	default:
		return "INTEGER";
	}
}

char *schema_create(enum table_id table)
{
	GString *sql = g_string_new(NULL);

	g_string_printf(sql, "CREATE TABLE %s (\n id INTEGER PRIMARY KEY",
			schema_tables[table].name);
	if (schema_is_sliced(table))
		g_string_append(sql, ",\n slice INTEGER REFERENCES slices NOT NULL");
	for (const struct column *column = schema_tables[table].columns; column->name; column++)
		g_string_append_printf(sql, ",\n %s %s%s", column->name, sql_type(column->kind),
				       column->nullable ? "" : " NOT NULL");
	return g_string_free(g_string_append(sql, "\n)"), false);
}

char *schema_insert(enum table_id table)
{
	GString *sql = g_string_new(NULL);

	g_string_printf(sql, "INSERT INTO %s VALUES (NULL%s", schema_tables[table].name,
			schema_is_sliced(table) ? ", ?" : "");
	for (const struct column *column = schema_tables[table].columns; column->name; column++)
		g_string_append(sql, ", ?");
	return g_string_free(g_string_append_c(sql, ')'), false);
}

char *schema_select(enum table_id table, int version, const char *condition)
{
	if (!schema_has_table(table, version))
		return g_strdup("SELECT NULL WHERE 0");

	GString *sql = g_string_new(schema_is_sliced(table) ? "SELECT rowid, slice"
							    : "SELECT rowid, NULL");

	for (const struct column *column = schema_tables[table].columns; column->name; column++)
		g_string_append_printf(sql, ", %s",
				       version >= 1 && version < column->since_version
					       ? column->before
					       : column->name);
	g_string_append_printf(sql, " FROM %s NOT INDEXED %s", schema_tables[table].name,
			       condition);
	return g_string_free(sql, false);
}
