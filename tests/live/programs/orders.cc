// Takes locks in conflicting orders, one thread after another, so it never hangs. Each argument is
// the name of a scene.
#include <condition_variable>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>

#define FRAME __attribute__((noinline)) static

std::mutex accounts, ledger, guard, forks[4];
std::shared_mutex prices, stock, read_guard, lookup, aliases, gate;
std::mutex guarded[2], tried[2], timed_first, under_readers[2], outer, inner, behind_gate[2];
std::timed_mutex timed_second;
pthread_mutex_t remade[2];

struct Pair {
	char padding[600];
	std::mutex first, second;
};

static void in_thread(const std::function<void()> &work)
{
	std::thread(work).join();
}

template <typename First, typename Second> FRAME void take_both(First &first, Second &second)
{
	std::lock_guard<First> one(first);
	std::lock_guard<Second> other(second);
}

FRAME void deposit()
{
	std::lock_guard<std::mutex> one(accounts);
	std::lock_guard<std::mutex> other(ledger);
}

FRAME void audit()
{
	std::lock_guard<std::mutex> one(ledger);
	std::lock_guard<std::mutex> other(accounts);
}

static void two()
{
	in_thread(deposit);
	in_thread(audit);
}

static void four()
{
	for (int i = 0; i < 4; i++)
		in_thread([i] { take_both(forks[i], forks[(i + 1) % 4]); });
}

static void guarded_orders()
{
	for (int i = 0; i < 2; i++)
		in_thread([i] {
			std::lock_guard<std::mutex> all(guard);
			take_both(guarded[i], guarded[1 - i]);
		});
}

static void guard_that_is_only_read()
{
	for (int i = 0; i < 2; i++)
		in_thread([i] {
			std::shared_lock<std::shared_mutex> all(read_guard);
			take_both(under_readers[i], under_readers[1 - i]);
		});
}

static void guard_that_one_writes()
{
	in_thread([] {
		std::shared_lock<std::shared_mutex> all(gate);
		take_both(behind_gate[0], behind_gate[1]);
	});
	in_thread([] {
		std::lock_guard<std::shared_mutex> all(gate);
		take_both(behind_gate[1], behind_gate[0]);
	});
}

static void tries()
{
	in_thread([] { std::scoped_lock both(tried[0], tried[1]); });
	in_thread([] { std::scoped_lock both(tried[1], tried[0]); });
	in_thread([] { take_both(timed_second, timed_first); });
	in_thread([] {
		std::lock_guard<std::mutex> one(timed_first);
		std::unique_lock<std::timed_mutex> other(timed_second,
							 std::chrono::system_clock::now());
	});
}

static void readers()
{
	in_thread([] { std::shared_lock<std::shared_mutex> one(lookup), other(aliases); });
	in_thread([] { std::shared_lock<std::shared_mutex> one(aliases), other(lookup); });
}

static void reader_and_writer()
{
	in_thread([] { std::shared_lock<std::shared_mutex> one(prices), other(stock); });
	in_thread([] { take_both(stock, prices); });
}

// Nothing but the allocator hears of the end of a std::mutex.
static void freed()
{
	const void *former = nullptr;

	for (int i = 0; i < 2; i++) {
		auto pair = std::make_unique<Pair>();

		if (former && former != pair.get() && !std::getenv("TSAN_OPTIONS"))
			std::abort();
		former = pair.get();
		take_both(i ? pair->first : pair->second, i ? pair->second : pair->first);
	}
}

static void heap()
{
	auto pair = std::make_unique<Pair>();

	in_thread([&] { take_both(pair->first, pair->second); });
	auto neighbour = std::make_unique<Pair>();

	take_both(neighbour->first, neighbour->second);
	neighbour.reset();
	in_thread([&] { take_both(pair->second, pair->first); });
}

static void destroyed()
{
	for (int i = 0; i < 2; i++) {
		for (int m = 0; m < 2; m++)
			pthread_mutex_init(&remade[m], nullptr);
		pthread_mutex_lock(&remade[i]);
		pthread_mutex_lock(&remade[1 - i]);
		for (int m = 0; m < 2; m++) {
			pthread_mutex_unlock(&remade[m]);
			pthread_mutex_destroy(&remade[m]);
		}
	}
}

// The wait gives up the outer lock, and takes it again under the inner.
static void condvar()
{
	std::condition_variable never;
	std::unique_lock<std::mutex> one(outer);
	std::lock_guard<std::mutex> other(inner);

	never.wait_for(one, std::chrono::milliseconds(1));
}

int main(int argc, char **argv)
{
	const std::map<std::string, void (*)()> scenes = {
		{ "pause", [] { std::this_thread::sleep_for(std::chrono::milliseconds(500)); } },
		{ "deposit", deposit },
		{ "audit", audit },
		{ "two", two },
		{ "four", four },
		{ "guarded", guarded_orders },
		{ "read-guard", guard_that_is_only_read },
		{ "write-guard", guard_that_one_writes },
		{ "tries", tries },
		{ "readers", readers },
		{ "reader-and-writer", reader_and_writer },
		{ "freed", freed },
		{ "heap", heap },
		{ "destroyed", destroyed },
		{ "condvar", condvar },
	};

	for (int i = 1; i < argc; i++)
		scenes.at(argv[i])();
}
