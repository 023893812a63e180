/* Chooses, attaches and detaches the BPF programs, by the table in choose_programs(). */
#include "capture/hooks.h"

#include <bpf/bpf.h>

#include "capture/call_events.h"
#include "capture/cpu_clocks.h"
#include "capture/probe_sets.h"
#include "capture/setup.h"
#include "lockprof.skel.h"

/*
 * The sampler's period lies between these parts of its mean above or below that. The mean itself is
 * a round number, which a program's timers may well have.
 */
#define LEAST_TICK_OFFSET 0.05
#define MOST_TICK_OFFSET 0.12

/* A row covers the programs whose names begin with its prefix. The first row that fits counts. */
struct hook {
	const char *prefix;
	enum hook_group group;
	bool is_needed;
};

struct hooks {
	struct lockprof_bpf *skeleton;
	int cpus;
	enum hook_group *groups; /* This has the group of each of the skeleton's programs. */
	bool is_attached[HOOK_GROUP_COUNT];
	/* Each of these may be NULL. */
	struct call_events *call_events;
	struct call_events *spare_events;
	struct cpu_clocks *samples;
	struct cpu_clocks *ticks;
	GPtrArray *closers; /* Each of these threads detaches one program. */
};

static void join_closer(void *thread)
{
	g_thread_join(thread);
}

/* The events of single calls take a second to close, which is too slow for a budget's bursts. */
static void open_call_events(struct hooks *hooks, const struct capture_plan *plan)
{
	struct config *config = &hooks->skeleton->rodata->config;

	if (config->user_waits && plan->is_all_native && !config->roster_entries &&
	    plan->features->has[FEATURE_CALL_EVENTS])
		hooks->call_events = call_events_open();
	if (hooks->call_events && config->preempts_hooks)
		hooks->spare_events = call_events_open();
	config->has_call_events = !!hooks->call_events;
}

static void choose_programs(struct hooks *hooks, const struct capture_plan *plan)
{
	const struct bpf_object_skeleton *all = hooks->skeleton->skeleton;
	const struct config *config = &hooks->skeleton->rodata->config;
	const bool *has = plan->features->has;
	bool all_calls = config->user_waits && !hooks->call_events;
	bool kernel_holds = setup_times_kernel_holds(plan);
	const struct hook table[] = {
		{ "on_exec", HOOKS_THREADS,
		  config->follows_holds || config->command_pid || config->roster_entries ||
			  config->workers || trace_has_scope(plan->options) },
		{ "on_exit_of_thread", HOOKS_THREADS, config->roster_entries },
		{ "on_holdings_scan", HOOKS_THREADS, config->times_holds },
		{ "on_holder_exit", HOOKS_THREADS, config->times_holds },
		{ "on_syscall_enter_spare", HOOKS_CALLS, all_calls && config->preempts_hooks },
		{ "on_syscall_exit_spare", HOOKS_CALLS, all_calls && config->preempts_hooks },
		{ "on_syscall_", HOOKS_CALLS, all_calls },
		{ "on_futex_enter_spare", HOOKS_CALLS, hooks->spare_events },
		{ "on_futex_exit_spare", HOOKS_CALLS, hooks->spare_events },
		{ "on_futex_", HOOKS_CALLS, hooks->call_events },
		{ "on_flock", HOOKS_FILE_LOCKS, config->user_waits && config->has_file_events },
		{ "on_posix_lock", HOOKS_FILE_LOCKS,
		  config->user_waits && config->has_file_events },
		{ "on_contention_", HOOKS_CONTENTION, config->kernel_waits },
		{ "on_contended_release", HOOKS_CONTENTION,
		  config->kernel_waits && config->has_release_event },
		{ "on_switch_call", HOOKS_OF_PROBES, config->has_switches },
		{ "on_switch", HOOKS_SCHEDULER, config->scheduler || config->offcpu },
		{ "on_waking", HOOKS_SCHEDULER, config->scheduler || config->offcpu },
		{ "on_holder_contention", HOOKS_KERNEL_HOLDS, kernel_holds },
		{ "on_fentry_", HOOKS_KERNEL_HOLDS, kernel_holds && has[FEATURE_FENTRY] },
		{ "on_kprobe_", HOOKS_KERNEL_HOLDS, kernel_holds && !has[FEATURE_FENTRY] },
		{ "on_sample", HOOKS_SAMPLES,
		  config->samples || (config->oncpu && has[FEATURE_SAMPLING]) },
		{ "on_tick", HOOKS_TICKS, config->roster_entries },
		{ "on_go_", HOOKS_OF_PROBES, plan->probes_goroutines },
		{ "on_lock_call", HOOKS_OF_PROBES, config->follows_holds },
		{ "", HOOKS_THREADS, true },
	};

	for (int i = 0; i < all->prog_cnt; i++) {
		const struct hook *hook = table;

		while (!g_str_has_prefix(all->progs[i].name, hook->prefix))
			hook++;
		bpf_program__set_autoload(*all->progs[i].prog, hook->is_needed);
		hooks->groups[i] = hook->group;
	}
	bpf_program__set_autoload(hooks->skeleton->progs.on_mmap_lock_scan,
				  probe_sets_prepare(hooks->skeleton->obj));
}

