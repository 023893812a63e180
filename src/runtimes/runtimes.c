#include "runtimes/runtimes.h"

#include "base/patterns.h"
#include "profile/names.h"

extern const struct runtime runtime_libc, runtime_musl, runtime_cxx, runtime_glib, runtime_rust,
	runtime_cpython, runtime_hotspot, runtime_go, runtime_node;

/* In the order in which they are asked. */
static const struct runtime *const runtimes[] = {
	&runtime_libc,	  &runtime_musl,    &runtime_cxx, &runtime_glib, &runtime_rust,
	&runtime_cpython, &runtime_hotspot, &runtime_go,  &runtime_node,
};

#define FOR_EACH_RUNTIME(runtime)                                                                  \
	for (const struct runtime *const *each = runtimes, *(runtime);                             \
	     each < runtimes + G_N_ELEMENTS(runtimes) && ((runtime) = *each); each++)

enum role {
	ROLE_SYSTEM,
	ROLE_INTERNAL,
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
			      "*conditionvariable::wait* *conditionvariable::notify*",
			      lower);
}

/* `is_at_lock` says that no frame of the program's lies between this one and the lock. */
static enum role role_of(const char *module, const char *function, bool is_at_lock)
{
	enum role role = ROLE_PROGRAM;

	FOR_EACH_RUNTIME (runtime) {
		if (is_among(runtime->system, module, function))
			return ROLE_SYSTEM;
		if (is_among(runtime->internal, module, function))
			role = ROLE_INTERNAL;
	}
	return is_at_lock && is_wrapper(function) ? ROLE_SYSTEM : role;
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
	static const uint32_t reaches[] = { [REACH_NEAR] = 1, [REACH_FAR] = 4, [REACH_NEXT] = 0 };

	for (size_t i = 0; i < G_N_ELEMENTS(rule->over); i++)
		if (rule->over[i] == kind)
			return distance <= reaches[rule->reach];
	return false;
}

static const struct frame_rule *find_rule(const char *module, const char *function,
					  const struct lock_kind *kind, uint32_t distance)
{
	FOR_EACH_RUNTIME (runtime)
		for (const struct frame_rule *rule = runtime->rules; rule && rule->kind; rule++)
			if (refines(rule, kind, distance) &&
			    (!rule->modules || patterns_match(rule->modules, module)) &&
			    (!rule->functions || patterns_match(rule->functions, function)))
				return rule;
	return NULL;
}

static struct wait_class apply_rules(struct frame *frames, size_t depth)
{
	g_autofree enum role *roles = g_new(enum role, depth);
	struct wait_class class = { .kind = &kind_futex };
	uint32_t distance = 0;

	for (size_t i = 0; i < depth; i++) {
		g_autofree char *whole =
			frames[i].function ? name_shorten(frames[i].function) : NULL;
		const char *name = whole ? bare_name(whole) : NULL;
		const struct frame_rule *rule =
			find_rule(frames[i].module, name, class.kind, distance);

		roles[i] = role_of(frames[i].module, name, !distance);
		if (rule)
			class = (struct wait_class){ .kind = rule->kind, .access = rule->access };
		if (rule && rule->reach != REACH_NEXT) {
			for (size_t inner = 0; inner <= i; inner++)
				roles[inner] = ROLE_SYSTEM;
			distance = 0;
		}
		distance += roles[i] == ROLE_PROGRAM;
	}
	mark_plumbing(roles, frames, depth);
	return class;
}

struct wait_class runtimes_read_stack(struct space *space, GArray *frames)
{
	struct wait_class class;

	FOR_EACH_RUNTIME (runtime)
		if (space && runtime->add_frames)
			runtime->add_frames(space, frames);
	class = apply_rules((struct frame *)(void *)frames->data, frames->len);
	FOR_EACH_RUNTIME (runtime)
		if (runtime->refine_stack)
			runtime->refine_stack(&class, (struct frame *)(void *)frames->data,
					      frames->len);
	return class;
}

struct wait_class runtimes_refine(struct wait_class class, const struct wait_scene *scene)
{
	FOR_EACH_RUNTIME (runtime)
		if (runtime->refine_wait)
			runtime->refine_wait(&class, scene);
	return class;
}

const char *runtimes_lock_name(const char *variable)
{
	const char *name = NULL;

	FOR_EACH_RUNTIME (runtime)
		if (!name && runtime->lock_name)
			name = runtime->lock_name(variable);
	return name;
}

GPtrArray *runtimes_list_types(void)
{
	GPtrArray *types = g_ptr_array_new();

	FOR_EACH_RUNTIME (runtime)
		for (const struct lock_kind *const *kind = runtime->kinds; kind && *kind; kind++)
			g_ptr_array_add(types, (void *)(*kind)->type);
	return types;
}
