// Usage: library_locks locks|pool, on Abseil unless it is built with -DTBB or -DOPENMP.
// locks: two locks, each with a slow holder and quick ones, among threads that wait for work. It
// prints how long each function has waited. pool: busy workers that share nothing.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>
#include <unistd.h>
#include <vector>

// NOLINTBEGIN(cert-err58-cpp, bugprone-macro-parentheses)

#define FRAME __attribute__((noinline))

using Clock = std::chrono::steady_clock;

static std::atomic<bool> stopping;

[[maybe_unused]] static void compute(int steps)
{
	for (int i = 0; i < steps; i++)
		asm volatile("");
}

#if !TBB && !OPENMP
#include <absl/synchronization/blocking_counter.h>
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>

static absl::Mutex cache_lock, index_lock, queue_lock;
#define WITH_CACHE if (absl::MutexLock guard(&cache_lock); true)
#define WITH_INDEX if (absl::WriterMutexLock guard(&index_lock); true)

static void start_idle_threads()
{
	static absl::CondVar has_work;
	static absl::Notification notice;
	static absl::BlockingCounter counter(1);
	static bool is_ready;
	void (*const waits[])() = {
		[] { queue_lock.Lock(), has_work.Wait(&queue_lock); },
		[] { queue_lock.Lock(), queue_lock.Await(absl::Condition(&is_ready)); },
		[] { queue_lock.LockWhen(absl::Condition(&is_ready)), pause(); },
		[] { notice.WaitForNotification(); },
		[] { counter.Wait(); },
	};

	for (auto wait : waits)
		std::thread(wait).detach();
}

static void run_pool()
{
}
#elif TBB
#include <oneapi/tbb/concurrent_queue.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/mutex.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/rw_mutex.h>

static tbb::global_control workers(tbb::global_control::max_allowed_parallelism, 6);
static tbb::task_arena arena(6);
static tbb::mutex cache_lock;
static tbb::rw_mutex index_lock;
#define WITH_CACHE if (tbb::mutex::scoped_lock guard(cache_lock); true)
#define WITH_INDEX if (tbb::rw_mutex::scoped_lock guard(index_lock); true)

static void run_pool()
{
	arena.execute([] { tbb::parallel_for(0, 24, [](int i) { compute(20000 * i); }); });
}

static void start_idle_threads()
{
	static tbb::concurrent_bounded_queue<int> jobs;

	run_pool();
	std::thread([job = 0]() mutable { jobs.pop(job); }).detach();
}
#elif OPENMP
#include <omp.h>

static omp_lock_t index_lock;
#define WITH_CACHE _Pragma("omp critical(cache)")
#define WITH_INDEX                                                                                 \
	for (bool held = (omp_set_lock(&index_lock), true); held;                                  \
	     omp_unset_lock(&index_lock), held = false)

static void run_pool()
{
#pragma omp parallel num_threads(6)
	{
#pragma omp for schedule(dynamic)
		for (int i = 0; i < 24; i++)
			compute(20000 * i);
		compute(100000 * omp_get_thread_num());
	}
}

static void start_idle_threads()
{
	omp_init_lock(&index_lock);
	run_pool();
}
#endif

#define USER(name, locked, hold_us)                                                                \
	FRAME static void name(std::atomic<long> &waited_ns)                                       \
	{                                                                                          \
		auto begin = Clock::now();                                                         \
		locked                                                                             \
		{                                                                                  \
			waited_ns += std::chrono::nanoseconds(Clock::now() - begin).count();       \
			if (hold_us)                                                               \
				usleep(hold_us);                                                   \
		}                                                                                  \
		asm volatile(""); /* no tail call */                                               \
	}

USER(refresh_cache, WITH_CACHE, 10000)
USER(read_cache, WITH_CACHE, 0)
USER(rebuild_index, WITH_INDEX, 7300)
USER(read_index, WITH_INDEX, 0)

// NOLINTEND(cert-err58-cpp, bugprone-macro-parentheses)

static void contend()
{
	static std::atomic<long> cache_ns, index_ns;
	std::vector<std::thread> threads;
	auto start = [&](void (*use)(std::atomic<long> &), std::atomic<long> *waited_ns) {
		threads.emplace_back([=] {
			for (; !stopping; usleep(1000))
				use(*waited_ns);
		});
	};

	start_idle_threads();
	for (auto use : { refresh_cache, read_cache, read_cache, read_cache })
		start(use, &cache_ns);
	for (auto use : { rebuild_index, read_index })
		start(use, &index_ns);
	usleep(1500000);
	stopping = true;
	for (auto &thread : threads)
		thread.join();
	fprintf(stderr, "cache_ns=%ld index_ns=%ld\n", cache_ns.load(), index_ns.load());
}

int main(int, char **argv)
{
	auto end = Clock::now() + std::chrono::seconds(1);

	if (!strcmp(argv[1], "locks"))
		contend();
	else
		for (; Clock::now() < end; usleep(1000))
			run_pool();
	_exit(0);
}
