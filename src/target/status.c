/* Reads and parses the small files of a thread under /proc. */
#include "target/status.h"

#include "base/kernel_clock.h"

#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/ids.h"

#define STATE_FIELD "\nState:\t"
#define PARENT_FIELD "\nPPid:\t"

char *status_read_file(uint32_t tid, const char *name)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/%s", tid, name);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? g_steal_pointer(&text) : NULL;
}

static uint32_t number_after(const char *text, const char *field)
{
	const char *found = strstr(text, field);

	return found ? strtoul(found + strlen(field), NULL, 10) : 0;
}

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
	const char *state;

	if (size <= 0)
		return false;
	text[size] = '\0';
	state = strstr(text, STATE_FIELD);
	if (!state || !strstr(text, PARENT_FIELD))
		return false;
	state += strlen(STATE_FIELD);
	status->exited = *state == 'Z' || *state == 'X';
	status->pid = number_after(text, "\nTgid:\t");
	status->parent = number_after(text, PARENT_FIELD);
	return status->pid;
}

bool status_read_names(uint32_t tid, struct status_names *names)
{
	g_autofree char *status = status_read_file(tid, "status");
	g_autofree char *comm = status ? status_read_file(tid, "comm") : NULL;

	if (!comm)
		return false;
	*names = (struct status_names){ .uid = number_after(status, "\nUid:\t"),
					.thread_count = number_after(status, "\nThreads:\t") };
	/* This leaves out the line's end. */
	g_strlcpy(names->comm, comm, MIN(strlen(comm), sizeof(names->comm)));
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
 * The auxiliary vector begins with a type and a value that is not 0. In a 32-bit process both fit
 * in the first 64 bits, which then read as more than any type.
 */
static bool is_native(uint32_t pid)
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

GArray *status_list_processes(void)
{
	g_autoptr(GDir) folder = g_dir_open("/proc", 0, NULL);
	GArray *pids = ids_create();
	const char *name;

	while (folder && (name = g_dir_read_name(folder))) {
		uint32_t pid = strtoul(name, NULL, 10);

		if (pid && pid != (uint32_t)getpid())
			g_array_append_val(pids, pid);
	}
	return pids;
}

/* The line has its id in each namespace, and the innermost comes last. */
static bool has_inner_pid(uint32_t pid, uint32_t inner_pid)
{
	g_autofree char *status = status_read_file(pid, "status");
	g_autofree char *ending = g_strdup_printf("\t%u\nNSpgid:", inner_pid);

	return status && strstr(status, ending);
}

uint32_t status_find_neighbour(uint32_t neighbour, uint32_t inner_pid)
{
	g_autoptr(GArray) pids = status_list_processes();
	uint64_t namespace = status_pid_namespace(neighbour);

	FOR_EACH (const uint32_t, pid, pids)
		if (status_pid_namespace(*pid) == namespace && has_inner_pid(*pid, inner_pid))
			return *pid;
	return 0;
}

bool status_are_native(const GArray *pids)
{
	for (guint i = 0; i < pids->len; i++)
		if (!is_native(g_array_index(pids, uint32_t, i)))
			return false;
	return true;
}

uint32_t status_inner_pid(uint32_t pid)
{
	g_autofree char *status = status_read_file(pid, "status");
	char *line = status ? strstr(status, "\nNSpid:\t") : NULL;

	if (!line)
		return pid;
	*strchrnul(line + 1, '\n') = '\0';
	return strtoul(strrchr(line, '\t'), NULL, 10);
}

int64_t status_clock_offset_ns(uint32_t pid)
{
	g_autofree char *text = status_read_file(pid, "timens_offsets");

	return kernel_clock_parse_offset_ns(text);
}
