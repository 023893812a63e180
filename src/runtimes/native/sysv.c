/*
 * System V semaphores. The kernel side announces one with its IPC namespace and the id of its set
 * in the high and low halves of `address`, and its number within the set in `value`.
 */
#include <sys/sem.h>
#include <sys/stat.h>

#include "runtimes/runtime.h"

static int set_of(const struct announced_lock *lock)
{
	return (int)(uint32_t)lock->address;
}

static char *name_semaphore(const struct announced_lock *lock)
{
	return g_strdup_printf("semaphore %u of set %d", lock->value, set_of(lock));
}

/*
 * A semaphore has no owner, but records the last process to change it. If that left it at zero, the
 * process took it. Others may hold it too, and any process may post it.
 */
static struct owner find_last_taker(const struct announced_lock *lock,
				    const struct thread_snapshot *waiter)
{
	struct stat ours;
	int pid;

	if (stat("/proc/self/ns/ipc", &ours) || ours.st_ino != lock->address >> 32)
		return (struct owner){ 0 };
	pid = semctl(set_of(lock), (int)lock->value, GETPID);
	if (pid <= 0 || (uint32_t)pid == waiter->pid ||
	    semctl(set_of(lock), (int)lock->value, GETVAL) != 0)
		return (struct owner){ 0 };
	return (struct owner){ .outer_pid = pid, .is_not_alone = true };
}

static const struct lock_kind semaphore = { "sysv_sem",
					    "semaphore",
					    .idle = true,
					    .identity = IDENTITY_ANNOUNCED,
					    .may_be_lock = true,
					    .is_semaphore = true,
					    .is_sleep = true,
					    .hint = HINT_SYSV_SEMAPHORE,
					    .name = name_semaphore,
					    .find_owner = find_last_taker };

const struct runtime runtime_sysv = {
	.kinds = (const struct lock_kind *const[]){ &semaphore, NULL },
	.system.functions = "semop semtimedop semtimedop64 semtimedop_*",
};
