/* A Redis module that leaves the main thread with a mutex, which its own thread then waits for. */
#include <pthread.h>

static pthread_mutex_t forgotten = PTHREAD_MUTEX_INITIALIZER;

static void *want_mutex(void *unused)
{
	pthread_mutex_lock(&forgotten);
	return unused;
}

int RedisModule_OnLoad(void *context, void **arguments, int count);

int RedisModule_OnLoad(void *context, void **arguments, int count)
{
	/* A context begins with the function that gives the others. */
	int (*find_function)(const char *name, void *function) = *(void **)context;
	void (*describe)(void *context, const char *name, int version, int api_version);
	pthread_t thread;

	(void)arguments, (void)count;
	if (find_function("RedisModule_SetModuleAttribs", &describe))
		return 1;
	describe(context, "stuck", 1, 1);
	pthread_mutex_lock(&forgotten);
	return pthread_create(&thread, NULL, want_mutex, NULL) != 0;
}
