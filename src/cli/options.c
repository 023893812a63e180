/*
 * Each option is a row of option_specs[], at the end of this file. The row names a function that
 * checks the option's value and stores it in the settings. Most rows use one of the general
 * functions, by way of a macro such as FLAG() or NUMBER().
 */
#include "cli/options.h"

#include <string.h>

#include "cli/values.h"
#include "base/error.h"

#define LEAST_ENTRIES 16
#define MOST_ENTRIES (1 << 24)
#define LEAST_INTERVAL_NS 10000000

const char *const option_group_titles[GROUP_COUNT] = {
	[GROUP_TARGET] = "Target",   [GROUP_TIME] = "Time", [GROUP_MODE] = "Mode",
	[GROUP_FILTER] = "Filter",   [GROUP_VIEW] = "View", [GROUP_FORMAT] = "Format",
	[GROUP_COST] = "Cost",	     [GROUP_GATE] = "Gate", [GROUP_WATCH] = "Watch",
	[GROUP_GENERAL] = "General",
};

#define DEFINE_APPLY(function)                                                                     \
	static bool function(struct settings *settings,                                            \
			     G_GNUC_UNUSED const struct option_spec *option,                       \
			     G_GNUC_UNUSED const char *value, G_GNUC_UNUSED GError **error)

DEFINE_APPLY(set_flag)
{
	G_STRUCT_MEMBER(bool, settings, option->offset) = true;
	return true;
}

DEFINE_APPLY(set_number)
{
	return value_number(value, option->least, option->most,
			    G_STRUCT_MEMBER_P(settings, option->offset), error);
}

DEFINE_APPLY(set_duration)
{
	return value_duration(value, G_STRUCT_MEMBER_P(settings, option->offset), error);
}

DEFINE_APPLY(set_text)
{
	G_STRUCT_MEMBER(const char *, settings, option->offset) = value;
	return *value || !option->wanted || fail_usage(error, "give %s", option->wanted);
}

DEFINE_APPLY(set_one_text)
{
	const char *former = G_STRUCT_MEMBER(const char *, settings, option->offset);

	if (*value && former && strcmp(former, value))
		return fail_usage(error, "'%s' is given too; give only one", former);
	return set_text(settings, option, value, error);
}

DEFINE_APPLY(add_pids)
{
	return value_processes(value, settings->trace.pids, settings->trace.programs,
			       TRACE_LIMIT_IDS, error);
}

DEFINE_APPLY(add_tids)
{
	return value_ids(value, settings->trace.tids, TRACE_LIMIT_IDS, error);
}

DEFINE_APPLY(add_cpus)
{
	return value_cpus(value, settings->trace.cpus, error);
}

DEFINE_APPLY(set_uid)
{
	if (settings->trace.has_uid)
		return fail_usage(error, "another user is given too; give only one");
	settings->trace.has_uid = true;
	return value_user(value, &settings->trace.uid, error);
}

DEFINE_APPLY(set_interval)
{
	if (!value_duration(value, &settings->trace.interval_ns, error))
		return false;
	return settings->trace.interval_ns >= LEAST_INTERVAL_NS ||
	       fail_usage(error, "give 10ms or more");
}

DEFINE_APPLY(set_max_events)
{
	uint32_t count;

	if (!value_number(value, 1, UINT32_MAX, &count, error))
		return false;
	settings->trace.max_events = count;
	return true;
}

DEFINE_APPLY(set_min_wait)
{
	return value_time_with_unit(value, &settings->trace.min_wait_ns, error);
}

DEFINE_APPLY(set_offcpu)
{
	settings->trace.mode = mode_with_times(settings->trace.mode, SOURCE_OFFCPU);
	return true;
}

DEFINE_APPLY(set_oncpu)
{
	settings->trace.mode = mode_with_times(settings->trace.mode, SOURCE_ONCPU);
	return true;
}

DEFINE_APPLY(set_wakers)
{
	settings->trace.wakers = settings->view.wakers = true;
	return true;
}

