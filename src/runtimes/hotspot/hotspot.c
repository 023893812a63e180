/*
 * The HotSpot JVM's locks. Each thread sleeps on a condition variable of its own, whatever it waits
 * for. The JVM says which object that is; in one that cannot be read, the place stands in.
 */
#include "base/patterns.h"
#include "runtimes/hotspot/hotspot_tasks.h"
#include "runtimes/hotspot/hotspot_vm.h"

/* In a perf map, a method's name follows its type. */
#define JAVA_LOCKS "*java.util.concurrent.locks."

const struct lock_kind hotspot_monitor_kind = { "jvm_monitor", "monitor",
						.identity = IDENTITY_ANNOUNCED,
						.is_named_by_class = true,
						.find_owner = hotspot_find_owner };
const struct lock_kind hotspot_lock_kind = { "jvm_lock", "lock", .identity = IDENTITY_ANNOUNCED,
					     .is_named_by_class = true,
					     .find_owner = hotspot_find_owner };
static const struct lock_kind some_monitor = { "jvm_monitor", "monitor",
					       .identity = IDENTITY_PLACE };
static const struct lock_kind some_lock = { "jvm_lock", "lock", .identity = IDENTITY_PLACE };
/* The queue under a lock. It stands for one, unless its caller says otherwise. */
static const struct lock_kind queue = { "jvm_lock", "lock", .identity = IDENTITY_PLACE };

static const struct frame_rule rules[] = {
	{ "ObjectMonitor::enter* ObjectMonitor::EnterI ObjectMonitor::ReenterI "
	  "ObjectMonitor::reenter_internal",
	  .over = { &kind_condvar }, .kind = &some_monitor, .reach = REACH_FAR },
	{ "Unsafe_Park ObjectMonitor::wait JavaThread::sleep* jdk.internal.misc.Unsafe.park "
	  "java.lang.Object.wait* java.lang.Thread.sleep*",
	  .over = { &kind_condvar }, .kind = &kind_park, .reach = REACH_FAR },
	{ "LinuxWaitBarrier::wait", .over = { &kind_futex }, .kind = &kind_park },
	{ JAVA_LOCKS "*Lock*.lock* " JAVA_LOCKS "*Lock.tryLock " JAVA_LOCKS "StampedLock.acquire*",
	  .over = { &kind_park, &queue }, .kind = &some_lock, .reach = REACH_FAR },
	/* A program may build a lock of its own on this queue, which latches use too. */
	{ JAVA_LOCKS "AbstractQueued*Synchronizer.acquire " JAVA_LOCKS
		     "AbstractQueued*Synchronizer.acquireQueued",
	  .over = { &kind_park }, .kind = &queue, .reach = REACH_FAR },
	{ "Interpreter java.util.concurrent.CountDownLatch* java.util.concurrent.Semaphore* "
	  "*.acquireShared* *.tryAcquireSharedNanos",
	  .over = { &queue }, .kind = &kind_park, .reach = REACH_NEXT },
	{ 0 },
};

static void take_queue_for_lock(struct wait_class *class, const struct frame *frames, size_t depth)
{
	for (size_t i = 0; class->kind == &some_lock && i < depth && frames[i].plumbing; i++) {
		if (frame_is_function(&frames[i], JAVA_LOCKS "*$ReadLock.* " JAVA_LOCKS
							     "StampedLock.acquireRead"))
			class->access = ACCESS_READ;
		else if (frame_is_function(&frames[i], JAVA_LOCKS "*$WriteLock.* " JAVA_LOCKS
								  "StampedLock.acquireWrite"))
			class->access = ACCESS_WRITE;
	}
	if (class->kind == &queue)
		class->kind = &some_lock;
}

static void use_object(struct wait_class *class, const struct wait_scene *scene)
{
	if (scene->lock.hint == HINT_JAVA_MONITOR)
		class->kind = &hotspot_monitor_kind;
	else if (scene->lock.hint == HINT_JAVA_BLOCKER)
		class->kind =
			class->kind == &some_lock ||
					patterns_match(
						"ReentrantLock ReentrantReadWriteLock StampedLock",
						scene->lock.name)
				? &hotspot_lock_kind
				: &kind_park;
}

static char *read_class_name(const struct announced_lock *object)
{
	return object->class ? hotspot_name_object(object) : NULL;
}

const struct runtime runtime_hotspot = {
	.kinds = (const struct lock_kind *const[]){ &hotspot_monitor_kind, &hotspot_lock_kind,
						    NULL },
	.rules = rules,
	.system.functions = "os::Platform* PlatformEvent::* PlatformMonitor::* Parker::* "
			    "Monitor::wait* Monitor::notify*",
	.internal.modules = "libjvm.so libjli.so libjava.so libnio.so libnet.so java",
	.internal.functions = JAVA_LOCKS "* *jdk.internal.misc.Unsafe.* *Runtime1?stub *_Java "
					 "*_Java?stub resolve_*_call StubRoutines*",
	.vm_reader = &hotspot_reader,
	.task_reader = &hotspot_task_reader,
	.refine_stack = take_queue_for_lock,
	.refine_wait = use_object,
	.read_name = read_class_name,
};
