#include "capture/uprobes.h"

#include <bpf/bpf.h>

#include "lockprof.skel.h"

static void detach(void *link)
{
	bpf_link__destroy(link);
}

GPtrArray *uprobes_new_links(void)
{
	return g_ptr_array_new_with_free_func(detach);
}

/* The kernel takes a probe out of the process when its descriptor closes, even at a SIGKILL. */
int uprobes_attach(struct lockprof_bpf *skeleton, uint32_t pid, int file, const GArray *points,
		   enum probe_role role, GPtrArray *links)
{
	const struct bpf_program *programs[PROBE_ROLE_COUNT] = {
		[PROBE_RETURN] = skeleton->progs.on_go_return,
		[PROBE_WAIT] = skeleton->progs.on_go_wait,
		[PROBE_RELEASE] = skeleton->progs.on_go_release,
	};
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);

	for (guint i = 0; i < points->len; i++) {
		const struct probe_point *point = &g_array_index(points, struct probe_point, i);
		struct bpf_uprobe_opts options = { .sz = sizeof(options),
						   .bpf_cookie = point->cookie.bits };
		struct bpf_link *link;

		if (point->role != role)
			continue;
		link = bpf_program__attach_uprobe_opts(programs[role], (pid_t)pid, path,
						       point->file_offset, &options);
		if (!link)
			return errno;
		g_ptr_array_add(links, link);
	}
	return 0;
}

void uprobes_work(struct lockprof_bpf *skeleton, uint32_t weight, uint64_t until_ns)
{
	skeleton->data->control.weighted_until_ns = until_ns;
	skeleton->data->control.goroutine_weight = weight;
	__atomic_store_n(&skeleton->data->control.probes_rest, false, __ATOMIC_SEQ_CST);
}

void uprobes_rest(struct lockprof_bpf *skeleton)
{
	__atomic_store_n(&skeleton->data->control.probes_rest, true, __ATOMIC_SEQ_CST);
}

void uprobes_sweep(struct lockprof_bpf *skeleton, struct sweep sweep)
{
	struct bpf_test_run_opts run = { .sz = sizeof(run),
					 .ctx_in = &sweep,
					 .ctx_size_in = sizeof(sweep) };

	if (!__atomic_load_n(&skeleton->data->control.goroutine_weight, __ATOMIC_RELAXED))
		return;
	for (sweep.first_slot = 0; sweep.first_slot < GOROUTINE_SLOTS;
	     sweep.first_slot += SWEEP_SLOTS)
		bpf_prog_test_run_opts(bpf_program__fd(skeleton->progs.on_go_sweep), &run);
}
