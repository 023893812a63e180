/* The HotSpot JVM. Each thread sleeps on a condition variable of its own, whatever it waits for. */
#include "runtimes/runtime.h"

#define JAVA_LOCKS "*java.util.concurrent.locks."

static const struct lock_kind monitor = { "jvm_monitor", "monitor", .identity = IDENTITY_PLACE };
static const struct lock_kind lock = { "jvm_lock", "lock", .identity = IDENTITY_PLACE };
/* The queue under a lock. It stands for one, unless its caller says otherwise. */
static const struct lock_kind queue = { "jvm_lock", "lock", .identity = IDENTITY_PLACE };

static const struct frame_rule rules[] = {
	{ "ObjectMonitor::enter ObjectMonitor::EnterI ObjectMonitor::ReenterI",
	  .over = { &kind_condvar }, .kind = &monitor, .reach = REACH_FAR },
	{ "Unsafe_Park ObjectMonitor::wait JavaThread::sleep", .over = { &kind_condvar },
	  .kind = &kind_park, .reach = REACH_FAR },
	{ "LinuxWaitBarrier::wait", .over = { &kind_futex }, .kind = &kind_park },
	{ JAVA_LOCKS "*Lock*.lock* " JAVA_LOCKS "StampedLock.acquire*",
	  .over = { &kind_park, &queue }, .kind = &lock, .reach = REACH_FAR },
	/* Hot code has lock() inlined. Latches use this queue too, and so may code with no name. */
	{ JAVA_LOCKS "AbstractQueued*Synchronizer.acquire", .over = { &kind_park }, .kind = &queue,
	  .reach = REACH_FAR },
	{ "Interpreter java.util.concurrent.CountDownLatch* java.util.concurrent.Semaphore* "
	  "*.acquireSharedInterruptibly",
	  .over = { &queue }, .kind = &kind_park, .reach = REACH_NEXT },
	{ 0 },
};

static void take_queue_for_lock(struct wait_class *class, const struct frame *frames, size_t depth)
{
	(void)frames, (void)depth;
	if (class->kind == &queue)
		class->kind = &lock;
}

const struct runtime runtime_hotspot = {
	.kinds = (const struct lock_kind *const[]){ &monitor, &lock, NULL },
	.rules = rules,
	.system.functions = "os::Platform* PlatformEvent::* PlatformMonitor::* Parker::* "
			    "Monitor::wait* Monitor::notify*",
	.internal.modules = "libjvm.so libjli.so libjava.so java",
	.internal.functions = JAVA_LOCKS "* *jdk.internal.misc.Unsafe.* *Runtime1?stub *_Java "
					 "*_Java?stub resolve_*_call StubRoutines*",
	.refine_stack = take_queue_for_lock,
};
