/* Processes that share a lock which the kernel keeps. One holds it for long, the rest briefly. */
#include "harness/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/wait.h>
#include <unistd.h>

/* Far longer than a try takes, even on an emulated CPU: a poller is nearly always asleep. */
#define POLL_US 20000

enum mode {
	FLOCK,
	POSIX,
	OFD,
	SYSV,
	POLL
};

static enum mode mode;
static char path[] = "/tmp/file_lock.XXXXXX";
static int fd, semaphores;
static struct meter *waits;

static struct flock ranges[] = { { .l_type = F_UNLCK }, { .l_type = F_WRLCK } };
static struct sembuf operations[] = { { .sem_op = 1 }, { .sem_op = -1 } };

/* A macro, so that the calls are made from the frames that the truth line names. */
#define SET_LOCK(is_on)                                                                            \
	do {                                                                                       \
		if (mode == FLOCK)                                                                 \
			flock(fd, (is_on) ? LOCK_EX : LOCK_UN);                                    \
		else if (mode == SYSV)                                                             \
			semop(semaphores, &operations[is_on], 1);                                  \
		else if (mode != POLL)                                                             \
			fcntl(fd, mode == OFD ? F_OFD_SETLKW : F_SETLKW, &ranges[is_on]);          \
		else                                                                               \
			while (fcntl(fd, F_SETLK, &ranges[is_on]) && errno == EAGAIN)              \
				usleep(POLL_US);                                                   \
	} while (0)

FRAME void rewrite_index(void)
{
	METERED(waits, SET_LOCK(true));
	sleep_us(50000);
	SET_LOCK(false);
	NO_TAIL_CALL();
}

FRAME void append_entry(void)
{
	METERED(waits, SET_LOCK(true));
	SET_LOCK(false);
	NO_TAIL_CALL();
}

static void start_process(void (*use_lock)(void))
{
	pid_t child = fork();

	workload_check(child < 0 ? errno : 0, "start a process");
	if (child > 0)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* A flock or an OFD lock is shared by all who share the open file. */
	fd = open(path, O_RDWR);
	workload_check(fd < 0 ? errno : 0, "open the file");
	while (workload_running()) {
		use_lock();
		sleep_us(6000);
	}
	_exit(0);
}

int main(int argc, char **argv)
{
	static const char *const modes[] = { "flock", "posix", "ofd", "sysv", "poll", NULL };
	static const char *const types[] = { "flock", "posix_lock", "ofd_lock", "sysv_sem",
					     "posix_lock" };
	static const struct workload workload = {
		.shows = "a file lock or a System V semaphore, with one slow holder",
		.threads_are = "processes",
		.threads = 4,
		.min_threads = 2,
		.modes = modes,
	};
	struct options options = workload_start(argc, argv, &workload);

	mode = options.mode;
	waits = mmap(NULL, sizeof(*waits), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	workload_check(waits == MAP_FAILED ? errno : 0, "map shared memory");
	workload_check(mkstemp(path) < 0 ? errno : 0, "create a file");
	if (mode == SYSV) {
		semaphores = semget(IPC_PRIVATE, 1, 0600);
		workload_check(semctl(semaphores, 0, SETVAL, 1) ? errno : 0, "create a semaphore");
	}
	for (int i = 0; i < options.threads; i++)
		start_process(i ? append_entry : rewrite_index);
	while (wait(NULL) > 0)
		;
	if (mode == SYSV)
		semctl(semaphores, 0, IPC_RMID);
	unlink(path);
	truth_print(waits,
		    "lock=%s layer=user type=%s waiter=append_entry holder=rewrite_index "
		    "timing=exact",
		    mode == SYSV ? "*" : path, types[mode]);
	return 0;
}
