/* A scene is a program whose threads block at known places. It tells the test who and where. */
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline, used))
#else
#define APART __attribute__((noipa))
#endif
/* After a call, keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

static APART void tell(const char *name, unsigned long value)
{
	printf("%s %lu\n", name, value);
}

#define TELL_THREAD() tell(__func__, syscall(SYS_gettid))
#define TELL_ADDRESS(object) tell(#object, (unsigned long)&(object))

static pthread_barrier_t scene_told;

/* Each actor calls this first. */
#define ENTER() (TELL_THREAD(), pthread_barrier_wait(&scene_told))

static inline void start(void *(*actor)(void *))
{
	pthread_t thread;

	pthread_barrier_init(&scene_told, NULL, 2);
	pthread_create(&thread, NULL, actor, NULL);
	pthread_barrier_wait(&scene_told);
	pthread_barrier_destroy(&scene_told);
}

static inline void ready(void)
{
	puts("ready");
	fflush(stdout);
}
