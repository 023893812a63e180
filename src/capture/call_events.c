#include "capture/call_events.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Only the first is in every kernel. */
static const char *const calls[] = { "futex", "restart_syscall", "futex_waitv", "futex_wait",
				     "futex_wake" };

#define EVENTS (2 * G_N_ELEMENTS(calls))

/* Each call's entry, then its exit; -1 where there is none. */
struct call_events {
	int event_fds[EVENTS];
	int link_fds[EVENTS];
};

/* A mount that is attached nowhere is seen by no one, and goes with its descriptor. */
static int open_tracefs(void)
{
	int root = open("/sys/kernel/tracing", O_PATH | O_CLOEXEC), context;

	if (root >= 0 && !faccessat(root, "events", F_OK, 0))
		return root;
	if (root >= 0)
		close(root);
	context = fsopen("tracefs", FSOPEN_CLOEXEC);
	if (context < 0)
		return -1;
	root = fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0)
		       ? -1
		       : fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	close(context);
	return root;
}

/* 0 if there is no such event. */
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

/* An event's programs run on every CPU, even if the event itself is never enabled. */
static int open_event(uint64_t id)
{
	struct perf_event_attr attributes = { .size = sizeof(attributes),
					      .type = PERF_TYPE_TRACEPOINT,
					      .config = id,
					      .disabled = 1 };

	return syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

struct call_events *call_events_open(void)
{
	struct call_events *events = g_new(struct call_events, 1);
	int tracefs = open_tracefs();
	bool is_whole = tracefs >= 0;

	for (size_t i = 0; i < EVENTS; i++) {
		uint64_t id = is_whole ? event_id(tracefs, i) : 0;

		events->link_fds[i] = -1;
		events->event_fds[i] = id ? open_event(id) : -1;
		is_whole &= id ? events->event_fds[i] >= 0 : i >= 2;
	}
	if (tracefs >= 0)
		close(tracefs);
	if (!is_whole)
		g_clear_pointer(&events, call_events_destroy);
	return events;
}

bool call_events_attach(struct call_events *events, int enter_program_fd, int exit_program_fd)
{
	for (size_t i = 0; i < EVENTS; i++) {
		if (events->event_fds[i] < 0)
			continue;
		events->link_fds[i] = bpf_link_create(i % 2 ? exit_program_fd : enter_program_fd,
						      events->event_fds[i], BPF_PERF_EVENT, NULL);
		if (events->link_fds[i] < 0)
			return false;
	}
	return true;
}

void call_events_destroy(struct call_events *events)
{
	for (size_t i = 0; events && i < EVENTS; i++) {
		if (events->link_fds[i] >= 0)
			close(events->link_fds[i]);
		if (events->event_fds[i] >= 0)
			close(events->event_fds[i]);
	}
	g_free(events);
}
