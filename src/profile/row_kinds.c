/*
 * The descriptor of each kind of row. The columns' names and order are those of a recording's
 * tables, so they are a part of the file format.
 */
#include "profile/row_kinds.h"

#include "bpf/abi/bucket.h"

static const char *const access_words[ACCESS_COUNT] = { "exclusive", "read", "write" };

static void count_lost_wait(const void *row, struct lost *lost)
{
	const struct wait_row *wait = row;

	lost->events += wait->stats.contended;
	lost->wait_ns += wait->stats.wait_ns;
	if (!wait->lock->info.idle)
		lost->layer_ns[wait->lock->info.layer] += wait->stats.wait_ns;
}

#define ROW wait_row
const struct row_kind wait_rows = {
	.size_bytes = sizeof(struct ROW),
	.owner = ROWS_OF_LOCK,
	.list_offset = offsetof(struct lock, waits),
	.weight_offsets = { offsetof(struct ROW, stats.wait_ns) },
	.count_lost = count_lost_wait,
	.columns = {
		{ "lock", COLUMN_LOCK, AT(lock) },
		{ "thread", COLUMN_THREAD, AT(thread) },
		{ "stack", COLUMN_STACK, AT(stack) },
		{ "access", COLUMN_NAME, AT(access), NAMES(access_words) },
		{ "retaken", COLUMN_BOOL, AT(retaken) },
		{ "gave_up", COLUMN_BOOL, AT(failed) },
		{ "wait_ns", COLUMN_AMOUNT, AT(stats.wait_ns) },
		{ "max_ns", COLUMN_MOMENT, AT(stats.max_ns) },
		{ "contended", COLUMN_AMOUNT, AT(stats.contended) },
		{ "sleeps", COLUMN_AMOUNT, AT(stats.sleeps) },
		{ "retries", COLUMN_AMOUNT, AT(stats.retries) },
		{ "failed", COLUMN_AMOUNT, AT(stats.failed) },
		{ "in_progress", COLUMN_AMOUNT, AT(stats.in_progress) },
		{ "estimated_ns", COLUMN_AMOUNT, AT(stats.estimated_ns) },
		{ "wakeup_ns", COLUMN_AMOUNT, AT(stats.wakeup_ns) },
		{ "histogram", COLUMN_HISTOGRAM, AT(stats.histogram) },
		{ "variance_us2", COLUMN_AMOUNT, AT(stats.variance_us2), SINCE(3, "0") },
		{ 0 },
	},
};
#undef ROW

static uint32_t bucket_of_mean_hold(const void *row)
{
	const struct hold_row *hold = row;

	return hold->count ? bucket_of_hold(hold->held_ns / hold->count) : BUCKET_COUNT;
}

#define ROW hold_row
const struct row_kind hold_rows = {
	.size_bytes = sizeof(struct ROW),
	.owner = ROWS_OF_LOCK,
	.list_offset = offsetof(struct lock, holds),
	.weight_offsets = { offsetof(struct ROW, blame_ns) },
	.is_detail = true,
	.size_class = bucket_of_mean_hold,
	.columns = {
		{ "lock", COLUMN_LOCK, AT(lock) },
		{ "thread", COLUMN_THREAD, AT(thread) },
		{ "stack", COLUMN_STACK, AT(stack) },
		{ "evidence", COLUMN_NAME, AT(evidence), NAMES(evidence_names) },
		{ "access", COLUMN_NAME, AT(access), NAMES(access_words) },
		{ "blame_ns", COLUMN_AMOUNT, AT(blame_ns) },
		{ "held_ns", COLUMN_AMOUNT, AT(held_ns) },
		{ "count", COLUMN_AMOUNT, AT(count) },
		{ 0 },
	},
};
#undef ROW

