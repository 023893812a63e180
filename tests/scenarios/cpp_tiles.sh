#!/usr/bin/env bash
# truth: Every thread of a 4-thread pool runs a map job that submits tile jobs to the same pool and waits on their futures. No thread is left to run the tiles, so the pool is starved for good.
# state: hung
# names: render_map
cat > tiles.cpp <<'E'
#include <future>
#include <deque>
#include <functional>
#include <unistd.h>
struct ThreadPool {
  std::mutex m; std::condition_variable cv; std::deque<std::packaged_task<int()>> q;
  void worker_loop() { for (;;) { std::unique_lock<std::mutex> l(m); cv.wait(l, [&] { return !q.empty(); });
    auto t = std::move(q.front()); q.pop_front(); l.unlock(); t(); } }
  std::future<int> submit(int (*f)()) { std::lock_guard<std::mutex> l(m); q.emplace_back(f); cv.notify_one(); return q.back().get_future(); }
} pool;
int render_tile() { usleep(2000); return 1; }
int render_map() { usleep(20000); auto top = pool.submit(render_tile), bottom = pool.submit(render_tile); return top.get() + bottom.get(); }
int main() {
  for (int i = 0; i < 8; i++) pool.submit(render_map);
  for (int i = 0; i < 4; i++) std::thread(&ThreadPool::worker_loop, &pool).detach();
  for (;;) { usleep(250000); pool.submit(render_map); }
}
E
g++ -g1 -pthread tiles.cpp -o tileserver || exit 1
./tileserver & P=$!
sleep 0.3
echo "READY $P"
wait
