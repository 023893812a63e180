/*
 * A stack is read from its leaf. The first frame that the table knows gives a kind, and frames
 * further out may refine it: a condition variable's wait under ObjectMonitor::enter is a monitor's.
 * Names are matched short, and without the underscores and the GI_ that libc puts before them.
 */
#include "locks/user_frames.h"

#include "bpf/abi.h"
#include "base/patterns.h"
#include "locks/roles.h"
#include "profile/names.h"

#define OVER(kind) (1U << KIND_##kind)
#define LEAF OVER(FUTEX)
#define ANY_LIBC (LEAF | OVER(LIBC))

_Static_assert(KIND_COUNT <= 32, "a set of kinds is one word");

/* How many of the program's own frames may lie between two that say something. */
#define REACH 1
#define RUNTIME_REACH 4

#define JAVA_LOCKS "*java.util.concurrent.locks."

static const struct row {
	const char *functions;
	uint32_t over; /* the kinds that it refines */
	enum kind kind;
	enum access access;
	bool is_runtime; /* it may be RUNTIME_REACH frames further out */
	bool is_next;	 /* it counts only as the very next frame, and stays the program's */
} rows[] = {
	{ .functions = "pthread_mutex_*lock pthread_mutex_*lock_* mtx_*lock",
	  .over = LEAF,
	  .kind = KIND_MUTEX },
	{ .functions = "pthread_cond_*wait pthread_cond_*wait_* cnd_*wait",
	  .over = LEAF,
	  .kind = KIND_CONDVAR },
	{ .functions = "pthread_rwlock_*rdlock*",
	  .over = LEAF,
	  .kind = KIND_RWLOCK,
	  .access = ACCESS_READ },
	{ .functions = "pthread_rwlock_*wrlock*",
	  .over = LEAF,
	  .kind = KIND_RWLOCK,
	  .access = ACCESS_WRITE },
	{ .functions = "pthread_spin_lock", .over = LEAF, .kind = KIND_SPIN },
	{ .functions = "pthread_once pthread_once_* call_once cxa_guard_acquire",
	  .over = LEAF,
	  .kind = KIND_ONCE },
	{ .functions = "sem_*wait new_sem_wait*", .over = LEAF, .kind = KIND_SEMAPHORE },
	{ .functions = "pthread_barrier_wait", .over = LEAF, .kind = KIND_BARRIER },
	{ .functions = "pthread_*join pthread_*join_* thrd_join", .over = LEAF, .kind = KIND_JOIN },
	{ .functions = "lll_lock_wait_private", .over = LEAF, .kind = KIND_LIBC },
	{ .functions =
		  "malloc free cfree calloc realloc memalign aligned_alloc posix_memalign "
		  "malloc_trim libc_malloc* libc_free libc_calloc libc_realloc int_free* "
		  "libc_memalign int_malloc arena_get* reused_arena operator?new* operator?delete*",
	  .over = ANY_LIBC,
	  .kind = KIND_MALLOC },
	{ .functions =
		  "IO_* *printf *printf_chk vfprintf_* *scanf puts fputs fputc putc putchar "
		  "fwrite fread fgets fgetc getc getchar getline getdelim fflush fseek* ftell* "
		  "flockfile lockfile fopen* fclose ferror feof",
	  .over = ANY_LIBC,
	  .kind = KIND_STDIO },

	{ .functions = "std::sys*::Mutex::lock_contended", .over = LEAF, .kind = KIND_RUST_MUTEX },
	{ .functions = "std::sys*::RwLock::read_contended",
	  .over = LEAF,
	  .kind = KIND_RUST_RWLOCK,
	  .access = ACCESS_READ },
	{ .functions = "std::sys*::RwLock::write_contended",
	  .over = LEAF,
	  .kind = KIND_RUST_RWLOCK,
	  .access = ACCESS_WRITE },
	{ .functions = "std::sys*::Condvar::wait*", .over = LEAF, .kind = KIND_RUST_CONDVAR },
	{ .functions = "std::thread::park* std::sys*::Parker::park* std::*futex_wait_until* "
		       "std::__detail::__platform_wait*",
	  .over = LEAF,
	  .kind = KIND_PARK },
	{ .functions = "g_cond_wait g_cond_wait_until", .over = LEAF, .kind = KIND_PARK },

	{ .functions = "take_gil drop_gil", .over = OVER(CONDVAR) | OVER(MUTEX), .kind = KIND_GIL },

	{ .functions = "ObjectMonitor::enter ObjectMonitor::EnterI ObjectMonitor::ReenterI",
	  .over = OVER(CONDVAR),
	  .kind = KIND_JVM_MONITOR,
	  .is_runtime = true },
	{ .functions = "Unsafe_Park ObjectMonitor::wait JavaThread::sleep",
	  .over = OVER(CONDVAR),
	  .kind = KIND_PARK,
	  .is_runtime = true },
	{ .functions = "LinuxWaitBarrier::wait", .over = LEAF, .kind = KIND_PARK },
	{ .functions = JAVA_LOCKS "*Lock*.lock* " JAVA_LOCKS "StampedLock.acquire*",
	  .over = OVER(PARK) | OVER(JVM_QUEUE),
	  .kind = KIND_JVM_LOCK,
	  .is_runtime = true },
	/* Hot code has lock() inlined. Latches use this queue too, and so may code with no name. */
	{ .functions = JAVA_LOCKS "AbstractQueued*Synchronizer.acquire",
	  .over = OVER(PARK),
	  .kind = KIND_JVM_QUEUE,
	  .is_runtime = true },
	{ .functions = "Interpreter java.util.concurrent.CountDownLatch* "
		       "java.util.concurrent.Semaphore* *.acquireSharedInterruptibly",
	  .over = OVER(JVM_QUEUE),
	  .kind = KIND_PARK,
	  .is_next = true },

	{ .functions = "runtime.lock2", .over = LEAF, .kind = KIND_GO_RUNTIME },
	{ .functions = "runtime.notesleep runtime.notetsleep*", .over = LEAF, .kind = KIND_PARK },
};

