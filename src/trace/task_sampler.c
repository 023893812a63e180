/*
 * The thread and its owner each have a reference to the sampler, and the last to let go frees it.
 * The mutex is never held during a reading.
 */
#include "trace/task_sampler.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/each.h"
#include "base/kernel_clock.h"

#define SHORTEST_PERIOD_NS 5e6
#define LONGEST_PERIOD_NS 2e8
/* Each period is drawn from within this part of its mean, so that it keeps in step with no work. */
#define PERIOD_SPREAD 0.25
/* A reading's cost counts for this part of the running mean. */
#define COST_WEIGHT 0.1
/* Past this many that the reader has not taken, sampling waits for it. */
#define MOST_SIGHTINGS 262144

struct task_sampler {
	int memory_fd;
	double allowed_cpus;
	struct go_queues *queues;

	GMutex mutex; /* for the rest */
	GArray *sightings;
	struct go_census census;
	bool is_stopped;
};

static void clear_sighting(void *sighting)
{
	g_clear_pointer(&((struct task_sighting *)sighting)->parked, g_atomic_rc_box_release);
}

static void clear_sampler(void *data)
{
	struct task_sampler *sampler = data;

	g_array_unref(sampler->sightings);
	go_queues_destroy(sampler->queues);
	if (sampler->memory_fd >= 0)
		close(sampler->memory_fd);
}

/* Returns false once the sampler has been stopped. */
static bool sample(struct task_sampler *sampler)
{
	g_autoptr(remote_t) memory = remote_create_direct(sampler->memory_fd);
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct task_sighting));
	struct go_census census =
		go_queues_sample(sampler->queues, memory, kernel_clock_now_ns(), found);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampler->mutex);

	g_array_append_vals(sampler->sightings, found->data, found->len);
	census.wait_ns += sampler->census.wait_ns;
	sampler->census = census;
	return !sampler->is_stopped;
}

static bool is_backed_up(struct task_sampler *sampler)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampler->mutex);

	return sampler->sightings->len > MOST_SIGHTINGS && !sampler->is_stopped;
}

static void *run(void *data)
{
	struct task_sampler *sampler = data;
	double cost_ns = 0, used_ns = 0;
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	do {
		double period_ns = CLAMP(cost_ns / sampler->allowed_cpus, SHORTEST_PERIOD_NS,
					 LONGEST_PERIOD_NS);
		double before_ns = used_ns;

		do
			g_usleep(period_ns / 1000 *
				 (1 + g_random_double_range(-PERIOD_SPREAD, PERIOD_SPREAD)));
		while (is_backed_up(sampler));
		used_ns = kernel_clock_thread_ns();
		cost_ns += (used_ns - before_ns - cost_ns) * COST_WEIGHT;
	} while (sample(sampler));
	g_atomic_rc_box_release_full(sampler, clear_sampler);
	return NULL;
}

struct task_sampler *task_sampler_start(uint32_t pid, const struct go_sync *sync,
					double allowed_cpus)
{
	struct task_sampler *sampler = g_atomic_rc_box_new0(struct task_sampler);
	g_autofree char *path = g_strdup_printf("/proc/%u/mem", pid);
	struct task_sighting end_of_all = { TASK_END, .time_ns = kernel_clock_now_ns() };
	GThread *thread = NULL;

	sampler->memory_fd = open(path, O_RDONLY | O_CLOEXEC);
	sampler->allowed_cpus = allowed_cpus;
	sampler->queues = go_queues_create(go_sync_copy(sync), end_of_all.time_ns);
	sampler->sightings = g_array_new(false, false, sizeof(struct task_sighting));
	g_array_set_clear_func(sampler->sightings, clear_sighting);
	g_array_append_val(sampler->sightings, end_of_all);
	if (sampler->memory_fd >= 0 && go_sync_semaphores(sync).table)
		thread = g_thread_try_new("tasks", run, g_atomic_rc_box_acquire(sampler), NULL);
	if (thread) {
		g_thread_unref(thread);
		return sampler;
	}
	if (sampler->memory_fd >= 0 && go_sync_semaphores(sync).table)
		g_atomic_rc_box_release(sampler);
	g_atomic_rc_box_release_full(sampler, clear_sampler);
	return NULL;
}

void task_sampler_stop(struct task_sampler *sampler)
{
	g_mutex_lock(&sampler->mutex);
	sampler->is_stopped = true;
	g_mutex_unlock(&sampler->mutex);
	g_atomic_rc_box_release_full(sampler, clear_sampler);
}

void task_sampler_take(struct task_sampler *sampler, uint64_t until_ns,
		       void (*handle)(void *context, struct task_sighting *sighting), void *context)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampler->mutex);
	guint taken = 0;

	FOR_EACH (struct task_sighting, sighting, sampler->sightings) {
		if (sighting->time_ns > until_ns)
			break;
		handle(context, sighting);
		taken++;
	}
	g_array_remove_range(sampler->sightings, 0, taken);
}

struct go_census task_sampler_census(struct task_sampler *sampler)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sampler->mutex);
	struct go_census census = sampler->census;

	sampler->census.wait_ns = 0;
	return census;
}
