/*
 * Each process has a set of the files that have been looked at, and the links of its probes.
 * Whenever it maps something new, the files that are not in that set are searched for lock calls
 * and switches. The cost of one hold is measured first, by probing lockprof's own mutex calls.
 */
#include "trace/probes.h"

#include <errno.h>
#include <unistd.h>

#include "base/each.h"
#include "base/error.h"
#include "capture/probe_guard.h"
#include "capture/uprobes.h"
#include "runtimes/native/lock_calls.h"
#include "symbols/functions.h"
#include "target/status.h"

/* Each process may take a hundred descriptors. */
#define MOST_PROCESSES 128
#define CLOSERS 8
/* A hold meets a probe at its call, at its return and at its release. */
#define HITS_PER_HOLD 3

struct probed {
	int status_fd;	   /* see status_open() */
	GHashTable *files; /* a set of the identities of the modules that have been looked at */
	GPtrArray *links;
	GThreadPool *closers;
	bool has_lock_calls;
};

struct switch_function {
	const char *option;
	const char *name; /* or NULL */
	uint64_t cookie;
	bool is_found;
};

struct probes {
	struct capture *capture;
	struct symbols *symbols;
	const struct trace_options *options;
	struct switch_function switches[2];
	GHashTable *processes;	 /* of struct probed, by pid */
	GPtrArray *first_spaces; /* of the targets, until their functions have been checked */
	GThreadPool *closers;	 /* which detach links, as that takes the kernel long */
	uint64_t hold_cost_ns;
	bool has_late_probes;
	bool has_target_without_calls;
};

static void detach(void *links, G_GNUC_UNUSED void *unused)
{
	g_ptr_array_unref(links);
}

static void probed_destroy(void *data)
{
	struct probed *probed = data;

	g_thread_pool_push(probed->closers, probed->links, NULL);
	g_hash_table_unref(probed->files);
	close(probed->status_fd);
	g_free(probed);
}

static int attach_lock_calls(struct probes *probes, uint32_t pid, struct module *module,
			     enum lock_points wanted, GPtrArray *links)
{
	g_autoptr(GArray) points = lock_calls_find(module, wanted);
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct probe));

	FOR_EACH (const struct lock_point, point, points)
		g_array_append_vals(list, &(struct probe){ point->file_offset, point->cookie.bits },
				    1);
	return uprobes_attach_calls(capture_programs(probes->capture), PROBED_LOCK_CALL, pid,
				    module_code_file(module), list, links);
}

/* One function may switch both ways, and then has one probe. */
static void add_switch(GArray *list, struct probe probe)
{
	FOR_EACH (struct probe, known, list) {
		if (known->file_offset == probe.file_offset) {
			known->cookie |= probe.cookie;
			return;
		}
	}
	g_array_append_val(list, probe);
}

static int attach_switches(struct probes *probes, uint32_t pid, struct module *module,
			   GPtrArray *links)
{
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct probe));

	for (size_t s = 0; s < G_N_ELEMENTS(probes->switches); s++) {
		struct switch_function *function = &probes->switches[s];
		g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));

		if (function->name)
			functions_add_named(module, function->name, addresses);
		function->is_found |= addresses->len > 0;
		FOR_EACH (const uint64_t, address, addresses)
			add_switch(list, (struct probe){ functions_find_entry(module, *address, 0),
							 function->cookie });
	}
	return uprobes_attach_calls(capture_programs(probes->capture), PROBED_SWITCH, pid,
				    module_code_file(module), list, links);
}

/* Returns NULL if there are too many. The entry of one that has ended is freed and made anew. */
static struct probed *find_process(struct probes *probes, uint32_t pid)
{
	struct probed *probed = g_hash_table_lookup(probes->processes, GUINT_TO_POINTER(pid));

	if (probed && !status_has_ended(probed->status_fd))
		return probed;
	if (g_hash_table_size(probes->processes) >= MOST_PROCESSES)
		probes_sweep(probes);
	if (g_hash_table_size(probes->processes) >= MOST_PROCESSES)
		return NULL;
	probed = g_new(struct probed, 1);
	*probed = (struct probed){ status_open(pid),
				   g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
				   uprobes_new_links(), probes->closers, false };
	g_hash_table_insert(probes->processes, GUINT_TO_POINTER(pid), probed);
	return probed;
}

/*
 * Returns 0, or an errno. `probed` is what find_process() gave. A probe belongs to a file, so it
 * outlasts an exec.
 */
static int attach_to_new_modules(struct probes *probes, uint32_t pid, struct probed *probed,
				 struct space *space)
{
	const struct trace_options *options = probes->options;
	int code = probed ? 0 : EMFILE;

	for (uint32_t i = 0; !code && i < space_count_modules(space); i++) {
		struct module *module = space_module(space, i);
		guint before = probed->links->len;

		if (!g_hash_table_add(probed->files, g_strdup(module_identity(module))) ||
		    module_code_file(module) < 0)
			continue;
		if (trace_follows_holds(options))
			code = attach_lock_calls(probes, pid, module,
						 options->lock_order ? POINTS_OF_ORDER
								     : POINTS_OF_HOLDS,
						 probed->links);
		probed->has_lock_calls |= probed->links->len > before;
		if (!code)
			code = attach_switches(probes, pid, module, probed->links);
	}
	return code;
}

