// Usage: std_locks SCENE. One thread holds a standard lock, three wait for it, and the rest idle.
#include <atomic>
#include <barrier>
#include <condition_variable>
#include <future>
#include <latch>
#include <map>
#include <mutex>
#include <semaphore>
#include <shared_mutex>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

namespace shop
{
struct Registry {
	long entries = 0;
	std::mutex plain;
	std::timed_mutex timed;
	std::shared_mutex shared;
};

Registry registry;
std::atomic<bool> stop;

template <auto member> [[gnu::noinline]] void rebuild()
{
	std::lock_guard guard(registry.*member);
	std::this_thread::sleep_for(2ms);
}

template <auto member> [[gnu::noinline]] void look_up()
{
	auto &lock = registry.*member;

	if constexpr (requires { lock.lock_shared(); })
		std::shared_lock{ lock }.unlock();
	else if constexpr (requires { lock.try_lock_for(1s); })
		std::unique_lock{ lock, 10s }.unlock();
	else
		std::unique_lock{ lock }.unlock();
}

template <auto step> void repeat()
{
	while (!stop) {
		step();
		std::this_thread::sleep_for(500us);
	}
}

template <auto member> void run()
{
	std::promise<void> promise;
	std::latch latch(1);
	std::barrier barrier(2);
	std::counting_semaphore<> semaphore(0);
	std::mutex jobs_lock;
	std::condition_variable jobs_ready;
	std::vector<std::jthread> threads;

	threads.emplace_back([future = promise.get_future()] { future.wait(); });
	threads.emplace_back([&] { latch.wait(); });
	threads.emplace_back([&] { barrier.arrive_and_wait(); });
	threads.emplace_back([&] { semaphore.acquire(); });
	threads.emplace_back([] { stop.wait(false); });
	threads.emplace_back([&] {
		std::unique_lock guard(jobs_lock);
		jobs_ready.wait(guard, [] { return stop.load(); });
	});
	threads.emplace_back(repeat<rebuild<member>>);
	for (int i = 0; i < 3; i++)
		threads.emplace_back(repeat<look_up<member>>);
	std::this_thread::sleep_for(400ms);
	{
		std::lock_guard guard(jobs_lock);
		stop = true;
	}
	stop.notify_all();
	jobs_ready.notify_all();
	promise.set_value();
	latch.count_down();
	barrier.arrive_and_drop();
	semaphore.release();
}
} // namespace shop

int main(int argc, char **argv)
{
	using shop::Registry;
	const std::map<std::string, void (*)()> scenes = {
		{ "plain", shop::run<&Registry::plain> },
		{ "timed", shop::run<&Registry::timed> },
		{ "shared", shop::run<&Registry::shared> },
	};
	auto scene = scenes.find(argc == 2 ? argv[1] : "");

	if (scene == scenes.end())
		return 2;
	scene->second();
}
