#include "target/status.h"

#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STATE_FIELD "\nState:\t"
#define PROCESS_FIELD "\nTgid:\t"
#define PARENT_FIELD "\nPPid:\t"

int status_open(uint32_t tid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/status", tid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

bool status_read(int fd, struct status *status)
{
	/* The fields come early. The kernel escapes line ends in the name before them. */
	char text[512];
	ssize_t size = pread(fd, text, sizeof(text) - 1, 0);
	const char *state, *process, *parent;

	if (size <= 0)
		return false;
	text[size] = '\0';
	state = strstr(text, STATE_FIELD);
	process = strstr(text, PROCESS_FIELD);
	parent = strstr(text, PARENT_FIELD);
	if (!state || !process || !parent)
		return false;
	state += strlen(STATE_FIELD);
	status->exited = *state == 'Z' || *state == 'X';
	status->pid = strtoul(process + strlen(PROCESS_FIELD), NULL, 10);
	status->parent = strtoul(parent + strlen(PARENT_FIELD), NULL, 10);
	return status->pid;
}

static uint32_t number_after(const char *text, const char *field)
{
	const char *found = strstr(text, field);

	return found ? strtoul(found + strlen(field), NULL, 10) : 0;
}

bool status_read_names(uint32_t tid, struct status_names *names)
{
	g_autofree char *status_path = g_strdup_printf("/proc/%u/status", tid);
	g_autofree char *comm_path = g_strdup_printf("/proc/%u/comm", tid);
	g_autofree char *status = NULL, *comm = NULL;
	size_t length;

	if (!g_file_get_contents(status_path, &status, NULL, NULL) ||
	    !g_file_get_contents(comm_path, &comm, &length, NULL))
		return false;
	*names = (struct status_names){ .uid = number_after(status, "\nUid:\t"),
					.thread_count = number_after(status, "\nThreads:\t") };
	/* This leaves out the line's end. */
	g_strlcpy(names->comm, comm, MIN(length, sizeof(names->comm)));
	return true;
}

bool status_has_ended(int fd)
{
	struct status status;

	return !status_read(fd, &status) || status.exited;
}

bool status_of(uint32_t tid, struct status *status)
{
	int fd = status_open(tid);
	bool found;

	if (fd < 0)
		return false;
	found = status_read(fd, status);
	close(fd);
	return found;
}

uint32_t status_process_of(uint32_t tid)
{
	struct status status;

	return status_of(tid, &status) ? status.pid : 0;
}

uint64_t status_pid_namespace(uint32_t tid)
{
	struct stat identity;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/ns/pid", tid);
	return stat(path, &identity) ? 0 : identity.st_ino;
}

bool status_is_foreign(void)
{
	char self[16] = "";

	/* The link has no target where we have no id. */
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0)
		return !access("/proc/1", F_OK);
	return strtol(self, NULL, 10) != getpid();
}

/*
 * The vector begins with a type below 2^32 in the process's own words, and a value that is not 0.
 */
bool status_is_native(uint32_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/auxv", pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	uint64_t type = 0;

	if (fd < 0)
		return false;
	if (read(fd, &type, sizeof(type)) != sizeof(type))
		type = 0;
	close(fd);
	return type && type <= UINT32_MAX;
}
