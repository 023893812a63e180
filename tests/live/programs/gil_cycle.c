/*
 * An embedded Python that deadlocks through its GIL: one thread has the GIL and wants a mutex, and
 * the other the reverse. It prints "ready" just before that.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t has_mutex;
static void *python;

static void call(const char *name)
{
	((void (*)(void))dlsym(python, name))();
}

static void *notify(void *unused)
{
	pthread_mutex_lock(&cache_lock);
	sem_post(&has_mutex);
	call("PyGILState_Ensure");
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	python = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
	if (!python)
		return 1;
	call("Py_Initialize");
	sem_init(&has_mutex, 0, 0);
	pthread_create(&thread, NULL, notify, NULL);
	sem_wait(&has_mutex);
	puts("ready");
	fflush(stdout);
	return pthread_mutex_lock(&cache_lock);
}
