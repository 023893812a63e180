/*
 * A stack is read from its leaf outwards, beginning as a bare futex. Each frame that matches a rule
 * refines the kind of lock. Each frame also gets a role, from the system's up to the program's, and
 * those below the highest role in the stack are plumbing. Matching patterns is slow, so what the
 * tables say of each function is cached.
 */
#include "runtimes/runtimes.h"

#include "base/each.h"
#include "base/hash.h"
#include "base/patterns.h"
#include "profile/names.h"

/*
 * Each is a `const struct runtime runtime_NAME`, and they are asked in this order. libc is first,
 * as the others build on it, and loops is last, as it guesses.
 */
/* clang-format off */
#define RUNTIMES(ROW) \
	ROW(libc) \
	ROW(musl) \
	ROW(cxx) \
	ROW(glib) \
	ROW(rust) \
	ROW(abseil) \
	ROW(parking_lot) \
	ROW(tbb) \
	ROW(openmp) \
	ROW(allocators) \
	ROW(cpython) \
	ROW(hotspot) \
	ROW(go) \
	ROW(ruby) \
	ROW(dotnet) \
	ROW(node) \
	ROW(mysql) \
	ROW(nginx) \
	ROW(redis) \
	ROW(postgres) \
	ROW(file_locks) \
	ROW(sysv) \
	ROW(sqlite) \
	ROW(loops)
/* clang-format on */

#define DECLARE(name) extern const struct runtime runtime_##name;
#define POINT_TO(name) &runtime_##name,

RUNTIMES(DECLARE)

const struct runtime *const runtimes[] = { RUNTIMES(POINT_TO) NULL };

enum role {
	ROLE_SYSTEM,
	ROLE_INTERNAL,
	ROLE_LIBRARY, /* the standard library of Python or Java, which comes marked as plumbing */
	ROLE_PROGRAM,
};

const char *bare_name(const char *name)
{
	name += strspn(name, "_");
	return g_str_has_prefix(name, "GI_") ? bare_name(name + strlen("GI_")) : name;
}

bool frame_is_function(const struct frame *frame, const char *patterns)
{
	g_autofree char *name = frame->function ? name_shorten(frame->function) : NULL;

	return name && patterns_match(patterns, bare_name(name));
}

char *first_template_argument(const char *function, const char *opening)
{
	const char *start = strstr(function, opening);
	int depth = 0;

	if (!start)
		return NULL;
	start += strlen(opening);
	for (const char *at = start; *at; at++) {
		depth += !!strchr("<([{", *at) - !!strchr(">)]}", *at);
		if (depth < 0 || (!depth && *at == ','))
			return at > start ? g_strchomp(g_strndup(start, at - start)) : NULL;
	}
	return NULL;
}

static bool is_among(struct frame_patterns patterns, const char *module, const char *function)
{
	return (patterns.modules && patterns_match(patterns.modules, module)) ||
	       (patterns.functions && patterns_match(patterns.functions, function));
}

/* Nearly every large program wraps its locks, and "mutex in Mutex::Lock" would name them all. */
static bool is_wrapper(const char *function)
{
	g_autofree char *lower = function ? g_ascii_strdown(function, -1) : NULL;

	return patterns_match("*mutex_lock *mutex_unlock *mutex::lock *mutex::unlock "
			      "*mutex::lockinternal *mutexlock::*mutexlock *rwlock_??lock "
			      "*rwlock_unlock *cond_wait *cond_timedwait *cond_signal "
			      "*cond_broadcast *condvar::*wait *condvar::signal* "
			      "*conditionvariable::wait* *conditionvariable::notify* "
			      "*lock::lock *lock::unlock "
			      "*).lock *).unlock *).rlock *).runlock",
			      lower);
}

static enum role role_of(const char *module, const char *function)
{
	enum role role = ROLE_PROGRAM;

	FOR_EACH_RUNTIME (runtime) {
		if (is_among(runtime->system, module, function))
			return ROLE_SYSTEM;
		if (is_among(runtime->internal, module, function) ||
		    (!function && runtime->well_exported &&
		     patterns_match(runtime->well_exported, module)))
			role = ROLE_INTERNAL;
	}
	return role;
}

static void mark_plumbing(const enum role *roles, struct frame *frames, size_t depth)
{
	enum role highest = ROLE_INTERNAL;

	for (size_t i = 0; i < depth; i++)
		highest = MAX(highest, roles[i]);
	for (size_t i = 0; i < depth; i++)
		frames[i].plumbing = roles[i] < highest;
}

static bool refines(const struct frame_rule *rule, const struct lock_kind *kind, uint32_t distance)
{
	static const uint32_t reaches[] = {
		[REACH_NEAR] = 1, [REACH_FAR] = 4, [REACH_NEXT] = 0, [REACH_ANY] = UINT32_MAX
	};

	for (size_t i = 0; i < G_N_ELEMENTS(rule->over); i++)
		if (rule->over[i] == kind)
			return distance <= reaches[rule->reach];
	return false;
}

#define MOST_KNOWN_FUNCTIONS 16384

/* What the tables say of one function of one module, wherever it lies in a stack. */
struct function {
	enum role role;
	bool is_wrapper;
	GPtrArray *rules; /* those that name it, in order */
};

static struct function *function_create(const struct frame *frame)
{
	g_autofree char *whole = frame->function ? name_shorten(frame->function) : NULL;
	const char *name = whole ? bare_name(whole) : NULL;
	struct function *function = g_new(struct function, 1);

