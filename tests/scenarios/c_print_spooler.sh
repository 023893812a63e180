#!/usr/bin/env bash
# truth: Lost wake-up: the spooler tests its queue and only later waits on the condition variable without testing again, and submitters signal only when the queue was empty. It sleeps with work queued, and all four submitters wait for their jobs for ever.
# state: hung
# names: wait_for_jobs submit_job
cat > spool.c <<'EOF'
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
static pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER, finished = PTHREAD_COND_INITIALIZER;
static long queued, done;
void submit_job(void) { pthread_mutex_lock(&m); if (queued == done) pthread_cond_signal(&work);
  long id = ++queued; while (done < id) pthread_cond_wait(&finished, &m); pthread_mutex_unlock(&m); }
int print_next(void) { pthread_mutex_lock(&m); int any = done < queued;
  if (any) { done++; dprintf(1, "ok\n"); pthread_cond_broadcast(&finished); } pthread_mutex_unlock(&m); return any; }
void park_print_head(void) { usleep(20000); }
void wait_for_jobs(void) { pthread_mutex_lock(&m); pthread_cond_wait(&work, &m); pthread_mutex_unlock(&m); }
void *client_thread(void *a) { for (;;) { submit_job(); usleep(5000); } }
int main(void) { pthread_t t; for (int i = 0; i < 4; i++) pthread_create(&t, 0, client_thread, 0);
  for (;;) { while (print_next()); park_print_head(); wait_for_jobs(); } }
EOF
gcc -g -O1 -fno-inline -pthread spool.c -o spool || exit 1
./spool > progress.log & pid=$!
sleep 0.7
echo "READY $pid"
wait