#define ROW activity_row
const struct row_kind activity_rows = {
	.size_bytes = sizeof(struct ROW),
	.owner = ROWS_OF_LOCK,
	.list_offset = offsetof(struct lock, activities),
	.weight_offsets = { offsetof(struct ROW, blame_ns) },
	.is_detail = true,
	.columns = {
		{ "lock", COLUMN_LOCK, AT(lock) },
		{ "thread", COLUMN_THREAD, AT(thread) },
		{ "stack", COLUMN_STACK, AT(stack) },
		{ "state", COLUMN_NAME, AT(state), NAMES(holder_state_names), .open = true },
		{ "blocked_on", COLUMN_LOCK, AT(blocked_on), .nullable = true },
		{ "blame_ns", COLUMN_AMOUNT, AT(blame_ns) },
		{ 0 },
	},
};
#undef ROW

static void count_lost_timed_hold(const void *row, struct lost *lost)
{
	lost->events += ((const struct timed_hold_row *)row)->stats.count;
}

#define ROW timed_hold_row
const struct row_kind timed_hold_rows = {
	.size_bytes = sizeof(struct ROW),
	.owner = ROWS_OF_LOCK,
	.list_offset = offsetof(struct lock, timed_holds),
	.weight_offsets = { offsetof(struct ROW, stats.total_ns) },
	.is_detail = true,
	.count_lost = count_lost_timed_hold,
	.columns = {
		{ "lock", COLUMN_LOCK, AT(lock) },
		{ "thread", COLUMN_THREAD, AT(thread) },
		{ "stack", COLUMN_STACK, AT(stack) },
		{ "is_read", COLUMN_BOOL, AT(is_read) },
		{ "ending", COLUMN_NAME, AT(end), NAMES(hold_end_names) },
		{ "total_ns", COLUMN_AMOUNT, AT(stats.total_ns) },
		{ "covered_ns", COLUMN_AMOUNT, AT(stats.covered_ns) },
		{ "max_ns", COLUMN_MOMENT, AT(stats.max_ns) },
		{ "count", COLUMN_AMOUNT, AT(stats.count) },
		{ "waited", COLUMN_AMOUNT, AT(stats.waited) },
		{ "histogram", COLUMN_HISTOGRAM, AT(stats.histogram) },
		{ 0 },
	},
};
#undef ROW

static void count_lost_time(const void *row, struct lost *lost)
{
	const struct time_row *time = row;

	lost->events += time->count;
	lost->wait_ns += time->time_ns;
}

#define ROW time_row
const struct row_kind time_rows = {
	.size_bytes = sizeof(struct ROW),
	.owner = ROWS_OF_PROFILE,
	.list_offset = offsetof(struct profile, times),
	.weight_offsets = { offsetof(struct ROW, time_ns) },
	.count_lost = count_lost_time,
	.columns = {
		{ "thread", COLUMN_THREAD, AT(thread) },
		{ "stack", COLUMN_STACK, AT(stack) },
		{ "reason", COLUMN_TEXT, AT(reason) },
		{ "state", COLUMN_LETTER, AT(state) },
		{ "waker", COLUMN_THREAD, AT(waker), .nullable = true },
		{ "waker_stack", COLUMN_STACK, AT(waker_stack), .nullable = true },
		{ "time_ns", COLUMN_AMOUNT, AT(time_ns) },
		{ "runqueue_ns", COLUMN_AMOUNT, AT(runqueue_ns) },
		{ "count", COLUMN_AMOUNT, AT(count) },
		{ 0 },
	},
};
#undef ROW

