/*
 * The JDK's frames are read from the leaf up to the program's first. The first that matches a rule
 * gives the wait, and later ones refine it: a condition's wait under a queue's take() is for an
 * item, but a wait for that queue's lock is still for a lock.
 */
#include "runtimes/hotspot/hotspot_waits.h"

#include "base/patterns.h"
#include "runtimes/hotspot/hotspot_names.h"

#define CONCURRENT "java.util.concurrent."
#define LOCKS CONCURRENT "locks."
#define NIO "sun.nio.ch."

static const struct {
	const char *functions;
	enum task_wait over; /* the wait that it refines, besides TASK_OTHER */
	enum task_wait wait;
} rules[] = {
	{ "java.lang.VirtualThread.sleepNanos", TASK_OTHER, TASK_SLEEP },
	{ LOCKS "*$ConditionObject.await* java.lang.Object.wait*", TASK_OTHER, TASK_CONDITION },
	{ LOCKS "Reentrant*Lock*.lock* " LOCKS "Reentrant*Lock*.tryLock* " LOCKS
		"StampedLock.acquire*",
	  TASK_OTHER, TASK_LOCK },
	{ CONCURRENT "Semaphore.*", TASK_OTHER, TASK_PERMIT },
	{ CONCURRENT "CountDownLatch.await " CONCURRENT "CyclicBarrier.dowait " CONCURRENT
		     "Phaser.*Advance*",
	  TASK_CONDITION, TASK_EVENT },
	{ "java.lang.VirtualThread.joinNanos " CONCURRENT "ThreadPerTaskExecutor.awaitTermination "
	  "jdk.internal.misc.ThreadFlock.awaitAll",
	  TASK_EVENT, TASK_JOIN },
	{ "java.lang.Thread.join", TASK_CONDITION, TASK_JOIN },
	{ CONCURRENT "FutureTask.awaitDone " CONCURRENT "CompletableFuture.*Get " CONCURRENT
		     "ForkJoinTask.awaitDone",
	  TASK_OTHER, TASK_FUTURE },
	{ CONCURRENT "*Queue.take " CONCURRENT "*Queue.poll " CONCURRENT "*Deque.take* " CONCURRENT
		     "*Deque.poll* java.lang.ref.ReferenceQueue.remove",
	  TASK_CONDITION, TASK_TAKE },
	{ CONCURRENT "*Queue.put " CONCURRENT "*Queue.offer " CONCURRENT
		     "*Queue.*ransfer " CONCURRENT "*Deque.put* " CONCURRENT "*Deque.offer*",
	  TASK_CONDITION, TASK_PUT },
	{ NIO "*Impl.*ead " NIO "*Impl.*ccept " NIO "*Impl.*eceive", TASK_OTHER, TASK_READ },
	{ NIO "*Impl.*rite " NIO "*Impl.*WriteFully " NIO "*Impl.*onnect " NIO "*Impl.*end",
	  TASK_OTHER, TASK_WRITE },
	{ NIO "*SelectorImpl.doSelect", TASK_OTHER, TASK_SELECT },
};

static void read_frame(struct java_wait *wait, const char *function)
{
	for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
		if ((wait->wait == TASK_OTHER || wait->wait == rules[i].over) &&
		    patterns_match(rules[i].functions, function))
			wait->wait = rules[i].wait;
	wait->is_reader |=
		patterns_match(LOCKS "*$ReadLock.* " LOCKS "StampedLock.acquireRead", function);
	wait->has_timeout |= patterns_match("java.lang.VirtualThread.parkNanos", function);
	wait->is_in_synchronizer |= patterns_match(LOCKS "AbstractQueued*.acquire", function);
	wait->is_jdks_own |= patterns_match(NIO "Poller.*Loop", function);
}

const struct java_wait *java_wait_of(struct task_stack *stack)
{
	struct java_wait *wait = stack->notes;

	if (wait)
		return wait;
	stack->notes = wait = g_new0(struct java_wait, 1);
	wait->wait = TASK_OTHER;
	for (guint i = 0; i < stack->frames->len; i++) {
		const struct frame *frame = &g_array_index(stack->frames, struct frame, i);

		if (frame->kind == FRAME_JAVA && !hotspot_is_jdk_method(frame->function))
			break;
		read_frame(wait, frame->function);
	}
	return wait;
}
