/* Refuses settings that contradict each other. */
#include "cli/settings.h"

#include <string.h>
#include <unistd.h>

#include "base/error.h"

bool settings_check_trace(const struct settings *settings, GError **error)
{
	const struct trace_options *trace = &settings->trace;
	bool has_ids = trace->pids->len || trace->tids->len;

	if (trace->command && !*trace->command)
		return fail_usage(error,
				  "nothing follows --; give a command to run, or leave it out");
	if (settings->all && has_ids)
		return fail_usage(error,
				  "-a is the whole system, and -p or -t a part; give only one");
	if (trace->command && (settings->all || has_ids))
		return fail_usage(error,
				  "a command is a target of its own; leave out %s, or the "
				  "command (-d sets how long to trace)",
				  settings->all ? "-a" : "-p and -t");
	if (trace->no_children && (trace->children || !trace->pids->len))
		return fail_usage(error, "--no-children narrows -p; give it with -p PID, and "
					 "without --children");
	if (trace->children && trace->tids->len)
		return fail_usage(error, "--children adds whole processes, and -t chooses threads; "
					 "give only one");
	if (trace->children && !trace->pids->len && !trace->command)
		return fail_usage(error,
				  "--children adds the descendants of a process; add -p PID");
	if (trace_probing_option(trace) && trace_budget(trace))
		return fail_usage(
			error,
			"%s must see every call, and --budget would skip some; leave one out",
			trace_probing_option(trace));
	if (trace->sample_hz && !mode_has(trace->mode, SOURCE_ONCPU))
		return fail_usage(error, "-F is how often --oncpu samples; add --oncpu");
	if (trace->min_wait_ns && !mode_has(trace->mode, SOURCE_WAITS | SOURCE_OFFCPU))
		return fail_usage(error, "-m is about waits, and --oncpu has none; leave one out");
	return true;
}

bool settings_check_mode(const struct settings *settings, enum mode mode, GError **error)
{
	enum grouping by = settings->view.by;
	bool off_cpu = mode_has(mode, SOURCE_OFFCPU);
	const char *option = off_cpu ? "offcpu" : "oncpu";

	if (settings->locks_only && !mode_shows_locks(mode))
		return fail_usage(error,
				  "--%s is about locks, and does not work with --%s; "
				  "leave one out",
				  settings->locks_only, option);
	if (!mode_shows_locks(mode) && (by == BY_LOCK || by == BY_HOLDER || by == BY_LAYER))
		return fail_usage(error,
				  "--by %s is about locks; with --%s, choose caller, thread, "
				  "process, cgroup or dso",
				  grouping_names[by], option);
	if (!off_cpu && settings->view.filter.items[FILTER_STATE])
		return fail_usage(error, "--state needs a trace with --offcpu; to choose among "
					 "lock waits, use --layer");
	if (!off_cpu && settings->view.wakers)
		return fail_usage(error, "--wakers needs a trace with --offcpu; for those who keep "
					 "a lock's waiters waiting, use --holders");
	return true;
}

bool settings_check_view(const struct settings *settings, GError **error)
{
	const struct view_options *view = &settings->view;

	if (view->by != BY_NOTHING && !settings->format->has_groups)
		return fail_usage(error, "--by does not work with --%s; use text, --json or --csv",
				  settings->format->name);
	if (settings->format->is_binary && isatty(STDOUT_FILENO) &&
	    (!settings->output_path || !strcmp(settings->output_path, "-")))
		return fail_usage(error, "--%s is binary, and not for a terminal; add -o FILE",
				  settings->format->name);
	if (view->worst && (!settings->format->has_worst || view->by > BY_LOCK))
		return fail_usage(
			error,
			"--worst works with text, --json and --html, and not with --by; leave one out");
	if (view->by > BY_LOCK && view->sort == SORT_GAIN)
		return fail_usage(
			error,
			"a gain is a lock's, and --by sums across locks; leave out -k or --by");
	if (view->by != BY_NOTHING && view->wakers)
		return fail_usage(error, "--by sums over all wakers; leave out --by or --wakers");
	if (view->by == BY_HOLDER && view->sort != SORT_TOTAL)
		return fail_usage(error, "--by holder ranks by the wait caused; leave out -k");
	return true;
}

void settings_clear(struct settings *settings)
{
	g_clear_pointer(&settings->target_options, g_free);
	g_clear_pointer(&settings->operands, g_ptr_array_unref);
	g_clear_pointer(&settings->trace.pids, g_array_unref);
	g_clear_pointer(&settings->trace.programs, g_ptr_array_unref);
	g_clear_pointer(&settings->trace.tids, g_array_unref);
	g_clear_pointer(&settings->trace.cpus, g_array_unref);
	filter_clear(&settings->view.filter);
	g_clear_pointer(&settings->view.as_lock, g_ptr_array_unref);
}
