/*
 * PostgreSQL. The kernel side reads each backend's wait event: see bpf/runtimes/postgres.h. The
 * server exports its symbols for its extensions, so a stripped one has all that is needed.
 */
#include "base/patterns.h"
#include "runtimes/servers/postgres_locks.h"
#include "symbols/evaluate.h"
#include "target/peek.h"

#define SERVER "postgres postmaster"
/* NAMEDATALEN, which bounds the name of an extension's tranche. */
#define NAME_BYTES 64

static struct owner find_holder(const struct announced_lock *lock,
				const struct thread_snapshot *waiter)
{
	uint64_t my_proc = lock->space ? space_find_export(lock->space, "MyProc") : 0;

	return (struct owner){ .tid = my_proc ? postgres_find_holder(waiter, my_proc) : 0 };
}

static const struct lock_kind heavyweight = { "postgres_lock", "Lock",
					      .identity = IDENTITY_ANNOUNCED, .is_sleep = true,
					      .find_owner = find_holder };
static const struct lock_kind lwlock = { "postgres_lwlock", "LWLock",
					 .identity = IDENTITY_ANNOUNCED };
/* One whose wait event could not be read. */
static const struct lock_kind unnamed_lwlock = { "postgres_lwlock", "LWLock",
						 .identity = IDENTITY_PLACE };

static const struct frame_rule rules[] = {
	{ "LWLockAcquire LWLockAcquireOrWait LWLockWaitForVar", SERVER,
	  .over = { &kind_futex, &kind_semaphore }, .kind = &unnamed_lwlock },
	/* These only mark as plumbing all that lies below them, much of which has no name. */
	{ "ProcSleep LockAcquire LockAcquireExtended LockRelease LockReleaseAll ProcReleaseLocks "
	  "ResourceOwnerRelease LWLockRelease LWLockReleaseClearVar LWLockUpdateVar "
	  "WaitEventSetWait WaitLatch WaitLatchOrSocket",
	  SERVER, .over = { &kind_futex }, .kind = &kind_futex, .reach = REACH_FAR },
	{ 0 },
};

static bool is_heavyweight(uint32_t event)
{
	return (event & POSTGRES_CLASS_MASK) == POSTGRES_CLASS_LOCK;
}

static void refine_wait(struct wait_class *class, const struct wait_scene *scene)
{
	if (scene->lock.hint == HINT_POSTGRES)
		class->kind = is_heavyweight(scene->lock.value) ? &heavyweight : &lwlock;
}

static bool is_printable(const char *text)
{
	while (g_ascii_isprint(*text))
		text++;
	return !*text;
}

/* The numbers change with each version, so the name is worked out as the server would. */
static bool look_up_name(const struct announced_lock *lock, char name[NAME_BYTES])
{
	uint16_t number = lock->value;
	struct evaluation call = { .tid = lock->pid, .arguments = { number } };
	uint64_t address;

	if (is_heavyweight(lock->value)) {
		call.function = space_find_export(lock->space, "GetLockNameFromTagType");
	} else {
		call.function = space_find_export(lock->space, "GetLWLockIdentifier");
		call.arguments[0] = POSTGRES_CLASS_LWLOCK;
		call.arguments[1] = number;
	}
	return call.function && evaluate_call(&call, &address) &&
	       peek_memory(lock->pid, address, name, NAME_BYTES) && memchr(name, 0, NAME_BYTES) &&
	       *name && is_printable(name);
}

static char *read_name(const struct announced_lock *lock)
{
	const char *class = is_heavyweight(lock->value) ? heavyweight.noun : lwlock.noun;
	char name[NAME_BYTES];

	if (lock->hint != HINT_POSTGRES)
		return NULL;
	if (lock->space && look_up_name(lock, name))
		return g_strdup_printf("%s:%s", class, name);
	return g_strdup_printf("%s:#%u", class, lock->value & ~POSTGRES_CLASS_MASK);
}

static void write_fact(struct answer_writer answers, uint64_t subject, enum postgres_fact fact,
		       uint64_t value)
{
	answers.write_fact(answers.context, fact_key(subject, fact), value ? value : FACT_NONE);
}

static void answer_program(struct space *space, uint64_t program, struct answer_writer answers)
{
	write_fact(answers, program, POSTGRES_MY_WAIT_EVENT,
		   space_find_export(space, "my_wait_event_info"));
	write_fact(answers, program, POSTGRES_MY_PROC, space_find_export(space, "MyProc"));
}

/* The event comes last, as the kernel side goes by it. */
static void answer_sleep(struct space *space, const struct thread_snapshot *sleeper,
			 struct answer_writer answers)
{
	struct postgres_wait wait =
		postgres_read_wait(sleeper->tid, space_find_export(space, "MyProc"),
				   space_find_export(space, "my_wait_event_info"));

	if (wait.object) {
		write_fact(answers, sleeper->sleep_id, POSTGRES_OBJECT, wait.object);
		write_fact(answers, sleeper->sleep_id, POSTGRES_WAIT_LOCK, wait.wait_lock);
	}
	write_fact(answers, sleeper->sleep_id, POSTGRES_EVENT,
		   postgres_is_lock_event(wait.event) ? wait.event : 0);
}

static bool identify_sleep(struct space *space, const char *process,
			   struct thread_snapshot *sleeper, struct lock_record *lock)
{
	struct postgres_wait wait;

	if (!patterns_match(SERVER, process))
		return false;
	wait = postgres_read_wait(sleeper->tid, space_find_export(space, "MyProc"),
				  space_find_export(space, "my_wait_event_info"));
	lock->hint = HINT_POSTGRES;
	lock->value = wait.event;
	sleeper->address = wait.object;
	sleeper->wait_flags = WAIT_OF(WAIT_KIND_SLEEP);
	return postgres_is_lock_event(wait.event);
}

/*
 * A backend's title is "postgres: USER DATABASE CLIENT STATE". The state is "idle", that with more
 * words, or the kind of statement, which has none of the statement's text.
 */
static bool describe_session(const char *process, const struct thread_snapshot *thread,
			     struct database_session *session)
{
	g_autofree char *title = patterns_match(SERVER, process) ? peek_title(thread->pid) : NULL;
	const char *client_end = title ? g_strrstr(title, "[local] ") : NULL;

	if (title && !client_end)
		client_end = strstr(title, ") ");
	if (!client_end)
		return false;
	session->state = g_strstrip(g_strdup(strchr(client_end, ' ')));
	session->remedy = g_strdup_printf("select pg_terminate_backend(%u)", thread->inner_tid);
	session->is_idle = g_str_has_prefix(session->state, "idle");
	return true;
}

const struct runtime runtime_postgres = {
	.kinds = (const struct lock_kind *const[]){ &heavyweight, &lwlock, NULL },
	.rules = rules,
	.system.functions = "PGSemaphoreLock PGSemaphoreUnlock",
	.well_exported = SERVER,
	.lock_sleeps = "ProcSleep",
	.refine_wait = refine_wait,
	.read_name = read_name,
	.answer_program = answer_program,
	.answer_sleep = answer_sleep,
	.identify_sleep = identify_sleep,
	.describe_session = describe_session,
};