static const char musl_modules[] = "ld-musl-* libc.musl-* libc.so";
static const char musl_functions[] = "timedwait timedwait_cp";

static const char *bare(const char *name)
{
	name += strspn(name, "_");
	return g_str_has_prefix(name, "GI_") ? bare(name + strlen("GI_")) : name;
}

static uint32_t reach_of(const struct row *row)
{
	if (row->is_next)
		return 0;
	return row->is_runtime ? RUNTIME_REACH : REACH;
}

static const struct row *find_row(const char *name, enum kind kind, uint32_t distance)
{
	for (const struct row *row = rows; row < rows + G_N_ELEMENTS(rows); row++)
		if (row->over & 1U << kind && distance <= reach_of(row) &&
		    patterns_match(row->functions, name))
			return row;
	return NULL;
}

static enum kind in_musl(enum kind kind)
{
	switch (kind) {
	case KIND_MUTEX:
		return KIND_MUSL_MUTEX;
	case KIND_RWLOCK:
		return KIND_MUSL_RWLOCK;
	case KIND_CONDVAR:
		return KIND_MUSL_CONDVAR;
	default:
		return kind;
	}
}

struct wait_class user_frames_read(struct frame *frames, size_t count)
{
	g_autofree enum role *roles = g_new(enum role, count);
	struct wait_class verdict = { .kind = KIND_FUTEX };
	uint32_t distance = 0;
	bool is_musl = false;

	for (size_t i = 0; i < count; i++) {
		g_autofree char *whole =
			frames[i].function ? name_shorten(frames[i].function) : NULL;
		const char *name = whole ? bare(whole) : NULL;
		const struct row *row = find_row(name, verdict.kind, distance);

		if (verdict.kind == KIND_FUTEX)
			is_musl |= patterns_match(musl_modules, frames[i].module) ||
				   patterns_match(musl_functions, name);
		if (verdict.kind == KIND_MUTEX && !distance &&
		    patterns_match("pthread_cond_*", name))
			verdict.retaken = true;
		roles[i] = role_of_frame(frames[i].module, name, !distance);
		if (row)
			verdict = (struct wait_class){ .kind = row->kind, .access = row->access };
		if (row && !row->is_next) {
			for (size_t inner = 0; inner <= i; inner++)
				roles[inner] = ROLE_SYSTEM;
			distance = 0;
		}
		distance += roles[i] == ROLE_PROGRAM;
	}
	roles_mark_plumbing(roles, frames, count);
	if (verdict.kind == KIND_JVM_QUEUE)
		verdict.kind = KIND_JVM_LOCK;
	if (is_musl)
		verdict.kind = in_musl(verdict.kind);
	verdict.is_leaf_unnamed = count && !frames[0].function;
	return verdict;
}

struct wait_class user_frames_refine(struct wait_class verdict, uint32_t flags)
{
	/*
	 * In a stripped glibc, a nameless function under pthread_cond_wait may wait for the signal,
	 * which it does with a bit set, or retake the mutex, with a plain wait. Before 2.33 the
	 * wait for the signal can be plain too, but pthread_cond_wait then makes that call itself.
	 */
	if (verdict.kind == KIND_CONDVAR && verdict.is_leaf_unnamed &&
	    !(flags & (WAIT_BITSET | WAIT_REQUEUE)))
		verdict = (struct wait_class){ .kind = KIND_MUTEX, .retaken = true };
	if (flags & WAIT_PI)
		verdict.kind = KIND_MUTEX_PI;
	return verdict;
}

enum kind user_frames_kind_in(const char *variable, enum kind kind)
{
	bool is_pthread = kind == KIND_CONDVAR || kind == KIND_MUTEX || kind == KIND_FUTEX;

	return is_pthread && !strcmp(variable, "_PyRuntime") ? KIND_GIL : kind;
}

/* CPython's other locks are semaphores: only the GIL makes it wait on a condition variable. */
bool user_frames_wait_for_gil(const struct frame *frames, size_t count, enum kind kind)
{
	size_t caller = 0;

	while (caller < count && patterns_match("libc.so* libpthread.so*", frames[caller].module))
		caller++;
	return kind == KIND_CONDVAR && caller < count &&
	       patterns_match("python3* libpython3*", frames[caller].module);
}

const char *user_frames_lock_name(const char *variable)
{
	static const struct {
		const char *variables;
		const char *name;
	} locks[] = {
		{ "IO_stdfile_0_lock stdin_FILE", "stdin" },
		{ "IO_stdfile_1_lock stdout_FILE", "stdout" },
		{ "IO_stdfile_2_lock stderr_FILE", "stderr" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(locks); i++)
		if (patterns_match(locks[i].variables, bare(variable)))
			return locks[i].name;
	return NULL;
}
