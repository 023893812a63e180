/*
 * Keeps its own mmap_lock for minutes, as a thread that is starved of CPU time does. One thread
 * fills a large mapping, which takes that lock, at the lowest priority and beside a thread that
 * spins. The lock is let go when the process is killed.
 */
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "stall.h"

#define MAPPING_BYTES (700UL << 20)
#define BEGUN_PAGES 1000

static void move_to_last_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sysconf(_SC_NPROCESSORS_ONLN) - 1, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
}

static void *fill(void *unused)
{
	(void)unused;
	return mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

static long count_faults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt;
}

int main(void)
{
	pthread_t filler;

	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	setvbuf(stdout, NULL, _IONBF, 0);
	move_to_last_cpu();
	filler = spawn(fill, NULL);
	while (count_faults() < BEGUN_PAGES)
		usleep(1000);
	pthread_setschedparam(filler, SCHED_IDLE, &(struct sched_param){ 0 });
	ready();
	for (;;)
		continue;
}
