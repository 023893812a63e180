/*
 * Finds most features by a name in the kernel's BTF. What the types cannot show, such as
 * privileges, lockdown and whether fentry is allowed, is found by loading a tiny program.
 */
#include "capture/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

#define KERNEL_HOLDS_LIMIT "not allowed; --holds times kernel mutexes only with fentry or kprobes"
#define KPROBE_EVENTS "/sys/bus/event_source/devices/kprobe"

const struct feature_info feature_infos[FEATURE_COUNT] = {
	[FEATURE_CONTENTION] = { "contention", "the lock contention tracepoints",
				 .cost = "kernel locks are not traced: that needs Linux 5.19 or later" },
	[FEATURE_RELEASE] = { .name = "release", .what = "the contended_release tracepoint" },
	[FEATURE_SLABS] = { .name = "slabs", .what = "the slab caches of kernel locks" },
	[FEATURE_FIND_VMA] = { "find_vma", "the bpf_find_vma helper",
			       .cost = "a lock in shared memory is listed once for each process: merging "
				       "them needs Linux 5.17 or later" },
	[FEATURE_SYSCALLS] = { "syscalls", "the system call tracepoints",
			       .cost = "user locks are not traced: that needs a kernel with tracepoints on "
				       "system calls" },
	[FEATURE_CALL_EVENTS] = { .name = "call_events",
				  .what = "the trace events of single system calls" },
	[FEATURE_SAMPLING] = { "sampling", "CPU sampling",
			       .cost = "user spinlocks and the stacks of running holders are not seen: "
				       "that needs perf events, and root or CAP_PERFMON" },
	[FEATURE_FILE_EVENTS] = { "file_events", "the file lock tracepoints",
				  .cost = "a program that polls for a file lock shows no wait for it: that needs a kernel with the filelock tracepoints" },
	/* A report says what is missing without them, if it has met a Go program. */
	[FEATURE_UPROBES] = { "uprobes", "probes in programs", NULL,
			      "Go's mutexes, --holds, --lock-order, --switch-on and --switch-off need "
			      "probes in programs; use a kernel with CONFIG_UPROBE_EVENTS" },
	[FEATURE_FENTRY] = { "fentry", "fentry programs", NULL, KERNEL_HOLDS_LIMIT },
	[FEATURE_KPROBES] = { "kprobes", "kprobes", NULL, KERNEL_HOLDS_LIMIT },
};

/* Each is a type or a function that the kernel's BTF has with the feature, and not without it. */
static const char *const proofs[FEATURE_COUNT] = {
	[FEATURE_CONTENTION] = "btf_trace_contention_begin",
	[FEATURE_RELEASE] = "btf_trace_contended_release",
	[FEATURE_SLABS] = "bpf_get_kmem_cache",
	[FEATURE_FIND_VMA] = "btf_bpf_find_vma",
	[FEATURE_SYSCALLS] = "btf_trace_sys_enter",
	[FEATURE_CALL_EVENTS] = "btf_trace_sys_enter",
	[FEATURE_SAMPLING] = "btf_bpf_perf_prog_read_value",
	[FEATURE_FILE_EVENTS] = "btf_trace_flock_lock_inode",
	[FEATURE_UPROBES] = "uprobe_opcode_t",
	[FEATURE_FENTRY] = "btf_trace_contention_begin",
	[FEATURE_KPROBES] = "btf_trace_contention_begin",
};

