#include "store/schema.h"

#define AT(member) offsetof(struct ROW, member)
#define NAMES(array) .names = (array), .name_count = G_N_ELEMENTS(array)
#define REQUIRED .nullable = false
#define OPTIONAL .nullable = true

static const char *const access_words[ACCESS_COUNT] = { "exclusive", "read", "write" };

#define ROW stored_progress
static const struct column progress[] = {
	{ "slices", COLUMN_U32, AT(slices), REQUIRED },
	{ "complete", COLUMN_BOOL, AT(complete), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stored_trace
static const struct column trace[] = {
	{ "mode", COLUMN_NAME, AT(mode), NAMES(mode_names) },
	{ "target", COLUMN_TEXT, AT(target), OPTIONAL },
	{ "epoch_ns", COLUMN_MOMENT, AT(epoch_ns), REQUIRED },
	{ "host", COLUMN_TEXT, AT(host), OPTIONAL },
	{ "kernel", COLUMN_TEXT, AT(kernel), OPTIONAL },
	{ 0 },
};
#undef ROW

#define ROW profile
static const struct column slices[] = {
	{ "start_ns", COLUMN_MOMENT, AT(start_ns), REQUIRED },
	{ "duration_ns", COLUMN_AMOUNT, AT(duration_ns), REQUIRED },
	{ "rested_ns", COLUMN_AMOUNT, AT(rested_ns), .in_version_1 = "0" },
	{ "cost_ns", COLUMN_AMOUNT, AT(cost_ns), .in_version_1 = "0" },
	{ "switched_off_ns", COLUMN_AMOUNT, AT(switched_off_ns), .in_version_1 = "0" },
	{ "probes_ns", COLUMN_AMOUNT, AT(probes_ns), .in_version_1 = "0" },
	{ "hold_cost_ns", COLUMN_MOMENT, AT(hold_cost_ns), .in_version_1 = "0" },
	{ "has_holds", COLUMN_BOOL, AT(has_holds), .in_version_1 = "0" },
	{ "has_order", COLUMN_BOOL, AT(has_order), .in_version_1 = "0" },
	{ "thread_count", COLUMN_U32, AT(thread_count), REQUIRED },
	{ "untraced_children", COLUMN_U32, AT(untraced_children), .in_version_1 = "0" },
	{ "cpu_count", COLUMN_U32, AT(cpu_count), .in_version_1 = "0" },
	{ "omits_waits", COLUMN_BOOL, AT(omits_waits), .in_version_1 = "0" },
	{ "coverage_user", COLUMN_NAME, AT(coverage[LAYER_USER]), NAMES(coverage_names) },
	{ "coverage_kernel_mutex", COLUMN_NAME, AT(coverage[LAYER_KERNEL_MUTEX]),
	  NAMES(coverage_names) },
	{ "coverage_spinlock", COLUMN_NAME, AT(coverage[LAYER_SPINLOCK]), NAMES(coverage_names) },
	{ "lost_events", COLUMN_AMOUNT, AT(lost.events), REQUIRED },
	{ "lost_stacks", COLUMN_AMOUNT, AT(lost.stacks), REQUIRED },
	{ "lost_recursion_misses", COLUMN_AMOUNT, AT(lost.recursion_misses), REQUIRED },
	{ "lost_wait_ns", COLUMN_AMOUNT, AT(lost.wait_ns), REQUIRED },
	{ "lost_user_ns", COLUMN_AMOUNT, AT(lost.layer_ns[LAYER_USER]), REQUIRED },
	{ "lost_kernel_mutex_ns", COLUMN_AMOUNT, AT(lost.layer_ns[LAYER_KERNEL_MUTEX]), REQUIRED },
	{ "lost_spinlock_ns", COLUMN_AMOUNT, AT(lost.layer_ns[LAYER_SPINLOCK]), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW thread
static const struct column threads[] = {
	{ "pid", COLUMN_U32, AT(pid), REQUIRED },
	{ "tid", COLUMN_U32, AT(tid), REQUIRED },
	{ "comm", COLUMN_TEXT, AT(comm), OPTIONAL },
	{ "process", COLUMN_TEXT, AT(process), OPTIONAL },
	{ "cgroup", COLUMN_TEXT, AT(cgroup), OPTIONAL },
	{ "uid", COLUMN_U32, AT(uid), REQUIRED },
	{ "priority", COLUMN_I32, AT(priority), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW frame
static const struct column frames[] = {
	{ "function", COLUMN_TEXT, AT(function), OPTIONAL },
	{ "module", COLUMN_TEXT, AT(module), OPTIONAL },
	{ "file", COLUMN_TEXT, AT(file), OPTIONAL },
	{ "line", COLUMN_U32, AT(line), REQUIRED },
	{ "address", COLUMN_ADDRESS, AT(offset), REQUIRED },
	{ "kind", COLUMN_NAME, AT(kind), NAMES(frame_kind_names),
	  .in_version_1 = "CASE kernel WHEN 0 THEN 'native' WHEN 1 THEN 'kernel' END" },
	{ "inlined", COLUMN_BOOL, AT(inlined), REQUIRED },
	{ "plumbing", COLUMN_BOOL, AT(plumbing), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stored_text
static const struct column stacks[] = {
	{ "frames", COLUMN_LIST, AT(text), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stored_lock
static const struct column locks[] = {
	{ "identity", COLUMN_TEXT, AT(info.key), REQUIRED },
	{ "name", COLUMN_TEXT, AT(info.name), REQUIRED },
	{ "type", COLUMN_TEXT, AT(info.type), REQUIRED },
	{ "layer", COLUMN_NAME, AT(info.layer), NAMES(layer_names) },
	{ "idle", COLUMN_BOOL, AT(info.idle), REQUIRED },
	{ "inferred", COLUMN_BOOL, AT(info.inferred), .in_version_1 = "0" },
	{ "pid", COLUMN_U32, AT(info.pid), REQUIRED },
	{ "address", COLUMN_ADDRESS, AT(info.address), REQUIRED },
	{ "file", COLUMN_TEXT, AT(info.file), OPTIONAL },
	{ "line", COLUMN_U32, AT(info.line), REQUIRED },
	{ "mappings", COLUMN_LIST, AT(mappings), OPTIONAL },
	{ 0 },
};
#undef ROW

#define ROW stored_wait
static const struct column waits[] = {
	{ "lock", COLUMN_LOCK, AT(lock), REQUIRED },
	{ "thread", COLUMN_THREAD, AT(row.thread), REQUIRED },
	{ "stack", COLUMN_STACK, AT(row.stack), REQUIRED },
	{ "access", COLUMN_NAME, AT(row.access), NAMES(access_words) },
	{ "retaken", COLUMN_BOOL, AT(row.retaken), REQUIRED },
	{ "gave_up", COLUMN_BOOL, AT(row.failed), REQUIRED },
	{ "wait_ns", COLUMN_AMOUNT, AT(row.stats.wait_ns), REQUIRED },
	{ "max_ns", COLUMN_MOMENT, AT(row.stats.max_ns), REQUIRED },
	{ "contended", COLUMN_AMOUNT, AT(row.stats.contended), REQUIRED },
	{ "sleeps", COLUMN_AMOUNT, AT(row.stats.sleeps), REQUIRED },
	{ "retries", COLUMN_AMOUNT, AT(row.stats.retries), REQUIRED },
	{ "failed", COLUMN_AMOUNT, AT(row.stats.failed), REQUIRED },
	{ "in_progress", COLUMN_AMOUNT, AT(row.stats.in_progress), REQUIRED },
	{ "estimated_ns", COLUMN_AMOUNT, AT(row.stats.estimated_ns), REQUIRED },
	{ "wakeup_ns", COLUMN_AMOUNT, AT(row.stats.wakeup_ns), REQUIRED },
	{ "histogram", COLUMN_HISTOGRAM, AT(row.stats.histogram), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stored_hold
static const struct column holds[] = {
	{ "lock", COLUMN_LOCK, AT(lock), REQUIRED },
	{ "thread", COLUMN_THREAD, AT(row.thread), REQUIRED },
	{ "stack", COLUMN_STACK, AT(row.stack), REQUIRED },
	{ "evidence", COLUMN_NAME, AT(row.evidence), NAMES(evidence_names) },
	{ "access", COLUMN_NAME, AT(row.access), NAMES(access_words) },
	{ "blame_ns", COLUMN_AMOUNT, AT(row.blame_ns), REQUIRED },
	{ "held_ns", COLUMN_AMOUNT, AT(row.held_ns), REQUIRED },
	{ "count", COLUMN_AMOUNT, AT(row.count), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stored_activity
static const struct column activities[] = {
	{ "lock", COLUMN_LOCK, AT(lock), REQUIRED },
	{ "thread", COLUMN_THREAD, AT(row.thread), REQUIRED },
	{ "stack", COLUMN_STACK, AT(row.stack), REQUIRED },
	{ "state", COLUMN_NAME, AT(row.state), NAMES(holder_state_names), .open = true },
	{ "blocked_on", COLUMN_LOCK, AT(row.blocked_on), OPTIONAL },
	{ "blame_ns", COLUMN_AMOUNT, AT(row.blame_ns), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW time_row
static const struct column times[] = {
	{ "thread", COLUMN_THREAD, AT(thread), REQUIRED },
	{ "stack", COLUMN_STACK, AT(stack), REQUIRED },
	{ "reason", COLUMN_TEXT, AT(reason), REQUIRED },
	{ "state", COLUMN_LETTER, AT(state), REQUIRED },
	{ "waker", COLUMN_THREAD, AT(waker), OPTIONAL },
	{ "waker_stack", COLUMN_STACK, AT(waker_stack), OPTIONAL },
	{ "time_ns", COLUMN_AMOUNT, AT(time_ns), REQUIRED },
	{ "runqueue_ns", COLUMN_AMOUNT, AT(runqueue_ns), REQUIRED },
	{ "count", COLUMN_AMOUNT, AT(count), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW long_wait
static const struct column long_waits[] = {
	{ "lock", COLUMN_LOCK, AT(lock), OPTIONAL },
	{ "thread", COLUMN_THREAD, AT(thread), REQUIRED },
	{ "stack", COLUMN_STACK, AT(stack), REQUIRED },
	{ "holder", COLUMN_THREAD, AT(holders[0].thread), OPTIONAL },
	{ "holder_stack", COLUMN_STACK, AT(holders[0].stack), OPTIONAL },
	{ "holder_ns", COLUMN_MOMENT, AT(holders[0].held_ns), .in_version_1 = "0" },
	{ "holder2", COLUMN_THREAD, AT(holders[1].thread), OPTIONAL, .in_version_1 = "NULL" },
	{ "holder2_stack", COLUMN_STACK, AT(holders[1].stack), OPTIONAL, .in_version_1 = "NULL" },
	{ "holder2_ns", COLUMN_MOMENT, AT(holders[1].held_ns), .in_version_1 = "0" },
	{ "holder3", COLUMN_THREAD, AT(holders[2].thread), OPTIONAL, .in_version_1 = "NULL" },
	{ "holder3_stack", COLUMN_STACK, AT(holders[2].stack), OPTIONAL, .in_version_1 = "NULL" },
	{ "holder3_ns", COLUMN_MOMENT, AT(holders[2].held_ns), .in_version_1 = "0" },
	{ "begin_ns", COLUMN_MOMENT, AT(begin_ns), REQUIRED },
	{ "wait_ns", COLUMN_AMOUNT, AT(wait_ns), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stored_stuck_thread
static const struct column stuck_threads[] = {
	{ "deadlock", COLUMN_U32, AT(deadlock), REQUIRED },
	{ "kind", COLUMN_NAME, AT(kind), NAMES(deadlock_kind_names) },
	{ "thread", COLUMN_THREAD, AT(row.thread), REQUIRED },
	{ "stack", COLUMN_STACK, AT(row.stack), REQUIRED },
	{ "waits_for", COLUMN_LOCK, AT(row.waits_for), OPTIONAL },
	{ "held_by", COLUMN_U32, AT(row.held_by), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stall
static const struct column stalls[] = {
	{ "thread", COLUMN_THREAD, AT(waiter.thread), REQUIRED },
	{ "stack", COLUMN_STACK, AT(waiter.stack), REQUIRED },
	{ "waits_for", COLUMN_LOCK, AT(waiter.waits_for), REQUIRED },
	{ "held_by", COLUMN_U32, AT(waiter.held_by), REQUIRED },
	{ "unreleased_ns", COLUMN_MOMENT, AT(unreleased_ns), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW usage_row
static const struct column usages[] = {
	{ "thread", COLUMN_THREAD, AT(thread), REQUIRED },
	{ "io_stack", COLUMN_STACK, AT(io_stack), REQUIRED },
	{ "cpus", COLUMN_U32, AT(cpus), REQUIRED },
	{ "cpu_set", COLUMN_U32, AT(cpu_set), REQUIRED },
	{ "quota_millicpus", COLUMN_U32, AT(quota_millicpus), REQUIRED },
	{ "quota_periods", COLUMN_AMOUNT, AT(quota_periods), REQUIRED },
	{ "throttled_periods", COLUMN_AMOUNT, AT(throttled_periods), REQUIRED },
	{ "running_ns", COLUMN_AMOUNT, AT(spent_ns[USE_RUNNING]), REQUIRED },
	{ "runqueue_ns", COLUMN_AMOUNT, AT(spent_ns[USE_RUNQUEUE]), REQUIRED },
	{ "io_ns", COLUMN_AMOUNT, AT(spent_ns[USE_IO]), REQUIRED },
	{ "pause_ns", COLUMN_AMOUNT, AT(spent_ns[USE_PAUSE]), REQUIRED },
	{ "asleep_ns", COLUMN_AMOUNT, AT(spent_ns[USE_ASLEEP]), REQUIRED },
	{ "stopped_ns", COLUMN_AMOUNT, AT(spent_ns[USE_STOPPED]), REQUIRED },
	{ "wait_asleep_ns", COLUMN_AMOUNT, AT(spent_ns[USE_WAIT_ASLEEP]), REQUIRED },
	{ "wait_runqueue_ns", COLUMN_AMOUNT, AT(spent_ns[USE_WAIT_RUNQUEUE]), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stored_timed_hold
static const struct column timed_holds[] = {
	{ "lock", COLUMN_LOCK, AT(lock), REQUIRED },
	{ "thread", COLUMN_THREAD, AT(row.thread), REQUIRED },
	{ "stack", COLUMN_STACK, AT(row.stack), REQUIRED },
	{ "is_read", COLUMN_BOOL, AT(row.is_read), REQUIRED },
	{ "ending", COLUMN_NAME, AT(row.end), NAMES(hold_end_names) },
	{ "total_ns", COLUMN_AMOUNT, AT(row.stats.total_ns), REQUIRED },
	{ "covered_ns", COLUMN_AMOUNT, AT(row.stats.covered_ns), REQUIRED },
	{ "max_ns", COLUMN_MOMENT, AT(row.stats.max_ns), REQUIRED },
	{ "count", COLUMN_AMOUNT, AT(row.stats.count), REQUIRED },
	{ "waited", COLUMN_AMOUNT, AT(row.stats.waited), REQUIRED },
	{ "histogram", COLUMN_HISTOGRAM, AT(row.stats.histogram), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stored_order_edge
static const struct column order_edges[] = {
	{ "inversion", COLUMN_U32, AT(inversion), REQUIRED },
	{ "thread", COLUMN_THREAD, AT(row.thread), REQUIRED },
	{ "held", COLUMN_LOCK, AT(row.held), REQUIRED },
	{ "held_stack", COLUMN_STACK, AT(row.held_stack), REQUIRED },
	{ "stack", COLUMN_STACK, AT(row.stack), REQUIRED },
	{ "holds_to_read", COLUMN_BOOL, AT(row.holds_to_read), REQUIRED },
	{ "takes_to_read", COLUMN_BOOL, AT(row.takes_to_read), REQUIRED },
	{ 0 },
};
#undef ROW

#define ROW stored_text
static const struct column warnings[] = {
	{ "text", COLUMN_TEXT, AT(text), REQUIRED },
	{ 0 },
};
#undef ROW

const struct table schema_tables[TABLE_COUNT] = {
	[TABLE_PROGRESS] = { .name = "progress", .columns = progress },
	[TABLE_TRACE] = { .name = "trace", .columns = trace },
	[TABLE_SLICES] = { .name = "slices", .columns = slices },
	[TABLE_THREADS] = { .name = "threads", .columns = threads },
	[TABLE_FRAMES] = { .name = "frames", .columns = frames },
	[TABLE_STACKS] = { .name = "stacks", .columns = stacks },
	[TABLE_LOCKS] = { .name = "locks", .columns = locks },
	[TABLE_WAITS] = { .name = "waits", .columns = waits },
	[TABLE_HOLDS] = { .name = "holds", .columns = holds },
	[TABLE_ACTIVITIES] = { .name = "activities", .columns = activities },
	[TABLE_TIMES] = { .name = "times", .columns = times },
	[TABLE_LONG_WAITS] = { .name = "long_waits", .columns = long_waits },
	[TABLE_STUCK_THREADS] = { .name = "stuck_threads", .columns = stuck_threads },
	[TABLE_STALLS] = { .name = "stalls", .columns = stalls, .is_absent_in_version_1 = true },
	[TABLE_USAGES] = { .name = "usages", .columns = usages, .is_absent_in_version_1 = true },
	[TABLE_TIMED_HOLDS] = { .name = "timed_holds",
				.columns = timed_holds,
				.is_absent_in_version_1 = true },
	[TABLE_ORDER_EDGES] = { .name = "order_edges",
				.columns = order_edges,
				.is_absent_in_version_1 = true },
	[TABLE_WARNINGS] = { .name = "warnings", .columns = warnings },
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
	if (version == 1 && schema_tables[table].is_absent_in_version_1)
		return g_strdup("SELECT NULL WHERE 0");

	GString *sql = g_string_new(schema_is_sliced(table) ? "SELECT rowid, slice"
							    : "SELECT rowid, NULL");

	for (const struct column *column = schema_tables[table].columns; column->name; column++)
		g_string_append_printf(sql, ", %s",
				       version == 1 && column->in_version_1 ? column->in_version_1
									    : column->name);
	g_string_append_printf(sql, " FROM %s NOT INDEXED %s", schema_tables[table].name,
			       condition);
	return g_string_free(sql, false);
}
