/*
 * Opens a perf event for the entry and the exit of each call that may be a wait or a wake. Their
 * ids are read from tracefs, and the programs are attached to the events by an ioctl.
 */
#include "capture/call_events.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/mount.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdlib.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Only the first of these calls has its events in every kernel. */
static const char *const calls[] = { "futex",	   "restart_syscall", "futex_waitv",
				     "futex_wait", "futex_wake",      "sched_yield" };

#define EVENTS (2 * G_N_ELEMENTS(calls))

/* This has each call's entry and then its exit, or -1 where the kernel has no such event. */
struct call_events {
	int fds[EVENTS];
};

/*
 * A mount that is attached nowhere is seen by no one, and goes with its descriptor. glibc has
 * functions for these calls only from 2.36.
 */
static int open_tracefs(void)
{
	int root = open("/sys/kernel/tracing", O_PATH | O_CLOEXEC), context;

	if (root >= 0 && !faccessat(root, "events", F_OK, 0))
		return root;
	if (root >= 0)
		close(root);
	context = syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	if (context < 0)
		return -1;
	root = syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0)
		       ? -1
		       : syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	close(context);
	return root;
}

/* Returns 0 if there is no such event. */
static uint64_t event_id(int tracefs, size_t index)
{
	g_autofree char *path = g_strdup_printf("events/syscalls/sys_%s_%s/id",
						index % 2 ? "exit" : "enter", calls[index / 2]);
	int fd = openat(tracefs, path, O_RDONLY | O_CLOEXEC);
	char text[32] = "";

	if (fd < 0)
		return 0;
	if (read(fd, text, sizeof(text) - 1) < 0)
		text[0] = 0;
	close(fd);
	return strtoull(text, NULL, 10);
}

/*
 * An event's programs run on every CPU, even if the event itself is never enabled. It is a CPU's,
 * as one task's event would have the kernel call perf at every context switch.
 */
static int open_event(uint64_t id)
{
	struct perf_event_attr attributes = { .size = sizeof(attributes),
					      .type = PERF_TYPE_TRACEPOINT,
					      .config = id,
					      .disabled = 1 };

	return syscall(SYS_perf_event_open, &attributes, -1, sched_getcpu(), -1,
		       PERF_FLAG_FD_CLOEXEC);
}

struct call_events *call_events_open(void)
{
	struct call_events *events = g_new(struct call_events, 1);
	int tracefs = open_tracefs();
	bool is_whole = tracefs >= 0;

	for (size_t i = 0; i < EVENTS; i++) {
		uint64_t id = is_whole ? event_id(tracefs, i) : 0;

		events->fds[i] = id ? open_event(id) : -1;
		is_whole &= id ? events->fds[i] >= 0 : i >= 2;
	}
	if (tracefs >= 0)
		close(tracefs);
	if (!is_whole)
		g_clear_pointer(&events, call_events_destroy);
	return events;
}

bool call_events_attach(struct call_events *events, int enter_program_fd, int exit_program_fd)
{
	for (size_t i = 0; i < EVENTS; i++)
		if (events->fds[i] >= 0 && ioctl(events->fds[i], PERF_EVENT_IOC_SET_BPF,
						 i % 2 ? exit_program_fd : enter_program_fd))
			return false;
	return true;
}

/* Keeps only the events, whose descriptors rise, and ends once the parent has let go of them. */
static void outlive_parent(const struct call_events *events, const int *pipe_fds)
{
	int next = 1;
	char byte;

	close(pipe_fds[1]);
	if (dup2(pipe_fds[0], STDIN_FILENO) < 0)
		_exit(0);
	for (size_t i = 0; i < EVENTS; i++) {
		if (events->fds[i] >= next) {
			close_range(next, events->fds[i] - 1, 0);
			next = events->fds[i] + 1;
		}
	}
	close_range(next, ~0U, 0);
	_exit(read(STDIN_FILENO, &byte, 1) < 0);
}

/*
 * The last close of each event waits for RCU, which comes to a second in all. That is left to a
 * child, so that the report need not wait. Until then the programs run, and find the trace over.
 */
void call_events_destroy(struct call_events *events)
{
	int pipe_fds[2];
	bool has_pipe;

	if (!events)
		return;
	has_pipe = events->fds[0] >= 0 && !pipe2(pipe_fds, O_CLOEXEC);
	if (has_pipe && !fork())
		outlive_parent(events, pipe_fds);
	for (size_t i = 0; i < EVENTS; i++)
		if (events->fds[i] >= 0)
			close(events->fds[i]);
	if (has_pipe) {
		close(pipe_fds[0]);
		close(pipe_fds[1]);
	}
	g_free(events);
}
