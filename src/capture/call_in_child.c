/*
 * The child is cloned with this process's memory and descriptors, and the calling thread is
 * suspended until it has ended. It starts a session of its own, so that a signal to lockprof's
 * process group misses it. If there can be no child, the call is made directly.
 */
#include "capture/call_in_child.h"

#include <errno.h>
#include <glib.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES 32768

struct call {
	long number;
	long arguments[3];
	long result;
	int code;
};

static void make_call(struct call *call)
{
	call->result =
		syscall(call->number, call->arguments[0], call->arguments[1], call->arguments[2]);
	call->code = errno;
}

static int call_in_own_session(void *call)
{
	setsid();
	make_call(call);
	return 0;
}

int call_in_child(long number, long first, long second, long third)
{
	g_autofree char *stack = g_malloc(STACK_BYTES);
	struct call call = { number, { first, second, third }, .result = -1, .code = EINTR };
	int pid = clone(call_in_own_session, stack + STACK_BYTES,
			CLONE_VM | CLONE_FILES | CLONE_VFORK, &call);

	if (pid < 0)
		make_call(&call);
	else
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, __WCLONE));
	errno = call.code;
	return (int)call.result;
}