/* Returns 0, or a negative errno. */
static int try_program(const struct bpf_insn *program, size_t count)
{
	int fd;

	libbpf_set_print(NULL);
	fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", program, count, NULL);
	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

bool features_may_load(GError **error)
{
	/* r0 = 0; exit */
	const struct bpf_insn program[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	int code = -try_program(program, G_N_ELEMENTS(program));

	if (!code)
		return true;
	if (code == EPERM || code == EACCES)
		return fail(error,
			    "no permission to load BPF programs; run lockprof with sudo or with "
			    "CAP_BPF and CAP_PERFMON, in a container too (see lockprof doctor)");
	return fail(error, "cannot load BPF programs: %s; %s", g_strerror(code),
		    code == EMFILE ? "raise ulimit -n"
		    : code == ENOMEM
			    ? "raise the memory limit"
			    : "use a kernel with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS");
}

/* Lockdown takes the helper away. Its mode is in securityfs, but that is often not mounted. */
bool features_may_read_kernel(GError **error)
{
	/* bpf_probe_read_kernel(r10 - 8, 8, NULL); exit */
	const struct bpf_insn program[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_X,
		  .dst_reg = BPF_REG_1,
		  .src_reg = BPF_REG_10 },
		{ .code = BPF_ALU64 | BPF_ADD | BPF_K, .dst_reg = BPF_REG_1, .imm = -8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 8 },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ .code = BPF_JMP | BPF_EXIT },
	};

	return try_program(program, G_N_ELEMENTS(program)) != -EINVAL ||
	       fail(error, FEATURES_LOCKED_DOWN);
}

static bool may_attach_fentry(int function_id)
{
	/* r0 = 0; exit */
	const struct bpf_insn program[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	struct bpf_prog_load_opts options = { .sz = sizeof(options),
					      .expected_attach_type = BPF_TRACE_FENTRY,
					      .attach_btf_id = function_id };
	int fd = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", program, G_N_ELEMENTS(program),
			       &options);
	int link = fd < 0 ? -1 : bpf_raw_tracepoint_open(NULL, fd);

	if (link >= 0)
		close(link);
	if (fd >= 0)
		close(fd);
	return link >= 0;
}

/* A kernel that debugs its locks has other functions. This one is the least called of the four. */
void features_try_kernel_probes(struct features *features)
{
	int function_id = libbpf_find_vmlinux_btf_id("mutex_lock_killable", BPF_TRACE_FENTRY);

	features->has[FEATURE_KPROBES] &= function_id > 0 && !access(KPROBE_EVENTS, F_OK);
	features->has[FEATURE_FENTRY] =
		features->has[FEATURE_FENTRY] && function_id > 0 && may_attach_fentry(function_id);
}

static bool switch_off(struct features *features, GError **error)
{
	g_auto(GStrv) names = g_strsplit(g_getenv("LOCKPROF_WITHOUT") ?: "", ",", 0);

	for (char **name = names; *name; name++) {
		int i = 0;

		while (i < FEATURE_COUNT && strcmp(*name, feature_infos[i].name))
			i++;
		if (i == FEATURE_COUNT)
			return fail_usage(error,
					  "LOCKPROF_WITHOUT: there is no feature '%s'; lockprof "
					  "doctor lists them",
					  *name);
		features->has[i] = false;
	}
	return true;
}

bool features_find(struct features *features, GError **error)
{
	struct btf *btf;
	bool is_recent;

	libbpf_set_print(NULL);
	btf = btf__parse_raw(FEATURES_BTF_PATH);
	if (!btf)
		return fail(error,
			    "cannot read the kernel's BTF (" FEATURES_BTF_PATH "): %s; use a "
			    "kernel built with CONFIG_DEBUG_INFO_BTF=y, and mount /sys",
			    g_strerror(errno));
	for (int i = 0; i < FEATURE_COUNT; i++)
		features->has[i] = btf__find_by_name(btf, proofs[i]) > 0;
	/* Tracepoints that are guarded by SRCU's fast readers leave preemption on. */
	features->preempts_hooks =
		btf__find_by_name_kind(btf, "tracepoint_srcu_srcu_data", BTF_KIND_VAR) > 0 &&
		btf__find_by_name_kind(btf, "srcu_ctr", BTF_KIND_STRUCT) > 0;
	is_recent = btf__find_by_name_kind(btf, "btf_bpf_task_pt_regs", BTF_KIND_TYPEDEF) > 0;
	btf__free(btf);
	if (!is_recent)
		return fail(
			error,
			"this kernel lacks the bpf_task_pt_regs helper; use Linux 5.15 or later");
	return switch_off(features, error);
}

bool features_probe(struct features *features, GError **error)
{
	return features_may_load(error) && features_find(features, error) &&
	       features_may_read_kernel(error);
}
