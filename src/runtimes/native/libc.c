/* POSIX threads and the C library's own locks, with the 64-bit layouts of glibc 2.25 and later. */
#include <linux/futex.h>

#include "base/patterns.h"
#include "runtimes/runtime.h"
#include "target/peek.h"

struct glibc_mutex {
	uint32_t word, count, owner, users, kind;
};

struct glibc_rwlock {
	uint32_t readers, writers, phase_word, writers_word, padding[2], writer;
};

struct glibc_stream_lock {
	uint32_t word, count;
	uint64_t owner;
};

#define OWN_MODULES LIBC_MODULES " ld-*"
#define MUTEX_ROBUST 0x10
#define MUTEX_INHERIT 0x20
#define MUTEX_KINDS 0x3ff
#define PHASE_VALUES 3
/* Where a condvar's words are, with its `__g_refs` and without. */
#define CONDVAR_WORDS 40
#define SHORT_CONDVAR_WORDS 32
#define BARRIER_WORD 4
/* The frames of glibc's locking, which hold the dummy word and the address of the mutex. */
#define LOCKING_FRAME_WORDS 48

static uint64_t rwlock_object(struct word_use word)
{
	if (word.address % 8)
		return word.address - offsetof(struct glibc_rwlock, writers_word);
	return word.value <= PHASE_VALUES ? word.address - offsetof(struct glibc_rwlock, phase_word)
					  : word.address;
}

/*
 * glibc 2.41 dropped `__g_refs`, and so did some builds of older versions. The count of waiters
 * lies just before the words, and is the first thing that pthread_cond_destroy() uses.
 */
static uint32_t condvar_words(struct space *space)
{
	const char *note = "condvar words";
	uint32_t offset = GPOINTER_TO_UINT(g_datalist_get_data(space_notes(space), note));

	if (!offset) {
		offset = space_first_member(space, OWN_MODULES, "pthread_cond_destroy") +
			 sizeof(uint32_t);
		offset = offset == SHORT_CONDVAR_WORDS ? offset : CONDVAR_WORDS;
		g_datalist_set_data(space_notes(space), note, GUINT_TO_POINTER(offset));
	}
	return offset;
}

static uint64_t condvar_object(struct word_use word)
{
	return word.address / 8 * 8 - (word.space ? condvar_words(word.space) : CONDVAR_WORDS);
}

static uint64_t barrier_object(struct word_use word)
{
	return word.address - BARRIER_WORD;
}

static struct owner mutex_owner(const void *object)
{
	struct glibc_mutex mutex;

	memcpy(&mutex, object, sizeof(mutex));
	if (mutex.kind & (MUTEX_ROBUST | MUTEX_INHERIT))
		return (struct owner){ .tid = mutex.word & FUTEX_TID_MASK };
	return (struct owner){ .tid = mutex.word && mutex.owner <= FUTEX_TID_MASK ? mutex.owner
										  : 0 };
}

/* The kernel's protocol, whichever library speaks it. */
static struct owner pi_owner(const void *object)
{
	uint32_t word;

	memcpy(&word, object, sizeof(word));
	return (struct owner){ .tid = word & FUTEX_TID_MASK };
}

static struct owner rwlock_owner(const void *object)
{
	struct glibc_rwlock rwlock;

	memcpy(&rwlock, object, sizeof(rwlock));
	return (struct owner){ .tid = rwlock.writer <= FUTEX_TID_MASK ? rwlock.writer : 0 };
}

static struct owner stream_owner(const void *object)
{
	struct glibc_stream_lock lock;

	memcpy(&lock, object, sizeof(lock));
	return (struct owner){ .control_block = lock.word ? lock.owner : 0 };
}

static const struct lock_kind kind_pi_mutex = { "pthread_mutex_pi", "mutex", .owner = pi_owner };

/*
 * When the kernel refuses a PI wait (EDEADLK, ESRCH), glibc sleeps for ever on a word of its stack,
 * with or without a bit set. That word is zero, which a real mutex with a sleeper is not.
 */
static bool sleeps_on_dummy_word(const struct thread_snapshot *waiter)
{
	uint32_t word;

	return !(waiter->wait_flags & ~WAIT_BITSET) &&
	       waiter->address - waiter->cursor.sp < LOCKING_FRAME_WORDS * sizeof(uint64_t) &&
	       peek_memory(waiter->tid, waiter->address, &word, sizeof(word)) && !word;
}

