/* What the running kernel offers. Each is probed; none is read from a version. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define FEATURES_BTF_PATH "/sys/kernel/btf/vmlinux"
#define FEATURES_LOCKED_DOWN                                                                       \
	"the kernel is locked down, so BPF may not read its memory; boot with "                    \
	"lockdown=integrity in place of lockdown=confidentiality"

enum feature {
	FEATURE_CONTENTION,
	/*
	 * Attaching to this tracepoint rewrites every spin unlock in the kernel, and runs the
	 * handler under any contended spinlock on the machine. Only --exact uses it.
	 */
	FEATURE_RELEASE,
	FEATURE_SLABS,
	FEATURE_FIND_VMA,
	FEATURE_SYSCALLS,
	FEATURE_CALL_EVENTS,
	FEATURE_SAMPLING,
	FEATURE_FILE_EVENTS,
	FEATURE_UPROBES,
	FEATURE_FENTRY,
	FEATURE_KPROBES,
	FEATURE_COUNT
};

struct feature_info {
	const char *name; /* as LOCKPROF_WITHOUT lists it */
	const char *what;
	/* This says what is lost without it, and the remedy. It is NULL if nothing much is. */
	const char *cost;
	/* This is said instead where only some options are the worse without it. */
	const char *limit;
};

extern const struct feature_info feature_infos[FEATURE_COUNT];

struct features {
	bool has[FEATURE_COUNT];
	/*
	 * The kernel can preempt the hooks of system calls, so they need spares: see
	 * bpf/hooks/calls.bpf.c.
	 */
	bool preempts_hooks;
};

/*
 * Fails, with the remedy, if no tracing is possible. The features named in the environment variable
 * LOCKPROF_WITHOUT, with commas between them, are taken to be missing.
 */
bool features_probe(struct features *features, GError **error);

/* The kernel's types do not show whether it allows fentry and kprobes. This tries them. */
void features_try_kernel_probes(struct features *features);

/*
 * These are the three steps of features_probe(). features_find() needs no privileges, and the last
 * needs the first to have passed.
 */
bool features_may_load(GError **error);
bool features_find(struct features *features, GError **error);
bool features_may_read_kernel(GError **error);
