#!/usr/bin/env bash
# truth: A route update returned early on a bad entry and left the table's sequence counter odd. Both forwarding threads now spin in the seqlock's read loop, burning CPU and forwarding nothing.
# state: hung
# names: route_lookup forward_packets
cat > router.c <<'E'
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>
static struct { _Atomic unsigned seq; volatile int hop[256]; } routes;
static _Atomic long forwarded;
int route_update(int net, int hop) { routes.seq++; if (hop < 0) return -1; routes.hop[net] = hop; routes.seq++; return 0; }
__attribute__((noinline)) int route_lookup(int net) {
  for (int spins = 1;; spins++) {
    unsigned s = routes.seq;
    if (!(s & 1)) { int hop = routes.hop[net]; if (s == routes.seq) return hop; }
    if (spins == 20000) { spins = 0; sched_yield(); }
  }
}
void *forward_packets(void *a) { for (unsigned n = 0;; n++) { forwarded += route_lookup(n & 255) >= 0; usleep(200); } }
int main(void) {
  pthread_t t;
  for (int i = 0; i < 2; i++) pthread_create(&t, NULL, forward_packets, NULL);
  route_update(1, 7); usleep(100000); route_update(2, -1);
  for (FILE *f = fopen("stats.log", "w");; sleep(1)) { fprintf(f, "forwarded %ld\n", forwarded); fflush(f); }
}
E
gcc -g -O2 -pthread router.c -o router || exit 1
./router & P=$!
sleep 0.5
echo "READY $P"
wait
