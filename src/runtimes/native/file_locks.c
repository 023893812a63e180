/* flock, POSIX and OFD locks. Linux lists those that are held in /proc/locks. */
#include "runtimes/native/file_locks.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/each.h"
#include "target/status.h"

/* As the kernel packs a device's number for its own use. */
#define MINOR_BITS 20

struct held_lock {
	char type[16];
	char access[16];
	int pid; /* that took it; -1 for an OFD lock */
	unsigned int major, minor;
	uint64_t inode, first_byte, last_byte;
};

/* "1: POSIX  ADVISORY  WRITE 731 fe:00:4047 0 EOF". A waiter's line has "->" in it, and fails. */
static bool parse(const char *line, struct held_lock *held)
{
	held->last_byte = UINT64_MAX;
	// NOLINTNEXTLINE(cert-err34-c): the kernel prints these from numbers of the same sizes.
	return sscanf(line, "%*d: %15s %*s %15s %d %x:%x:%" SCNu64 " %" SCNu64 " %" SCNu64,
		      held->type, held->access, &held->pid, &held->major, &held->minor,
		      &held->inode, &held->first_byte, &held->last_byte) >= 7;
}

/*
 * Whether a held lock blocks the waiter, whose `address` is a byte that it wants and could not
 * have.
 */
static bool is_in_the_way(const struct held_lock *held, const struct announced_lock *lock,
			  const struct thread_snapshot *waiter)
{
	bool is_posix = !strcmp(held->type, "POSIX");

	if (lock->hint == HINT_FLOCK ? strcmp(held->type, "FLOCK") != 0
				     : !is_posix && strcmp(held->type, "OFDLCK") != 0)
		return false;
	if (is_posix && lock->hint != HINT_OFD_LOCK && (uint32_t)held->pid == waiter->pid)
		return false;
	return held->inode == lock->address &&
	       (held->major << MINOR_BITS | held->minor) == lock->value &&
	       held->first_byte <= waiter->address && waiter->address <= held->last_byte &&
	       !(waiter->wait_flags & WAIT_READ && !strcmp(held->access, "READ"));
}

/* Looks through the lines of a file in /proc that begin with `prefix`. */
static bool find_in_file(const char *path, const char *prefix, const struct announced_lock *lock,
			 const struct thread_snapshot *waiter, struct held_lock *held)
{
	g_autofree char *text = NULL;
	char *rest = NULL;

	if (!g_file_get_contents(path, &text, NULL, NULL))
		return false;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
		if (g_str_has_prefix(line, prefix) && parse(line + strlen(prefix), held) &&
		    is_in_the_way(held, lock, waiter))
			return true;
	return false;
}

/* A descriptor's fdinfo lists the locks of its open file. */
static bool holds(uint32_t pid, const struct announced_lock *lock,
		  const struct thread_snapshot *waiter)
{
	g_autofree char *folder = g_strdup_printf("/proc/%u/fdinfo", pid);
	g_autoptr(GDir) descriptors = g_dir_open(folder, 0, NULL);
	struct held_lock held;
	const char *name;

	while (descriptors && (name = g_dir_read_name(descriptors))) {
		g_autofree char *path = g_build_filename(folder, name, NULL);

		if (find_in_file(path, "lock:", lock, waiter, &held))
			return true;
	}
	return false;
}

/* The waiter's own process comes last, as it may only have inherited the descriptor. */
static uint32_t search_processes(const struct announced_lock *lock,
				 const struct thread_snapshot *waiter)
{
	g_autoptr(GArray) pids = status_list_processes();

	FOR_EACH (const uint32_t, pid, pids)
		if (*pid != waiter->pid && holds(*pid, lock, waiter))
			return *pid;
	return holds(waiter->pid, lock, waiter) ? waiter->pid : 0;
}

/*
 * A flock or an OFD lock belongs to an open file, which can outlive the process that locked it, as
 * after a shell's "flock 9". A search is costly, so its result is tried first for the next waiter.
 */
struct owner file_locks_find_owner(const struct announced_lock *lock,
				   const struct thread_snapshot *waiter)
{
	static uint32_t last_found;
	struct held_lock held;

	if (!find_in_file("/proc/locks", "", lock, waiter, &held))
		return (struct owner){ 0 };
	if (held.pid > 0 && (!strcmp(held.type, "POSIX") || holds(held.pid, lock, waiter)))
		return (struct owner){ .outer_pid = held.pid };
	if (last_found == waiter->pid || !holds(last_found, lock, waiter))
		last_found = search_processes(lock, waiter);
	return (struct owner){ .outer_pid = last_found };
}

/* Finds the process's line among the waiters, which are "1: -> FLOCK ..." with any indent. */
static bool find_wanted(uint32_t pid, struct held_lock *wanted)
{
	g_autofree char *text = NULL;
	char *rest = NULL;

	if (!g_file_get_contents("/proc/locks", &text, NULL, NULL))
		return false;
	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		char *arrow = strstr(line, "->");

		if (arrow)
			arrow[0] = arrow[1] = ' ';
		if (arrow && parse(line, wanted) && (uint32_t)wanted->pid == pid)
			return true;
	}
	return false;
}

static bool identify_sleep(G_GNUC_UNUSED struct space *space, G_GNUC_UNUSED const char *process,
			   struct thread_snapshot *sleeper, struct lock_record *lock)
{
	g_autofree char *link = NULL, *path = NULL;
	struct held_lock wanted;

	if ((sleeper->call_number != SYS_flock && sleeper->call_number != SYS_fcntl) ||
	    !find_wanted(sleeper->pid, &wanted))
		return false;
	link = g_strdup_printf("/proc/%u/fd/%d", sleeper->pid, (int)sleeper->call_arguments[0]);
	path = g_file_read_link(link, NULL);
	if (path && *path == '/')
		g_strlcpy(lock->file_name,
			  strlen(path) < sizeof(lock->file_name) ? path : strrchr(path, '/') + 1,
			  sizeof(lock->file_name));
	lock->hint = sleeper->call_number == SYS_flock ? HINT_FLOCK : HINT_POSIX_LOCK;
	lock->address = wanted.inode;
	lock->value = wanted.major << MINOR_BITS | wanted.minor;
	sleeper->address = wanted.first_byte;
	sleeper->wait_flags =
		WAIT_OF(WAIT_KIND_FILE_LOCK) | (strcmp(wanted.access, "READ") ? 0 : WAIT_READ);
	return true;
}

static char *name_by_path(const struct announced_lock *lock)
{
	return g_strdup(lock->file_name);
}

#define FILE_LOCK(type, noun, its_hint)                                                            \
	{                                                                                          \
		type, noun, .identity = IDENTITY_ANNOUNCED, .is_sleep = true, .hint = (its_hint),  \
			    .has_readers = true, .name = name_by_path,                             \
			    .find_owner = file_locks_find_owner                                    \
	}

static const struct lock_kind kind_flock = FILE_LOCK("flock", "flock", HINT_FLOCK);
static const struct lock_kind kind_posix = FILE_LOCK("posix_lock", "POSIX lock", HINT_POSIX_LOCK);
static const struct lock_kind kind_ofd = FILE_LOCK("ofd_lock", "OFD lock", HINT_OFD_LOCK);

const struct runtime runtime_file_locks = {
	.kinds = (const struct lock_kind *const[]){ &kind_flock, &kind_posix, &kind_ofd, NULL },
	.identify_sleep = identify_sleep,
	.system.functions = "flock fcntl fcntl64 fcntl64_* lockf lockf64",
};
