#include "locks/roles.h"

#include "base/patterns.h"

static const char system_modules[] = "libc.so* libc-* libc.musl-* libpthread* ld-* libstdc++* "
				     "libc++* libgcc_s* [vdso]";
/* A static program has libc's functions in its own module. */
static const char system_functions[] =
	"pthread_* futex_* lll_* IO_* gthread_* libc_* syscall start start_c start_thread clone "
	"clone3 sccp syscall_cp* cp_begin timedwait timedwait_cp private_cond_signal "
	"sem_post sem_*wait new_sem_* lockfile *unlockfile usleep nanosleep clock_nanosleep "
	"malloc calloc realloc free int_malloc int_free* printf fprintf vfprintf vfprintf_* "
	"std::sys*::futex* runtime.futex* runtime.lock* runtime.unlock* runtime.note* "
	"os::Platform* PlatformEvent::* PlatformMonitor::* Parker::* Monitor::wait* "
	"Monitor::notify* take_gil drop_gil*";

static const char runtime_modules[] = "libjvm.so libjli.so libjava.so java libstd-* python "
				      "python2* python3* libpython* node libnode.*";
static const char runtime_functions[] =
	"std::* core::* alloc::* <std::* <core::* <alloc::* runtime.* "
	"*java.util.concurrent.locks.* *jdk.internal.misc.Unsafe.* "
	"*Runtime1?stub *_Java *_Java?stub resolve_*_call StubRoutines* Builtin:*";

/* Nearly every large program wraps its locks, and "mutex in Mutex::Lock" would name them all. */
static bool is_wrapper(const char *function)
{
	g_autofree char *lower = function ? g_ascii_strdown(function, -1) : NULL;

	return patterns_match("*mutex_lock *mutex_unlock *mutex::lock *mutex::unlock "
			      "*mutex::lockinternal *mutexlock::*mutexlock *rwlock_??lock "
			      "*rwlock_unlock *cond_wait *cond_timedwait *cond_signal "
			      "*cond_broadcast *condvar::*wait *condvar::signal* "
			      "*conditionvariable::wait* *conditionvariable::notify*",
			      lower);
}

enum role role_of_frame(const char *module, const char *function, bool is_at_lock)
{
	if (patterns_match(system_modules, module) || patterns_match(system_functions, function) ||
	    (is_at_lock && is_wrapper(function)))
		return ROLE_SYSTEM;
	if (patterns_match(runtime_modules, module) || patterns_match(runtime_functions, function))
		return ROLE_RUNTIME;
	return ROLE_PROGRAM;
}

void roles_mark_plumbing(const enum role *roles, struct frame *frames, size_t count)
{
	enum role highest = ROLE_RUNTIME;

	for (size_t i = 0; i < count; i++)
		highest = MAX(highest, roles[i]);
	for (size_t i = 0; i < count; i++)
		frames[i].plumbing = roles[i] < highest;
}
