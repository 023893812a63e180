#include "capture/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

#include "profile/error.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

const struct feature_info feature_infos[FEATURE_COUNT] = {
	[FEATURE_CONTENTION] = { "contention", "the lock contention tracepoints",
				 "kernel locks are not traced: that needs Linux 5.19 or later" },
	[FEATURE_RELEASE] = { "release", "the contended_release tracepoint", NULL },
	[FEATURE_FIND_VMA] = { "find_vma", "the bpf_find_vma helper",
			       "a lock in shared memory is listed once for each process: merging "
			       "them needs Linux 5.17 or later" },
	[FEATURE_SYSCALLS] = { "syscalls", "the system call tracepoints",
			       "user locks are not traced: that needs a kernel with tracepoints on "
			       "system calls" },
	[FEATURE_SAMPLING] = { "sampling", "CPU sampling",
			       "user spinlocks and the stacks of running holders are not seen: "
			       "that needs perf events, and root or CAP_PERFMON" },
};

/* A type that the kernel's BTF has with the feature, and not without it. */
static const char *const proofs[FEATURE_COUNT] = {
	[FEATURE_CONTENTION] = "btf_trace_contention_begin",
	[FEATURE_RELEASE] = "btf_trace_contended_release",
	[FEATURE_FIND_VMA] = "btf_bpf_find_vma",
	[FEATURE_SYSCALLS] = "btf_trace_sys_enter",
	[FEATURE_SAMPLING] = "btf_bpf_perf_prog_read_value",
};

static bool may_trace(GError **error)
{
	/* r0 = 0; exit */
	const struct bpf_insn program[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", program,
			       G_N_ELEMENTS(program), NULL);

	if (fd >= 0) {
		close(fd);
		return true;
	}
	if (fd == -EPERM || fd == -EACCES)
		return fail(error,
			    "no permission to load BPF programs; run lockprof with sudo, or in "
			    "a container that is privileged");
	return fail(error, "cannot load BPF programs: %s; %s", g_strerror(-fd),
		    fd == -EMFILE   ? "raise ulimit -n"
		    : fd == -ENOMEM ? "raise the memory limit"
				    : "use a kernel with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS");
}

bool features_probe(struct features *features, GError **error)
{
	const char *setting = g_getenv("LOCKPROF_WITHOUT");
	g_auto(GStrv) without = g_strsplit(setting ? setting : "", ",", 0);
	struct btf *btf;
	bool is_recent;

	libbpf_set_print(NULL);
	if (!may_trace(error))
		return false;
	btf = btf__parse_raw(BTF_PATH);
	if (!btf)
		return fail(error,
			    "cannot read the kernel's BTF (" BTF_PATH "): %s; use a kernel "
			    "built with CONFIG_DEBUG_INFO_BTF=y, and mount /sys",
			    g_strerror(errno));
	for (int i = 0; i < FEATURE_COUNT; i++)
		features->has[i] = btf__find_by_name_kind(btf, proofs[i], BTF_KIND_TYPEDEF) > 0 &&
				   !g_strv_contains((const char **)without, feature_infos[i].name);
	is_recent = btf__find_by_name_kind(btf, "btf_bpf_task_pt_regs", BTF_KIND_TYPEDEF) > 0;
	btf__free(btf);
	return is_recent ||
	       fail(error,
		    "this kernel lacks the bpf_task_pt_regs helper; use Linux 5.15 or later");
}
