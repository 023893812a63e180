#!/usr/bin/env bash
# truth: The runner forked its job processes while its metrics thread held the log mutex. Each child inherited the mutex locked, with no thread to release it, and hangs at its first log line; the parent waits for them for ever.
# state: hung
# names: log_message run_job reap_jobs
cat > runner.c <<'E'
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <sys/wait.h>
static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static FILE *logfile;
static _Atomic int rotating;
void log_message(const char *m, int n) { pthread_mutex_lock(&log_mutex); fprintf(logfile, "%s %d\n", m, n); fflush(logfile); pthread_mutex_unlock(&log_mutex); }
void rotate_log(void) { pthread_mutex_lock(&log_mutex); rotating = 1; rename("runner.log", "runner.log.1"); usleep(300000); logfile = freopen("runner.log", "a", logfile); pthread_mutex_unlock(&log_mutex); }
void *metrics_thread(void *a) { rotate_log(); for (int i = 0;; i++) { log_message("uptime", i); sleep(1); } }
void run_job(int id) { log_message("starting job", id); usleep(50000); log_message("finished job", id); }
void reap_jobs(void) { while (wait(NULL) > 0) ; }
int main(void) {
  pthread_t t; logfile = fopen("runner.log", "a");
  pthread_create(&t, NULL, metrics_thread, NULL);
  while (!rotating) usleep(1000);
  for (int id = 0;;) { for (int i = 0; i < 3; i++, id++) if (!fork()) { run_job(id); _exit(0); } reap_jobs(); }
}
E
gcc -g -O1 -pthread runner.c -o jobrunner || exit 1
./jobrunner & P=$!
sleep 0.8
echo "READY $P"
wait