static void calibrate(struct probes *probes)
{
	struct space *own = space_create(probes->symbols, getpid());
	GPtrArray *links = uprobes_new_links();

	space_load(own);
	/* The program's own file comes last, as it may only wrap libc's calls, as under ASan. */
	for (uint32_t i = space_count_modules(own); !links->len && i--;)
		if (module_code_file(space_module(own, i)) >= 0)
			attach_lock_calls(probes, getpid(), space_module(own, i),
					  POINTS_OF_PLAIN_MUTEX, links);
	if (links->len) {
		probes->hold_cost_ns = uprobes_calibrate(capture_programs(probes->capture));
		capture_set_probe_ns(probes->capture, probes->hold_cost_ns / HITS_PER_HOLD);
	}
	g_thread_pool_push(probes->closers, links, NULL);
	space_destroy(own);
}

struct probes *probes_create(struct capture *capture, struct symbols *symbols,
			     const struct trace_options *options)
{
	struct probes *probes = g_new(struct probes, 1);

	*probes = (struct probes){
		capture,
		symbols,
		options,
		{ { "--switch-on", options->switch_on, SWITCH_ON, false },
		  { "--switch-off", options->switch_off, SWITCH_OFF, false } },
		g_hash_table_new_full(NULL, NULL, NULL, probed_destroy),
		.first_spaces = g_ptr_array_new_with_free_func((GDestroyNotify)space_destroy),
		.closers = g_thread_pool_new(detach, NULL, CLOSERS, false, NULL),
	};
	if (trace_follows_holds(options))
		calibrate(probes);
	return probes;
}

void probes_destroy(struct probes *probes)
{
	g_hash_table_unref(probes->processes);
	g_thread_pool_free(probes->closers, false, true);
	g_ptr_array_unref(probes->first_spaces);
	g_free(probes);
}

bool probes_add_target(struct probes *probes, uint32_t pid, const char *program, GError **error)
{
	struct space *space = space_create(probes->symbols, pid);
	struct probed *probed = find_process(probes, pid);
	int code;

	g_ptr_array_add(probes->first_spaces, space);
	if (program)
		space_map_program(space, program);
	else
		space_load(space);
	code = attach_to_new_modules(probes, pid, probed, space);
	if (code && code != ESRCH) {
		g_autofree char *refusal = probe_guard_explain(code);

		return fail(error, "cannot place probes in process %u: %s", pid, refusal);
	}
	probes->has_target_without_calls |= !code && !probed->has_lock_calls;
	return true;
}

bool probes_check_functions(struct probes *probes, GError **error)
{
	for (size_t i = 0; probes->first_spaces->len && i < G_N_ELEMENTS(probes->switches); i++) {
		const struct switch_function *function = &probes->switches[i];

		if (!function->name || function->is_found)
			continue;

		g_auto(GStrv) nearest =
			functions_list_nearest(probes->first_spaces->pdata[0], function->name);
		g_autofree char *list = g_strjoinv(", ", nearest);

		return fail_usage(
			error,
			"%s %s: the target and its libraries have no such function, or it "
			"was inlined or stripped; %s%s",
			function->option, function->name,
			*nearest ? "the nearest are " : "install their symbols", list);
	}
	g_ptr_array_set_size(probes->first_spaces, 0);
	return true;
}

void probes_update(struct probes *probes, uint32_t pid, struct space *space)
{
	struct probed *probed = find_process(probes, pid);
	bool is_new = !probed || !g_hash_table_size(probed->files);
	guint before = is_new ? 0 : probed->links->len;
	int code = attach_to_new_modules(probes, pid, probed, space);

	if (code && code != ESRCH) {
		g_autofree char *refusal = probe_guard_explain(code);

		space_warn_of_gap(space, GAP_UNPROBED,
				  "the calls of processes that cannot be probed: %s.", refusal);
	}
	probes->has_late_probes |= is_new || probed->links->len > before;
}

static gboolean has_ended(G_GNUC_UNUSED void *pid, void *probed, G_GNUC_UNUSED void *unused)
{
	return status_has_ended(((const struct probed *)probed)->status_fd);
}

void probes_sweep(struct probes *probes)
{
	g_hash_table_foreach_remove(probes->processes, has_ended, NULL);
}

void probes_describe(const struct probes *probes, struct profile *slice)
{
	slice->hold_cost_ns = probes->hold_cost_ns;
	if (probes->has_late_probes)
		profile_warn_of_gap(
			slice, GAP_UNPROBED,
			"the first calls in processes and libraries that began during the trace. "
			"Give such a program as the COMMAND itself.");
	if (trace_follows_holds(probes->options) && probes->has_target_without_calls)
		profile_warn_of_gap(
			slice, GAP_UNPROBED,
			"the locks of a target that has no pthread functions by name, as Go "
			"programs and stripped static ones have not.");
	if (probes->options->holds && !capture_times_kernel_holds(probes->capture))
		profile_warn(slice, "--holds leaves out the kernel's mutexes: that needs a kernel "
				    "that allows fentry or kprobes");
}
