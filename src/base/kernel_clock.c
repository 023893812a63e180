/*
 * Reads CLOCK_MONOTONIC, and takes off the time namespace's offset, which is read from /proc once.
 */
#include "base/kernel_clock.h"

#include <glib.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "base/arithmetic.h"

#define MICROSECOND_NS 1000
#define CLOCK_NAME "monotonic"

static int64_t namespace_offset_ns;

/* The seconds may be negative. */
int64_t kernel_clock_parse_offset_ns(const char *text)
{
	char *field = text ? strstr(text, CLOCK_NAME) : NULL;
	int64_t seconds;

	if (!field)
		return 0;
	seconds = g_ascii_strtoll(field + strlen(CLOCK_NAME), &field, 10);
	return seconds * NS_PER_S + g_ascii_strtoll(field, NULL, 10);
}

/* A kernel without time namespaces has no such file. */
static void read_offset(void)
{
	g_autofree char *text = NULL;

	if (g_file_get_contents("/proc/self/timens_offsets", &text, NULL, NULL))
		namespace_offset_ns = kernel_clock_parse_offset_ns(text);
}

/* The offset cannot change once a namespace has a process in it. */
static int64_t offset_ns(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_offset);
	return namespace_offset_ns;
}

static uint64_t read_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

uint64_t kernel_clock_now_ns(void)
{
	int64_t shift_ns = offset_ns();

	return read_ns(CLOCK_MONOTONIC) - shift_ns;
}

uint64_t kernel_clock_thread_ns(void)
{
	return read_ns(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t kernel_clock_process_ns(void)
{
	return read_ns(CLOCK_PROCESS_CPUTIME_ID);
}
