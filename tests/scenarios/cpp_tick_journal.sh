#!/usr/bin/env bash
# truth: A lock-free ring is full because its one consumer takes 15 ms a record. Three producers spin with sched_yield for a slot, so the process looks CPU-bound but handles only about 65 ticks a second.
# state: trouble
# names: claim_slot handle_tick
cat > feed.cc <<'EOF'
#include <atomic>
#include <cstdio>
#include <thread>
#include <unistd.h>
struct Journal {
  std::atomic<long> claimed{0}, flushed{0};
  long claim_slot() { long s = claimed++; while (s - flushed.load() >= 16) std::this_thread::yield(); return s; }
  void ship_record() { usleep(15000); dprintf(1, "ok\n"); flushed++; }
  void drain() { for (;;) if (flushed < claimed) ship_record(); else usleep(1000); }
} journal;
void handle_tick() { volatile double p = 1; for (int i = 0; i < 2000; i++) p = p * 1.0001; journal.claim_slot(); }
int main() { for (int i = 0; i < 3; i++) std::thread([] { for (;;) handle_tick(); }).detach(); journal.drain(); }
EOF
g++ -g -O1 -fno-inline -pthread feed.cc -o feed || exit 1
./feed > progress.log & pid=$!
sleep 0.5
echo "READY $pid"
wait