static bool is_contended_pi_mutex(const struct glibc_mutex *mutex)
{
	return mutex->kind & MUTEX_INHERIT && mutex->kind <= MUTEX_KINDS &&
	       mutex->word & FUTEX_WAITERS && mutex->owner &&
	       mutex->owner == (mutex->word & FUTEX_TID_MASK);
}

/* The mutexes that it holds itself may be among these too: they count only if there is no other. */
static const struct lock_kind *unmask_pi_mutex(const struct thread_snapshot *waiter,
					       uint64_t *found)
{
	uint64_t candidates[ARCH_SAVED_REGISTERS + LOCKING_FRAME_WORDS] = { 0 };
	struct glibc_mutex mutex;

	if (!sleeps_on_dummy_word(waiter))
		return NULL;
	*found = 0;
	memcpy(candidates, waiter->saved_registers, sizeof(waiter->saved_registers));
	peek_memory(waiter->tid, waiter->cursor.sp, candidates + ARCH_SAVED_REGISTERS,
		    LOCKING_FRAME_WORDS * sizeof(uint64_t));
	/* By now glibc may have kept only a pointer to the mutex's kind. */
	for (size_t i = 0; i < 2 * G_N_ELEMENTS(candidates); i++) {
		uint64_t address = candidates[i / 2] - i % 2 * offsetof(struct glibc_mutex, kind);

		if (!arch_is_user_address(address) || address % sizeof(uint64_t) ||
		    !peek_memory(waiter->tid, address, &mutex, sizeof(mutex)) ||
		    !is_contended_pi_mutex(&mutex))
			continue;
		if (!*found || mutex.owner != waiter->inner_tid)
			*found = address;
		if (mutex.owner != waiter->inner_tid)
			break;
	}
	return *found ? &kind_pi_mutex : NULL;
}

const struct lock_kind kind_futex = { "futex", "futex", .may_be_lock = true };
const struct lock_kind kind_sleep = { "sleep", "sleep", .idle = true, .identity = IDENTITY_PLACE,
				      .is_sleep = true };
const struct lock_kind kind_park = { "park", "park", .idle = true, .identity = IDENTITY_PLACE };
const struct lock_kind kind_mutex = { "pthread_mutex", "mutex", .owner = mutex_owner,
				      .unmask = unmask_pi_mutex };
const struct lock_kind kind_rwlock = { "pthread_rwlock", "rwlock", .has_word_pair = true,
				       .object = rwlock_object, .owner = rwlock_owner };
const struct lock_kind kind_spinlock = { .type = "pthread_spin", .noun = "spinlock" };
const struct lock_kind kind_condvar = { "condvar",
					"condvar",
					.idle = true,
					.may_be_lock = true,
					.has_word_pair = true,
					.object = condvar_object };
const struct lock_kind kind_queued_condvar = { "condvar", "condvar", .idle = true,
					       .may_be_lock = true, .identity = IDENTITY_PLACE };
const struct lock_kind kind_semaphore = { "posix_sem", "semaphore", .idle = true,
					  .is_semaphore = true, .may_be_lock = true };

static const struct lock_kind kind_once = { .type = "pthread_once", .noun = "once" };
static const struct lock_kind kind_private = { .type = "futex", .noun = "libc lock" };
static const struct lock_kind kind_malloc = { .type = "malloc", .noun = "malloc arena" };
static const struct lock_kind kind_stdio = { "stdio", "stream", .owner = stream_owner };
static const struct lock_kind kind_barrier = { "barrier", "barrier", .idle = true,
					       .object = barrier_object };
static const struct lock_kind kind_join = { "join", "join", .idle = true, .is_join = true,
					    .identity = IDENTITY_PLACE };

static const struct lock_kind *const kinds[] = {
	&kind_futex,   &kind_park,	&kind_mutex, &kind_pi_mutex, &kind_rwlock, &kind_spinlock,
	&kind_condvar, &kind_semaphore, &kind_once,  &kind_private,  &kind_malloc, &kind_stdio,
	&kind_barrier, &kind_join,	&kind_sleep, NULL,
};

