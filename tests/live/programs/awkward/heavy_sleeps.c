/*
 * Gives the scheduler's hook as much work as a program can: deep stacks of wide frames, a long line
 * of waiters for a file lock, and an SQLite busy handler in a process with many descriptors, each
 * of a file with many locks. The argument is that file.
 */
#include <fcntl.h>
#include <sys/file.h>

#include "stall.h"

#define DEPTH 300
#define FRAME_BYTES 1100
#define DESCRIPTORS 1000
#define RANGES 300
#define QUEUED_THREADS 600
#define SLEEPS 200

static const char *path;

/* lockprof knows SQLite's busy handler by its name. */
FRAME void sqliteDefaultBusyCallback(void)
{
	usleep(5000);
	NO_TAIL_CALL();
}

FRAME void descend(int depth)
{
	volatile char frame[FRAME_BYTES];

	frame[0] = 0;
	if (depth)
		descend(depth - 1);
	for (int i = 0; !depth && i < SLEEPS; i++)
		sqliteDefaultBusyCallback();
	frame[FRAME_BYTES - 1] = frame[0];
}

static void *queue_up(void *unused)
{
	int fd = open(path, O_RDONLY);

	flock(fd, LOCK_EX);
	close(fd);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t queued[QUEUED_THREADS];
	int fd;

	path = argv[argc - 1];
	fd = open(path, O_RDWR | O_CREAT, 0600);
	for (long i = 0; i < RANGES; i++)
		if (fcntl(fd, F_SETLK,
			  &(struct flock){
				  .l_type = F_WRLCK, .l_start = 1000 + 2 * i, .l_len = 1 }))
			abort();
	for (int i = 0; i < DESCRIPTORS; i++)
		if (dup(fd) < 0)
			abort();
	descend(DEPTH);
	flock(fd, LOCK_EX);
	for (int i = 0; i < QUEUED_THREADS; i++)
		queued[i] = spawn(queue_up, NULL);
	sleep(1);
	flock(fd, LOCK_UN);
	for (int i = 0; i < QUEUED_THREADS; i++)
		pthread_join(queued[i], NULL);
	return 0;
}