struct hooks *hooks_create(struct lockprof_bpf *skeleton, const struct capture_plan *plan, int cpus)
{
	struct hooks *hooks = g_new(struct hooks, 1);

	*hooks = (struct hooks){ .skeleton = skeleton,
				 .cpus = cpus,
				 .groups = g_new(enum hook_group, skeleton->skeleton->prog_cnt),
				 .closers = g_ptr_array_new_with_free_func(join_closer) };
	open_call_events(hooks, plan);
	choose_programs(hooks, plan);
	return hooks;
}

void hooks_destroy(struct hooks *hooks)
{
	g_ptr_array_unref(hooks->closers);
	cpu_clocks_destroy(hooks->samples);
	cpu_clocks_destroy(hooks->ticks);
	call_events_destroy(hooks->call_events);
	call_events_destroy(hooks->spare_events);
	g_free(hooks->groups);
	g_free(hooks);
}

static bool attach_to_calls(struct call_events *events, const struct bpf_program *enter,
			    const struct bpf_program *exit)
{
	return !events || call_events_attach(events, bpf_program__fd(enter), bpf_program__fd(exit));
}

static bool start_ticks(struct hooks *hooks)
{
	if (hooks->ticks)
		cpu_clocks_run(hooks->ticks, true);
	else
		hooks->ticks = cpu_clocks_start_few(hooks->skeleton->progs.on_tick, TICK_CLOCKS,
						    TICK_PERIOD_NS);
	return hooks->ticks;
}

/* Programs run in the order of attaching, which is that of their source. So a spare runs second. */
bool hooks_attach(struct hooks *hooks, enum hook_group group)
{
	const struct lockprof_bpf *skeleton = hooks->skeleton;
	const struct bpf_object_skeleton *all = skeleton->skeleton;

	if (hooks->is_attached[group])
		return true;
	if (group == HOOKS_TICKS)
		return hooks->is_attached[group] = start_ticks(hooks);
	g_ptr_array_set_size(hooks->closers, 0);
	if (group == HOOKS_CALLS && hooks->call_events)
		return hooks->is_attached[group] =
			       attach_to_calls(hooks->call_events, skeleton->progs.on_futex_enter,
					       skeleton->progs.on_futex_exit) &&
			       attach_to_calls(hooks->spare_events,
					       skeleton->progs.on_futex_enter_spare,
					       skeleton->progs.on_futex_exit_spare);
	for (int i = 0; i < all->prog_cnt; i++) {
		const struct bpf_program *program = *all->progs[i].prog;

		if (hooks->groups[i] != group || !bpf_program__autoload(program))
			continue;
		if (group == HOOKS_SAMPLES)
			hooks->samples = cpu_clocks_start_busy(
				program, hooks->cpus, skeleton->rodata->config.sample_period_ns);
		else if (!*all->progs[i].link)
			*all->progs[i].link = bpf_program__attach(program);
		hooks->is_attached[group] =
			group == HOOKS_SAMPLES ? !!hooks->samples : !!*all->progs[i].link;
		if (!hooks->is_attached[group])
			return false;
	}
	return true;
}