static const struct frame_rule rules[] = {
	{ "pthread_mutex_*lock pthread_mutex_*lock_* mtx_*lock", .over = { &kind_futex },
	  .kind = &kind_mutex },
	{ "pthread_cond_*wait pthread_cond_*wait_* cnd_*wait", .over = { &kind_futex },
	  .kind = &kind_condvar },
	{ "pthread_rwlock_*rdlock*", .over = { &kind_futex }, .kind = &kind_rwlock,
	  .access = ACCESS_READ },
	{ "pthread_rwlock_*wrlock*", .over = { &kind_futex }, .kind = &kind_rwlock,
	  .access = ACCESS_WRITE },
	{ "pthread_spin_lock", .over = { &kind_futex }, .kind = &kind_spinlock },
	{ "pthread_once pthread_once_* call_once cxa_guard_acquire", .over = { &kind_futex },
	  .kind = &kind_once },
	{ "sem_*wait new_sem_wait*", .over = { &kind_futex }, .kind = &kind_semaphore },
	{ "pthread_barrier_wait", .over = { &kind_futex }, .kind = &kind_barrier },
	{ "pthread_*join pthread_*join_* thrd_join", .over = { &kind_futex }, .kind = &kind_join },
	{ "nanosleep clock_nanosleep", .over = { &kind_futex }, .kind = &kind_sleep },
	/* A signal may have to wait for other signallers, or for woken threads to get going. */
	{ "lll_lock_wait_private pthread_cond_signal* pthread_cond_broadcast*",
	  .over = { &kind_futex }, .kind = &kind_private },
	{ "malloc free cfree calloc realloc memalign aligned_alloc posix_memalign "
	  "malloc_trim libc_malloc* libc_free libc_calloc libc_realloc int_free* "
	  "libc_memalign int_malloc arena_get* reused_arena operator?new* operator?delete*",
	  .over = { &kind_futex, &kind_private }, .kind = &kind_malloc },
	{ "IO_* *printf *printf_chk vfprintf_* *scanf puts fputs fputc putc putchar "
	  "fwrite fread fgets fgetc getc getchar getline getdelim fflush fseek* ftell* "
	  "flockfile lockfile fopen* fclose ferror feof",
	  .over = { &kind_futex, &kind_private }, .kind = &kind_stdio },
	{ 0 },
};

static void find_retaken_mutex(struct wait_class *class, const struct frame *frames, size_t depth)
{
	for (size_t i = 0; class->kind == &kind_mutex && i < depth && frames[i].plumbing; i++)
		class->retaken |= frame_is_function(&frames[i], "pthread_cond_*");
}

/*
 * In a stripped glibc, a nameless function under pthread_cond_wait may wait for the signal,
 * which it does with a bit set, or retake the mutex, with a plain wait. Before 2.33 the
 * wait for the signal can be plain too, but pthread_cond_wait then makes that call itself.
 */
bool libc_retakes_mutex(const struct wait_scene *scene)
{
	return scene->has_call && !scene->frames[0].function &&
	       !(scene->flags & (WAIT_BITSET | WAIT_REQUEUE));
}

static void refine_wait(struct wait_class *class, const struct wait_scene *scene)
{
	if (wait_has(scene->flags, TRAIT_SLEEP) && !class->kind->is_sleep)
		class->kind = &kind_sleep;
	if (class->kind == &kind_condvar && libc_retakes_mutex(scene))
		*class = (struct wait_class){ .kind = &kind_mutex, .retaken = true };
	if (scene->flags & WAIT_PI)
		class->kind = &kind_pi_mutex;
}

static char *name_inner_lock(const struct lock_kind *kind, const char *module,
			     const struct frame *frames, size_t depth)
{
	const struct frame *call = NULL;

	if (!patterns_match(OWN_MODULES, module) || kind == &kind_malloc || kind == &kind_stdio)
		return NULL;
	for (size_t i = 0; i < depth && patterns_match(OWN_MODULES, frames[i].module); i++)
		call = &frames[i];
	if (!call || !call->function || call == &frames[depth - 1] ||
	    frame_is_function(call, "pthread_mutex_* pthread_rwlock_* lll_*"))
		return NULL;
	return g_strconcat(kind_private.noun, " in ", bare_name(call->function), NULL);
}

static const char *stream_name(const char *variable)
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
		if (patterns_match(locks[i].variables, bare_name(variable)))
			return locks[i].name;
	return NULL;
}

const struct runtime runtime_libc = {
	.kinds = kinds,
	.rules = rules,
	.system.modules = OWN_MODULES " libgcc_s* [vdso]",
	/* A static program has libc's functions in its own module. */
	.system.functions =
		"pthread_* futex_* lll_* IO_* libc_* syscall start start_thread clone clone3 "
		"syscall_cancel* internal_syscall_cancel do_futex_wait "
		"syscall_cp* sem_post sem_*wait new_sem_* *unlockfile usleep nanosleep "
		"clock_nanosleep malloc calloc realloc free int_malloc int_free* printf fprintf "
		"vfprintf vfprintf_*",
	.refine_stack = find_retaken_mutex,
	.refine_wait = refine_wait,
	.lock_name = stream_name,
	.name_inner_lock = name_inner_lock,
};