	*function = (struct function){ role_of(frame->module, name), is_wrapper(name),
				       g_ptr_array_new() };
	FOR_EACH_RUNTIME (runtime)
		for (const struct frame_rule *rule = runtime->rules; rule && rule->kind; rule++)
			if ((!rule->modules || patterns_match(rule->modules, frame->module)) &&
			    (!rule->functions || patterns_match(rule->functions, name)))
				g_ptr_array_add(function->rules, (void *)rule);
	return function;
}

static void function_destroy(void *function)
{
	g_ptr_array_unref(((struct function *)function)->rules);
	g_free(function);
}

/* Many stacks are made of few functions. The result lasts until the next call. */
static const struct function *function_of(const struct frame *frame)
{
	static GHashTable *known; /* by a hash of the two names */
	void *key = GSIZE_TO_POINTER(hash_text(hash_text(1, frame->module), frame->function));
	struct function *function;

	if (!known)
		known = g_hash_table_new_full(NULL, NULL, NULL, function_destroy);
	function = g_hash_table_lookup(known, key);
	if (function)
		return function;
	if (g_hash_table_size(known) == MOST_KNOWN_FUNCTIONS)
		g_hash_table_remove_all(known);
	function = function_create(frame);
	g_hash_table_insert(known, key, function);
	return function;
}

static const struct frame_rule *find_rule(const struct function *function,
					  const struct lock_kind *kind, uint32_t distance)
{
	FOR_EACH_POINTER (const struct frame_rule, rule, function->rules)
		if (refines(rule, kind, distance))
			return rule;
	return NULL;
}

/* With no frame of the program's, the one that starts the thread has the program's code in it. */
static void find_thread_function(enum role *roles, struct frame *frames, size_t depth)
{
	for (size_t i = 0; i < depth; i++)
		if (roles[i] > ROLE_INTERNAL)
			return;
	for (size_t i = 0; i < depth; i++) {
		FOR_EACH_RUNTIME (runtime) {
			g_autofree char *name = frames[i].function && runtime->name_thread_function
							? runtime->name_thread_function(&frames[i])
							: NULL;

			if (!name)
				continue;
			frames[i].function = g_intern_string(name);
			roles[i] = ROLE_PROGRAM;
			return;
		}
	}
}

static struct wait_class apply_rules(struct frame *frames, size_t depth)
{
	g_autofree enum role *roles = g_new(enum role, depth);
	struct wait_class class = { .kind = &kind_futex };
	uint32_t distance = 0;

	for (size_t i = 0; i < depth; i++) {
		const struct function *function = function_of(&frames[i]);
		const struct frame_rule *rule = find_rule(function, class.kind, distance);

		/* A wrapper counts only with no frame of the program's below it. */
		roles[i] = function->is_wrapper && !distance ? ROLE_SYSTEM : function->role;
		if (frames[i].plumbing)
			roles[i] = MIN(roles[i],
				       frame_is_managed(&frames[i]) ? ROLE_LIBRARY : ROLE_INTERNAL);
		else if (frame_is_managed(&frames[i]))
			roles[i] = ROLE_PROGRAM;
		if (rule)
			class = (struct wait_class){ .kind = rule->kind, .access = rule->access };
		if (rule && rule->reach != REACH_NEXT) {
			for (size_t inner = 0; inner <= i; inner++)
				roles[inner] = ROLE_SYSTEM;
			distance = 0;
		}
		distance += roles[i] == ROLE_PROGRAM;
	}
	find_thread_function(roles, frames, depth);
	mark_plumbing(roles, frames, depth);
	return class;
}

struct wait_class runtimes_read_stack(struct space *space, GArray *frames)
{
	struct wait_class class;

	FOR_EACH_RUNTIME (runtime)
		if (space && runtime->fingerprints)
			fingerprints_name(space, frames, runtime->stripped_modules,
					  runtime->fingerprints);
	class = apply_rules((struct frame *)(void *)frames->data, frames->len);
	FOR_EACH_RUNTIME (runtime)
		if (runtime->refine_stack)
			runtime->refine_stack(&class, (struct frame *)(void *)frames->data,
					      frames->len);
	return class;
}

static void apply_hint(const struct runtime *runtime, struct wait_class *class,
		       const struct wait_scene *scene)
{
	for (const struct lock_kind *const *kind = runtime->kinds; kind && *kind; kind++) {
		bool is_read = (*kind)->has_readers && scene->flags & WAIT_READ;

		if ((*kind)->hint == scene->lock.hint)
			*class = (struct wait_class){ *kind, .access = is_read ? ACCESS_READ
									       : ACCESS_EXCLUSIVE };
	}
}

struct wait_class runtimes_refine(struct wait_class class, const struct wait_scene *scene)
{
	FOR_EACH_RUNTIME (runtime) {
		if (scene->lock.hint != HINT_NONE)
			apply_hint(runtime, &class, scene);
		if (runtime->refine_wait)
			runtime->refine_wait(&class, scene);
	}
	return class;
}

GPtrArray *runtimes_list_types(void)
{
	GPtrArray *types = g_ptr_array_new();

	FOR_EACH_RUNTIME (runtime)
		for (const struct lock_kind *const *kind = runtime->kinds; kind && *kind; kind++)
			g_ptr_array_add(types, (void *)(*kind)->type);
	return types;
}
