/*
 * Each read is made by a worker thread, which the caller abandons at the deadline. All reads go
 * through /proc, where the kernel waits for mmap_lock killably: a stuck thread cannot keep lockprof
 * from exiting. process_vm_readv() gives no such promise.
 */
#include "target/peek.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "target/status.h"

#define DEADLINE_US (500 * G_TIME_SPAN_MILLISECOND)
/* Starting a thread costs several reads, which come in bursts. */
#define LINGER_US (200 * G_TIME_SPAN_MILLISECOND)
#define WORKER_STACK_BYTES (256 * 1024)

/* The worker touches nothing of the caller's, who may be long gone when it wakes. */
struct job {
	bool (*read)(struct job *job, uint32_t tid);
	uint32_t tid;
	uint64_t address;
	uint64_t size_bytes;
	uint64_t *parts; /* of memory, where each has that size */
	uint32_t part_count;

	char *bytes;
	int fd;
	bool succeeded;

	/* Under `mutex`. */
	bool done;
	bool abandoned; /* the worker frees it */
	uint32_t stuck_pid;
};

/* A stuck worker outlives every object of its caller's, so these are the process's. */
static GMutex mutex;
static GCond finished;
static GSList *abandoned_jobs;
static GCond offered;
static GQueue offers; /* no more than there are idle workers */
static guint idle_workers;

static void job_free(struct job *job)
{
	if (job->fd >= 0)
		close(job->fd);
	g_free(job->parts);
	g_free(job->bytes);
	g_free(job);
}

static bool read_maps(struct job *job, uint32_t tid)
{
	g_autofree char *text = status_read_file(tid, "maps");

	if (!text || !*text)
		return false;
	job->bytes = g_steal_pointer(&text);
	return true;
}

static bool read_title(struct job *job, uint32_t tid)
{
	job->bytes = status_read_file(tid, "cmdline");
	return job->bytes;
}

static bool read_part(int fd, uint64_t start, char *bytes, uint64_t size_bytes)
{
	uint64_t page_bytes = getpagesize();
	bool any = false;

	for (uint64_t at = 0; at < size_bytes;) {
		uint64_t address = start + at;
		ssize_t size = pread(fd, bytes + at, size_bytes - at, (off_t)address);

		any = any || size > 0;
		at += size > 0 ? (uint64_t)size : page_bytes - address % page_bytes;
	}
	return any;
}

static bool read_memory(struct job *job, uint32_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/mem", tid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool any = false;

	if (fd < 0)
		return false;
	if (!job->bytes)
		job->bytes = g_malloc0_n(job->part_count, job->size_bytes);
	for (uint32_t i = 0; i < job->part_count; i++)
		any |= read_part(fd, job->parts[i], job->bytes + i * job->size_bytes,
				 job->size_bytes);
	close(fd);
	return any;
}

static bool open_mapped_file(struct job *job, uint32_t tid)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid,
						job->address, job->address + job->size_bytes);

	job->fd = open(path, O_PATH | O_CLOEXEC);
	return job->fd >= 0;
}

static bool has_exited(uint32_t tid)
{
	struct status status;

	return !status_of(tid, &status) || status.exited;
}

/* A leader that has exited has no address space, though the other threads go on in it. */
static bool read_through_live_thread(struct job *job)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/task", job->tid);
	g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
	const char *name;

	while (threads && (name = g_dir_read_name(threads))) {
		uint32_t tid = strtoul(name, NULL, 10);

		if (tid == job->tid)
			continue;
		if (job->read(job, tid))
			return true;
		if (!has_exited(tid))
			break;
	}
	return false;
}

/* With the mutex held. NULL if none comes. */
static struct job *await_next_job(void)
{
	int64_t deadline_us = g_get_monotonic_time() + LINGER_US;

	idle_workers++;
	while (g_queue_is_empty(&offers) && g_cond_wait_until(&offered, &mutex, deadline_us))
		continue;
	idle_workers--;
	return g_queue_pop_head(&offers);
}

static void *work(void *first_job)
{
	for (struct job *job = first_job; job;) {
		job->succeeded = job->read(job, job->tid) || read_through_live_thread(job);
		g_mutex_lock(&mutex);
		job->done = true;
		abandoned_jobs = g_slist_remove(abandoned_jobs, job);
		if (job->abandoned)
			job_free(job);
		g_cond_broadcast(&finished);
		job = await_next_job();
		g_mutex_unlock(&mutex);
	}
	return NULL;
}

static bool start_worker(struct job *job)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all, old;
	int code;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
	/* A Ctrl-C that the kernel handed to a stuck worker would never be seen. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	code = pthread_create(&thread, &attributes, work, job);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	pthread_attr_destroy(&attributes);
	return !code;
}

static bool hand_over(struct job *job)
{
	if (idle_workers == offers.length)
		return start_worker(job);
	g_queue_push_tail(&offers, job);
	g_cond_signal(&offered);
	return true;
}

static bool is_stuck(uint32_t tid)
{
	uint32_t pid = abandoned_jobs ? status_process_of(tid) : 0;

	for (GSList *item = abandoned_jobs; pid && item; item = item->next)
		if (((struct job *)item->data)->stuck_pid == pid)
			return true;
	return false;
}

bool peek_is_stuck(uint32_t tid)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&mutex);

	(void)locked;
	return is_stuck(tid);
}

/* Returns the job with its results, for the caller to free; NULL if it failed or is stuck. */
static struct job *run(struct job request)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&mutex);
	int64_t deadline_us = g_get_monotonic_time() + DEADLINE_US;
	struct job *job = g_memdup2(&request, sizeof(request));

	(void)locked;
	job->fd = -1;
	if (is_stuck(job->tid) || !hand_over(job)) {
		job_free(job);
		return NULL;
	}
	while (!job->done && g_cond_wait_until(&finished, &mutex, deadline_us))
		continue;
	if (!job->done) {
		job->abandoned = true;
		job->stuck_pid = status_process_of(job->tid);
		abandoned_jobs = g_slist_prepend(abandoned_jobs, job);
		return NULL;
	}
	if (!job->succeeded)
		g_clear_pointer(&job, job_free);
	return job;
}

static char *run_for_text(struct job request)
{
	struct job *job = run(request);
	char *text;

	if (!job)
		return NULL;
	text = g_steal_pointer(&job->bytes);
	job_free(job);
	return text;
}

char *peek_maps(uint32_t pid)
{
	return run_for_text((struct job){ .read = read_maps, .tid = pid });
}

char *peek_title(uint32_t pid)
{
	return run_for_text((struct job){ .read = read_title, .tid = pid });
}

bool peek_parts(uint32_t tid, const uint64_t *addresses, uint32_t count, void *buffer,
		size_t part_bytes)
{
	struct job *job =
		run((struct job){ .read = read_memory,
				  .tid = tid,
				  .size_bytes = part_bytes,
				  .parts = g_memdup2(addresses, count * sizeof(*addresses)),
				  .part_count = count });

	if (!job) {
		memset(buffer, 0, count * part_bytes);
		return false;
	}
	memcpy(buffer, job->bytes, count * part_bytes);
	job_free(job);
	return true;
}

int peek_mapped_file(uint32_t pid, uint64_t start, uint64_t end)
{
	struct job *job = run((struct job){ .read = open_mapped_file,
					    .tid = pid,
					    .address = start,
					    .size_bytes = end - start });
	int fd;

	if (!job)
		return -1;
	fd = job->fd;
	job->fd = -1;
	job_free(job);
	return fd;
}