static void *destroy_link(void *link)
{
	bpf_link__destroy(link);
	return NULL;
}

/* The kernel may wait for a tenth of a second over each program, so each gets a thread. */
void hooks_detach(struct hooks *hooks, enum hook_group group)
{
	const struct bpf_object_skeleton *all = hooks->skeleton->skeleton;

	if (group == HOOKS_SAMPLES)
		g_clear_pointer(&hooks->samples, cpu_clocks_destroy);
	if (group == HOOKS_TICKS && hooks->ticks)
		cpu_clocks_run(hooks->ticks, false);
	for (int i = 0; i < all->prog_cnt; i++) {
		void *link = hooks->groups[i] == group ? g_steal_pointer(all->progs[i].link) : NULL;
		GThread *closer =
			link ? g_thread_try_new("closer", destroy_link, link, NULL) : NULL;

		if (closer)
			g_ptr_array_add(hooks->closers, closer);
		else
			destroy_link(link);
	}
	hooks->is_attached[group] &= group == HOOKS_CALLS && hooks->call_events;
}

bool hooks_are_attached(const struct hooks *hooks, enum hook_group group)
{
	return hooks->is_attached[group];
}

void hooks_follow_cpus(struct hooks *hooks)
{
	if (hooks->samples)
		cpu_clocks_follow(hooks->samples);
}

/* The clocks are set in a row, so that they interrupt together: see bpf/hooks/tick.bpf.c. */
void hooks_set_clocks(struct hooks *hooks, bool is_calm)
{
	const struct config *config = &hooks->skeleton->rodata->config;
	double offset = g_random_double_range(LEAST_TICK_OFFSET, MOST_TICK_OFFSET);
	uint64_t period_ns = config->sample_period_ns;

	if (hooks->is_attached[HOOKS_TICKS]) {
		period_ns = TICK_PERIOD_NS * (1 + (g_random_boolean() ? offset : -offset));
		cpu_clocks_follow(hooks->ticks);
		cpu_clocks_set_period(hooks->ticks, period_ns);
	}
	if (hooks->samples && !config->oncpu) {
		period_ns *= is_calm ? CALM_SAMPLE_PERIODS : 1;
		cpu_clocks_set_period(hooks->samples, period_ns);
		hooks->skeleton->data->control.sample_period_ns = period_ns;
	}
}

struct cpu_clocks *hooks_ticks(const struct hooks *hooks)
{
	return hooks->is_attached[HOOKS_TICKS] ? hooks->ticks : NULL;
}

uint64_t hooks_times_skipped(const struct bpf_program *program)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size_bytes = sizeof(info);

	if (bpf_program__autoload(program))
		bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size_bytes);
	return info.recursion_misses;
}

/* A hook and its spare lose an event only if both are skipped. */
static uint64_t times_made_up_for(const struct bpf_program *first, const struct bpf_program *spare)
{
	return bpf_program__autoload(spare)
		       ? MAX(hooks_times_skipped(first), hooks_times_skipped(spare))
		       : 0;
}

uint64_t hooks_count_missed(const struct hooks *hooks)
{
	const struct lockprof_bpf *skeleton = hooks->skeleton;
	/* These are read first, as the counts keep rising. */
	uint64_t made_up = times_made_up_for(skeleton->progs.on_syscall_enter,
					     skeleton->progs.on_syscall_enter_spare) +
			   times_made_up_for(skeleton->progs.on_syscall_exit,
					     skeleton->progs.on_syscall_exit_spare) +
			   times_made_up_for(skeleton->progs.on_futex_enter,
					     skeleton->progs.on_futex_enter_spare) +
			   times_made_up_for(skeleton->progs.on_futex_exit,
					     skeleton->progs.on_futex_exit_spare);
	struct bpf_program *program;
	uint64_t misses = 0;

	for (program = bpf_object__next_program(skeleton->obj, NULL); program;
	     program = bpf_object__next_program(skeleton->obj, program))
		/* A tick that is skipped only makes the next one stand for longer. */
		misses += program == skeleton->progs.on_tick ? 0 : hooks_times_skipped(program);
	return misses - made_up;
}
