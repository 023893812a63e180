#!/usr/bin/env bash
# truth: A capture, encode and mux pipeline keeps up easily with 30 frames a second. One clean-up thread is parked on a mutex that main holds until shutdown, on purpose.
# state: healthy
# names: -
cat > recorder.c <<'EOF'
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>
static sem_t captured, encoded, stop; static volatile unsigned sink;
void encode_frame(void) { for (int i = 0; i < 300000; i++) sink = sink * 31 + i; }
void *capture_loop(void *a) { for (;;) { usleep(33000); sem_post(&captured); } }
void *encode_loop(void *a) { for (;;) { sem_wait(&captured); encode_frame(); sem_post(&encoded); } }
void *mux_loop(void *a) { for (;;) { sem_wait(&encoded); dprintf(1, "ok\n"); } }
static pthread_mutex_t running = PTHREAD_MUTEX_INITIALIZER;
void *finalize_on_stop(void *a) { pthread_mutex_lock(&running); fsync(1); return 0; }
int main(void) { pthread_t t; sem_init(&captured, 0, 0); sem_init(&encoded, 0, 0); sem_init(&stop, 0, 0);
  pthread_mutex_lock(&running);
  pthread_create(&t, 0, capture_loop, 0); pthread_create(&t, 0, mux_loop, 0);
  for (int i = 0; i < 3; i++) pthread_create(&t, 0, encode_loop, 0);
  pthread_create(&t, 0, finalize_on_stop, 0);
  sem_wait(&stop); pthread_mutex_unlock(&running); pthread_join(t, 0); }
EOF
gcc -g -O2 -pthread recorder.c -o recorder || exit 1
./recorder > progress.log & pid=$!
sleep 0.7
echo "READY $pid"
wait