DEFINE_APPLY(add_as_lock)
{
	if (!*value)
		return fail_usage(error, "give part of a function's name");
	g_ptr_array_add(settings->view.as_lock, (void *)value);
	settings->trace.as_lock = settings->view.as_lock;
	return true;
}

DEFINE_APPLY(add_filter)
{
	enum filter_key key = 0;

	while (strcmp(filter_key_names[key], option->name))
		key++;
	return filter_add(&settings->view.filter, key, value, error);
}

DEFINE_APPLY(set_grouping)
{
	int index;

	if (!value_choice(value, option->choices, &index, error))
		return false;
	settings->view.by = BY_LOCK + index;
	return true;
}

DEFINE_APPLY(set_fail_on_inversion)
{
	settings->fail_on_inversion = settings->trace.lock_order = true;
	return true;
}

DEFINE_APPLY(set_from)
{
	/* A duration must be above 0, but 0, 0.0 and 0s are good places to start. */
	settings->from_ns = 0;
	settings->from_time.is_set = false;
	return g_regex_match_simple("^0+(\\.0*)?([nmu]?s|m|h)?$", value, 0, 0) ||
	       value_moment(value, &settings->from_ns, &settings->from_time, error);
}

DEFINE_APPLY(set_to)
{
	return value_moment(value, &settings->to_ns, &settings->to_time, error);
}

DEFINE_APPLY(set_sort)
{
	int index;

	/* avg_wait is accepted too, since perf lock spells it so. */
	if (!value_choice(g_ascii_strcasecmp(value, "avg_wait") ? value : "wait_avg",
			  option->choices, &index, error))
		return false;
	settings->view.sort = index;
	return true;
}

DEFINE_APPLY(set_color)
{
	int index;

	if (!value_choice(value, option->choices, &index, error))
		return false;
	settings->color = index;
	return true;
}

DEFINE_APPLY(set_format)
{
	const struct format *format = format_by_name(option->name);

	if (settings->format && settings->format != format)
		return fail_usage(error, "--%s is given too; choose one format",
				  settings->format->name);
	settings->format = format;
	return true;
}

DEFINE_APPLY(set_budget)
{
	return value_percent(value, &settings->trace.budget, error);
}

DEFINE_APPLY(set_max_disk)
{
	if (!value_size(value, &settings->watch.max_disk_bytes, error))
		return false;
	return settings->watch.max_disk_bytes >= WATCH_LEAST_DISK_BYTES ||
	       fail_usage(error, "give 1M or more");
}

/* The usual kinds of value. Each stores it in a member of the settings, of the type noted. */
#define STORE(function, member) .apply = (function), .offset = offsetof(struct settings, member)
/* bool */
#define FLAG(member) STORE(set_flag, member)
/* uint32_t */
#define NUMBER(member, low, high) STORE(set_number, member), .least = (low), .most = (high)
/* uint64_t, in nanoseconds */
#define DURATION(member) STORE(set_duration, member)
/* const char *. A later TEXT replaces an earlier one, and a ONE_TEXT refuses to. */
#define TEXT(member, what) STORE(set_text, member), .wanted = (what)
#define ONE_TEXT(member, what) STORE(set_one_text, member), .wanted = (what)

