/* One lock in shared memory, which every process sees at an address of its own. */
#include "harness/workload.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct scoreboard {
	pthread_mutex_t lock;
	struct meter waits;
};

FRAME void scoreboard_update(struct scoreboard *board)
{
	METERED(&board->waits, pthread_mutex_lock(&board->lock));
	sleep_us(1000);
	pthread_mutex_unlock(&board->lock);
	NO_TAIL_CALL();
}

FRAME void serve_clients(struct scoreboard *board)
{
	while (workload_running()) {
		scoreboard_update(board);
		sleep_us(200);
	}
}

/* The parent keeps every mapping, so no two calls return the same address. */
static struct scoreboard *scoreboard_map(int fd)
{
	void *board =
		mmap(NULL, sizeof(struct scoreboard), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	workload_check(board == MAP_FAILED ? errno : 0, "map shared memory");
	return board;
}

static struct scoreboard *scoreboard_create(int fd)
{
	pthread_mutexattr_t attributes;
	struct scoreboard *board;

	workload_check(ftruncate(fd, sizeof(*board)) ? errno : 0, "size shared memory");
	board = scoreboard_map(fd);
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	workload_check(pthread_mutex_init(&board->lock, &attributes), "create a shared mutex");
	pthread_mutexattr_destroy(&attributes);
	return board;
}

static void start_server(struct scoreboard *board)
{
	pid_t child = fork();

	workload_check(child < 0 ? errno : 0, "start a process");
	if (child > 0)
		return;
	/* A parent that is killed with the lock held would leave this process waiting for ever. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	serve_clients(board);
	_exit(0);
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "a process-shared mutex, mapped at a different address in each process",
		.threads_are = "processes",
		.threads = 3,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);
	int fd = memfd_create("scoreboard", MFD_CLOEXEC);
	struct scoreboard *board;

	workload_check(fd < 0 ? errno : 0, "create shared memory");
	board = scoreboard_create(fd);
	for (int i = 1; i < options.threads; i++)
		start_server(scoreboard_map(fd));
	serve_clients(board);
	while (wait(NULL) > 0)
		;
	truth_print(&board->waits,
		    "lock=* layer=user type=pthread_mutex mappings=%d "
		    "waiter=scoreboard_update holder=scoreboard_update timing=exact",
		    options.threads);
	return 0;
}
