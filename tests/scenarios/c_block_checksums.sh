#!/usr/bin/env bash
# truth: Two threads checksum blocks flat out, fed by a reader that is nearly always blocked on a full bounded queue. That is ordinary back-pressure in a CPU-bound job.
# state: busy
# names: -
cat > scrub.c <<'C'
#include <pthread.h>
#include <stdio.h>
static pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t not_full = PTHREAD_COND_INITIALIZER, not_empty = PTHREAD_COND_INITIALIZER;
static unsigned q[8], head, tail;
void queue_put(unsigned v) { pthread_mutex_lock(&m); while (tail - head == 8) pthread_cond_wait(&not_full, &m); q[tail++ % 8] = v; pthread_mutex_unlock(&m); pthread_cond_signal(&not_empty); }
unsigned queue_get(void) { pthread_mutex_lock(&m); while (tail == head) pthread_cond_wait(&not_empty, &m); unsigned v = q[head++ % 8]; pthread_mutex_unlock(&m); pthread_cond_signal(&not_full); return v; }
__attribute__((noinline)) unsigned checksum_block(unsigned h) { for (unsigned i = 0; i < 15000000; i++) h = (h ^ i) * 16777619u + (h >> 7); return h; }
void *scrub_worker(void *a) { for (;;) { printf("%x\n", checksum_block(queue_get())); fflush(stdout); } }
int main(void) { pthread_t t; for (int i = 0; i < 2; i++) pthread_create(&t, 0, scrub_worker, 0); for (unsigned n = 0;; n++) queue_put(n); }
C
gcc -O1 -g -pthread scrub.c -o scrub || exit 1
./scrub >progress.log & P=$!
sleep 0.4
echo READY $P; wait
