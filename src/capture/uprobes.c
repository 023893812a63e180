/*
 * Chooses the program for each kind of probe, and has probe_sets.h place it. Go's probes are then
 * steered through the programs' `control`, and their open waits are booked by running a program for
 * one batch of slots after another.
 */
#include "capture/uprobes.h"

#include <bpf/bpf.h>

#include "lockprof.skel.h"

GPtrArray *uprobes_new_links(void)
{
	return g_ptr_array_new_with_free_func((GDestroyNotify)probe_set_detach);
}

static int attach(const struct bpf_program *program, uint32_t pid, int file, const GArray *probes,
		  GPtrArray *links)
{
	struct probe_set *set = probes->len ? probe_set_attach(program, pid, file, probes) : NULL;

	if (set)
		g_ptr_array_add(links, set);
	return set || !probes->len ? 0 : errno;
}

int uprobes_attach_calls(struct lockprof_bpf *skeleton, enum probed_call call, uint32_t pid,
			 int file, const GArray *probes, GPtrArray *links)
{
	return attach(call == PROBED_SWITCH ? skeleton->progs.on_switch_call
					    : skeleton->progs.on_lock_call,
		      pid, file, probes, links);
}

int uprobes_attach(struct lockprof_bpf *skeleton, uint32_t pid, int file, const GArray *points,
		   enum probe_role role, GPtrArray *links)
{
	const struct bpf_program *programs[PROBE_ROLE_COUNT] = {
		[PROBE_RETURN] = skeleton->progs.on_go_return,
		[PROBE_WAIT] = skeleton->progs.on_go_wait,
		[PROBE_RELEASE] = skeleton->progs.on_go_release,
	};
	g_autoptr(GArray) probes = g_array_new(false, false, sizeof(struct probe));

	for (guint i = 0; i < points->len; i++) {
		const struct probe_point *point = &g_array_index(points, struct probe_point, i);

		if (point->role == role)
			g_array_append_vals(
				probes, &(struct probe){ point->file_offset, point->cookie.bits },
				1);
	}
	return attach(programs[role], pid, file, probes, links);
}

void uprobes_work(struct lockprof_bpf *skeleton)
{
	skeleton->data->control.has_go_probes = true;
	__atomic_store_n(&skeleton->data->control.probes_rest, false, __ATOMIC_SEQ_CST);
}

void uprobes_rest(struct lockprof_bpf *skeleton)
{
	__atomic_store_n(&skeleton->data->control.probes_rest, true, __ATOMIC_SEQ_CST);
}

void uprobes_give_examples(struct lockprof_bpf *skeleton, bool are_examples)
{
	__atomic_store_n(&skeleton->data->control.samples_tasks, are_examples, __ATOMIC_SEQ_CST);
}

void uprobes_begin_listing(struct lockprof_bpf *skeleton)
{
	__atomic_fetch_add(&skeleton->data->control.goroutine_lists, 1, __ATOMIC_SEQ_CST);
}

void uprobes_sweep(struct lockprof_bpf *skeleton, struct sweep sweep)
{
	struct bpf_test_run_opts run = { .sz = sizeof(run),
					 .ctx_in = &sweep,
					 .ctx_size_in = sizeof(sweep) };

	if (!__atomic_load_n(&skeleton->data->control.has_go_probes, __ATOMIC_RELAXED))
		return;
	for (sweep.first_slot = 0; sweep.first_slot < TASK_SLOTS; sweep.first_slot += SWEEP_SLOTS)
		bpf_prog_test_run_opts(bpf_program__fd(skeleton->progs.on_go_sweep), &run);
}