/* Choices are in the order of their enum. */
const struct option_spec option_specs[] = {
	{ GROUP_TARGET, 'p', "pid", "PID|NAME[,...]", "trace these processes, and their workers",
	  .apply = add_pids },
	{ GROUP_TARGET, 0, "children", NULL, "with -p, all descendants, whatever program they run",
	  FLAG(trace.children), .tracing = true },
	{ GROUP_TARGET, 0, "no-children", NULL, "with -p, no descendants, not even workers",
	  FLAG(trace.no_children), .tracing = true },
	{ GROUP_TARGET, 0, "no-follow", NULL, "look at no process outside the target",
	  FLAG(trace.no_follow), .tracing = true },
	{ GROUP_TARGET, 't', "tid", "TID[,TID]", "trace these threads", .apply = add_tids },
	{ GROUP_TARGET, 'G', "cgroup", "NAME", "only this unit, container, pod or cgroup",
	  ONE_TEXT(trace.cgroup, "a unit, a container's id, a pod's name or a cgroup's path") },
	{ GROUP_TARGET, 'C', "cpu", "LIST", "only waits that begin on these CPUs, as in 0,2-5",
	  .apply = add_cpus, .tracing = true },
	{ GROUP_TARGET, 'u', "uid", "USER", "only this user's threads, by name or number",
	  .apply = set_uid },
	{ GROUP_TARGET, 0, "comm", "NAME", "only threads, or processes, with this name",
	  ONE_TEXT(trace.comm, "a name, as ps -o comm shows it") },
	{ GROUP_TARGET, 'a', "all", NULL, "trace the whole system (the default)", FLAG(all) },

	{ GROUP_TIME, 'd', "duration", "T",
	  "stop after T: seconds, or with a unit (500ms, 2m); else at Ctrl-C or the target's exit",
	  DURATION(trace.duration_ns) },
	{ GROUP_TIME, 'D', "delay", "T", "begin after T, to skip a start-up",
	  DURATION(trace.delay_ns) },
	{ GROUP_TIME, 0, "max-events", "N", "stop after N waits", .apply = set_max_events },
	{ GROUP_TIME, 0, "switch-on", "FUNCTION", "count only from each call of FUNCTION",
	  ONE_TEXT(trace.switch_on, "a function's name") },
	{ GROUP_TIME, 0, "switch-off", "FUNCTION", "stop counting at each call of FUNCTION",
	  ONE_TEXT(trace.switch_off, "a function's name") },
	{ GROUP_TIME, 'i', "interval", "T", "report, record or refresh every T",
	  .apply = set_interval },
	{ GROUP_TIME, 0, "from", "T", "start T into a recording, or at a time: 07:53:06",
	  .apply = set_from, .own = true },
	{ GROUP_TIME, 0, "to", "T", "stop T into a recording, or at a time", .apply = set_to,
	  .own = true },

	{ GROUP_MODE, 0, "offcpu", NULL, "all time off the CPU, not only lock waits",
	  .apply = set_offcpu },
	{ GROUP_MODE, 0, "oncpu", NULL, "time on the CPU, sampled; with --offcpu, wall-clock time",
	  .apply = set_oncpu },
	{ GROUP_MODE, 'F', "freq", "HZ",
	  "with --oncpu, samples a second (default " G_STRINGIFY(TRACE_DEFAULT_SAMPLE_HZ) ")",
	  NUMBER(trace.sample_hz, 1, TRACE_LIMIT_SAMPLE_HZ) },
	{ GROUP_MODE, 0, "holds", NULL,
	  "also count and time every hold, contended or not; each costs microseconds",
	  FLAG(trace.holds), .locks_only = true },
	{ GROUP_MODE, 0, "lock-order", NULL,
	  "also find locks that are taken in conflicting orders, at the same cost",
	  FLAG(trace.lock_order), .locks_only = true },

	{ GROUP_FILTER, 0, "layer", "L[,L]",
	  "only these layers: user, kernel-mutex, spinlock. In all of these lists, !ITEM excludes",
	  .apply = add_filter, .locks_only = true },
	{ GROUP_FILTER, 'Y', "type", "T[,T]", "only these types of lock, as in pthread_mutex,rwsem",
	  .apply = add_filter, .locks_only = true },
	{ GROUP_FILTER, 'L', "lock", "L[,L]",
	  "only these locks, by address or name; * is a wildcard", .apply = add_filter,
	  .locks_only = true },
	{ GROUP_FILTER, 'S', "symbol", "S[,S]", "only waits under a function with S in its name",
	  .apply = add_filter },
	{ GROUP_FILTER, 0, "dso", "D[,D]", "only waits whose caller is in this program or library",
	  .apply = add_filter },
	{ GROUP_FILTER, 0, "state", "S[,S]",
	  "with --offcpu, only these thread states: S (asleep), D (uninterruptible), R (runnable), "
	  "T (stopped)",
	  .apply = add_filter },
	{ GROUP_FILTER, 0, "failed", NULL, "only waits that timed out or were interrupted",
	  FLAG(view.filter.failed), .locks_only = true },
	{ GROUP_FILTER, 'm', "min-wait", "T", "only waits of T or longer, as in 50us or 2ms",
	  .apply = set_min_wait, .tracing = true },
	{ GROUP_FILTER, 0, "idle", NULL, "rank idle waits (condvar, join...) with the locks",
	  FLAG(view.idle), .locks_only = true },
	{ GROUP_FILTER, 0, "as-lock", "TEXT",
	  "any sleep under a function with TEXT in its name, or at MODULE+0xOFFSET, is contention; may be repeated",
	  .apply = add_as_lock, .locks_only = true },

	{ GROUP_VIEW, 0, "by", "KEY", "sum by", .apply = set_grouping,
	  .choices = "lock|caller|holder|thread|process|cgroup|dso|layer" },
	{ GROUP_VIEW, 'k', "sort", "KEY", "rank by", .apply = set_sort,
	  .choices = "wait_total|wait_max|wait_avg|wait_p99|contended|gain", .locks_only = true },
	{ GROUP_VIEW, 'n', "top", "N",
	  "list the first N; 0 is all (text: 10; HTML: 1000; others: all)",
	  NUMBER(view.top, 0, INT32_MAX) },
	{ GROUP_VIEW, 0, "worst", "N",
	  "the N longest single waits: when, and who held the lock meanwhile",
	  NUMBER(view.worst, 1, LONG_WAITS_KEPT), .locks_only = true },
	{ GROUP_VIEW, 0, "holders", NULL, "show the holders' stacks, not the waiters'",
	  FLAG(output.holders), .locks_only = true },
	{ GROUP_VIEW, 0, "wakers", NULL, "with --offcpu, also who woke each thread, and from where",
	  .apply = set_wakers },
	{ GROUP_VIEW, 0, "hist", NULL, "show a histogram of each lock's waits",
	  FLAG(output.histograms), .locks_only = true },
	{ GROUP_VIEW, 0, "title", "TEXT", "the graph's heading", TEXT(title, NULL), .own = true },
	{ GROUP_VIEW, 0, "unit", "UNIT", "what is counted: ns, us, ms, s, or any word",
	  TEXT(unit, "ns, us, ms, s or a word such as samples"), .own = true },
	{ GROUP_VIEW, 'v', "verbose", NULL, "explain every listed lock, with whole stacks",
	  FLAG(output.verbose) },
	{ GROUP_VIEW, 'q', "quiet", NULL, "no progress line and no warnings", FLAG(quiet) },
	{ GROUP_VIEW, 0, "color", "WHEN", "use colour", .apply = set_color,
	  .choices = "auto|always|never" },

	{ GROUP_FORMAT, 0, "json", NULL, "everything, for scripts", .apply = set_format },
	{ GROUP_FORMAT, 0, "csv", NULL, "one table, for spreadsheets", .apply = set_format },
	{ GROUP_FORMAT, 0, "folded", NULL, "folded stacks in microseconds, for flame graphs",
	  .apply = set_format },
	{ GROUP_FORMAT, 0, "svg", NULL, "a flame graph", .apply = set_format },
	{ GROUP_FORMAT, 0, "html", NULL, "the whole report as one page to explore",
	  .apply = set_format },
	{ GROUP_FORMAT, 0, "pprof", NULL, "for go tool pprof and its kin", .apply = set_format },
	{ GROUP_FORMAT, 0, "callgrind", NULL, "for KCachegrind", .apply = set_format },
	{ GROUP_FORMAT, 0, "dot", NULL, "a graph of calls and locks, for Graphviz",
	  .apply = set_format },
	{ GROUP_FORMAT, 0, "timeline", NULL, "the longest waits and their holders, for Perfetto",
	  .apply = set_format },
	{ GROUP_FORMAT, 'o', "output", "FILE", "write to FILE; its extension can pick the format",
	  TEXT(output_path, "a file's name, or - for standard output") },

	{ GROUP_COST, 0, "budget", "PERCENT",
	  "use at most this much of the machine's CPU time, if need be by sampling; 100% hooks every "
	  "event (locks: " G_STRINGIFY(TRACE_DEFAULT_PERCENT) "%; watch: " G_STRINGIFY(
		  TRACE_DEFAULT_WATCH_PERCENT) "%)",
	  .apply = set_budget },
	{ GROUP_COST, 0, "exact", NULL, "take a stack for every wait, however short",
	  FLAG(trace.exact) },
	{ GROUP_COST, 0, "max-stack", "N",
	  "keep N frames of a stack (default " G_STRINGIFY(TRACE_DEFAULT_MAX_STACK) ")",
	  NUMBER(trace.max_stack, 1, TRACE_LIMIT_MAX_STACK) },
	{ GROUP_COST, 0, "max-entries", "N",
	  "past N rows, merge or drop the smallest (default " G_STRINGIFY(
		  TRACE_DEFAULT_MAX_ENTRIES) ")",
	  NUMBER(trace.max_entries, LEAST_ENTRIES, MOST_ENTRIES) },
	{ GROUP_COST, 0, "debuginfod", NULL, "fetch debug symbols from $DEBUGINFOD_URLS",
	  FLAG(trace.debuginfod) },

	{ GROUP_GATE, 0, "fail-over", "T", "exit with status 3 if a lock's total wait passes T",
	  DURATION(fail_over_ns), .locks_only = true },
	{ GROUP_GATE, 0, "fail-on-deadlock", NULL, "exit with status 3 if there is a deadlock",
	  FLAG(fail_on_deadlock), .locks_only = true },
	{ GROUP_GATE, 0, "fail-on-stuck", NULL,
	  "the same, or if a lock or anything else held jobs up throughout", FLAG(fail_on_stuck),
	  .locks_only = true },
	{ GROUP_GATE, 0, "fail-on-inversion", NULL,
	  "--lock-order, and exit with status 3 if it finds any", .apply = set_fail_on_inversion,
	  .locks_only = true },

	{ GROUP_WATCH, 0, "listen", "[IP:]PORT",
	  "serve /metrics here (default " WATCH_DEFAULT_LISTEN "); port 0 picks one",
	  TEXT(watch.listen, NULL), .own = true },
	{ GROUP_WATCH, 0, "serve-pprof", NULL,
	  "also serve /debug/pprof/mutex and /debug/pprof/block", FLAG(watch.serves_pprof),
	  .own = true },
	{ GROUP_WATCH, 0, "max-series", "N",
	  "give N locks their own series (default " G_STRINGIFY(WATCH_DEFAULT_MAX_SERIES) ")",
	  NUMBER(watch.max_series, 1, WATCH_LIMIT_MAX_SERIES), .own = true },
	{ GROUP_WATCH, 0, "dir", "FOLDER", "keep recordings in FOLDER",
	  TEXT(watch.folder, "a folder's name"), .own = true },
	{ GROUP_WATCH, 0, "rotate", "T",
	  "begin a new one every T (default " G_STRINGIFY(WATCH_DEFAULT_ROTATE_MINUTES) "m)",
	  DURATION(watch.rotate_ns), .own = true },
	{ GROUP_WATCH, 0, "max-disk", "SIZE",
	  "delete the oldest beyond SIZE (default " G_STRINGIFY(WATCH_DEFAULT_MAX_DISK_GIB) "G)",
	  .apply = set_max_disk, .own = true },

	{ GROUP_GENERAL, 'h', "help", NULL, "show this help", FLAG(help) },
	{ GROUP_GENERAL, 'V', "version", NULL, "show the version", FLAG(version) },
};

const size_t option_count = G_N_ELEMENTS(option_specs);

char *option_describe(const struct option_spec *option)
{
	GString *help = g_string_new(option->help);

	if (option->choices) {
		g_string_append_printf(help, ": %s", option->choices);
		g_string_replace(help, "|", ", ", 0);
	}
	return g_string_free(help, false);
}