/* Sleep has no weight, so threads that only sleep are the first to share a row. */
#define ROW usage_row
const struct row_kind usage_rows = {
	.size_bytes = sizeof(struct ROW),
	.owner = ROWS_OF_SUMMARY,
	.list_offset = offsetof(struct profile, usages),
	.weight_offsets = { offsetof(struct ROW, spent_ns[USE_RUNNING]), offsetof(struct ROW, spent_ns[USE_IO]) },
	.columns = {
		{ "thread", COLUMN_THREAD, AT(thread) },
		{ "io_stack", COLUMN_STACK, AT(io_stack) },
		{ "cpus", COLUMN_U32, AT(cpus) },
		{ "cpu_set", COLUMN_U32, AT(cpu_set) },
		{ "quota_millicpus", COLUMN_U32, AT(quota_millicpus) },
		{ "quota_periods", COLUMN_AMOUNT, AT(quota_periods) },
		{ "throttled_periods", COLUMN_AMOUNT, AT(throttled_periods) },
		{ "running_ns", COLUMN_AMOUNT, AT(spent_ns[USE_RUNNING]) },
		{ "runqueue_ns", COLUMN_AMOUNT, AT(spent_ns[USE_RUNQUEUE]) },
		{ "io_ns", COLUMN_AMOUNT, AT(spent_ns[USE_IO]) },
		{ "pause_ns", COLUMN_AMOUNT, AT(spent_ns[USE_PAUSE]) },
		{ "asleep_ns", COLUMN_AMOUNT, AT(spent_ns[USE_ASLEEP]) },
		{ "stopped_ns", COLUMN_AMOUNT, AT(spent_ns[USE_STOPPED]) },
		{ "wait_asleep_ns", COLUMN_AMOUNT, AT(spent_ns[USE_WAIT_ASLEEP]) },
		{ "wait_runqueue_ns", COLUMN_AMOUNT, AT(spent_ns[USE_WAIT_RUNQUEUE]) },
		{ 0 },
	},
};
#undef ROW

#define ROW census_row
const struct row_kind census_rows = {
	.size_bytes = sizeof(struct ROW),
	.owner = ROWS_OF_SUMMARY,
	.list_offset = offsetof(struct profile, census),
	.weight_offsets = { offsetof(struct ROW, time_ns) },
	.columns = {
		{ "thread", COLUMN_THREAD, AT(thread) },
		{ "stack", COLUMN_STACK, AT(stack) },
		{ "seen", COLUMN_NAME, AT(seen), NAMES(seen_names), .open = true },
		{ "address", COLUMN_TEXT, AT(address), .nullable = true },
		{ "task", COLUMN_NAME, AT(task), NAMES(task_wait_names), .open = true },
		{ "capacity", COLUMN_U32, AT(capacity) },
		{ "time_ns", COLUMN_AMOUNT, AT(time_ns) },
		{ "longest_ns", COLUMN_MOMENT, AT(longest_ns) },
		{ "left_count", COLUMN_AMOUNT, AT(left) },
		{ "finished_count", COLUMN_AMOUNT, AT(finished) },
		{ 0 },
	},
};
#undef ROW

#define ROW step_row
const struct row_kind step_rows = {
	.size_bytes = sizeof(struct ROW),
	.owner = ROWS_OF_SUMMARY,
	.list_offset = offsetof(struct profile, steps),
	.weight_offsets = { offsetof(struct ROW, time_ns) },
	.columns = {
		{ "thread", COLUMN_THREAD, AT(thread) },
		{ "stack", COLUMN_STACK, AT(stack) },
		{ "step", COLUMN_U32, AT(step) },
		{ "after_step", COLUMN_U32, AT(after) },
		{ "link", COLUMN_NAME, AT(link), NAMES(link_names), .open = true },
		{ "is_timely", COLUMN_BOOL, AT(is_timely) },
		{ "seen", COLUMN_NAME, AT(seen), NAMES(seen_names), .open = true },
		{ "what", COLUMN_TEXT, AT(what), .nullable = true },
		{ "session", COLUMN_TEXT, AT(session), .nullable = true },
		{ "remedy", COLUMN_TEXT, AT(remedy), .nullable = true },
		{ "time_ns", COLUMN_AMOUNT, AT(time_ns) },
		{ "longest_ns", COLUMN_MOMENT, AT(longest_ns) },
		{ 0 },
	},
};
#undef ROW

const struct row_kind *const row_kinds[] = {
	&wait_rows,   &hold_rows, &activity_rows, &timed_hold_rows, &time_rows, &usage_rows,
	&census_rows, &step_rows, NULL,
};
