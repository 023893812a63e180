/*
 * Each frame is matched against vocabulary.h once. A stack is then read from its leaf outwards. The
 * outermost library function under the program's first frame gives the act, and the innermost frame
 * that takes or runs jobs gives the setting.
 */
#include "analysis/judge/clues.h"

#include "analysis/judge/vocabulary.h"
#include "base/patterns.h"
#include "profile/names.h"

/* The words of so many of the innermost callers may tell the act, as the first may be a wrapper. */
#define ACTING_FRAMES 3

enum word {
	WORD_TAKES = 1 << 0,
	WORD_PUTS = 1 << 1,
	WORD_BORROWS = 1 << 2,
	WORD_GETS = 1 << 3,
	WORD_POOL = 1 << 4,
	WORD_WORK = 1 << 5,
	WORD_WORKER = 1 << 6,
	WORD_REQUEST = 1 << 7,
	WORD_WAITS = 1 << 8,
	WORD_LOCKS = 1 << 9,
	WORD_BARRIER = 1 << 10,
	WORD_THREAD = 1 << 11,
	WORD_CONNECTION = 1 << 12,
};

struct frame_clue {
	bool is_standard;
	bool is_dispatcher;
	bool runs_tasks;
	enum act act;
	enum setting setting;
	uint32_t words;	      /* of its own name */
	uint32_t class_words; /* of its class's */
};

struct clue_reader {
	GHashTable *frames; /* by frame: a struct frame_clue */
	bool knows_names;
};

struct clue_reader *clue_reader_create(void)
{
	struct clue_reader *reader = g_new(struct clue_reader, 1);

	*reader = (struct clue_reader){ g_hash_table_new_full(NULL, NULL, NULL, g_free),
					g_strcmp0(g_getenv("LOCKPROF_NO_NAMES"), "1") != 0 };
	return reader;
}

void clue_reader_destroy(struct clue_reader *reader)
{
	g_hash_table_unref(reader->frames);
	g_free(reader);
}

static char *name_to_match(const struct frame *frame)
{
	g_autofree char *name = frame->function ? name_shorten(frame->function) : g_strdup("");
	const char *slash = frame->file ? strrchr(frame->file, '/') : NULL;

	if (frame->kind == FRAME_PYTHON)
		return g_strconcat(slash ? slash + 1 : frame->file ?: "", ":", frame->function, NULL);
	return g_strdup(name + strspn(name, "_"));
}

bool frame_is_standard(const struct frame *frame)
{
	g_autofree char *name = NULL;

	if (frame->kind == FRAME_KERNEL || !g_strcmp0(frame->function, FRAME_TRUNCATED))
		return true;
	if (frame->kind == FRAME_PYTHON)
		return frame->plumbing || (patterns_match(STANDARD_PYTHON_FILES, frame->file) &&
					   !patterns_match(PYTHON_PACKAGES, frame->file));
	if (frame->kind == FRAME_JAVASCRIPT)
		return frame->plumbing || patterns_match("node:*", frame->file);
	name = name_to_match(frame);
	if (!frame->plumbing && patterns_match(THREAD_STARTERS, name))
		return false;
	return frame->plumbing || patterns_match(STANDARD_MODULES, frame->module) ||
	       patterns_match(STANDARD_FUNCTIONS, name) ||
	       (frame->kind == FRAME_NATIVE && patterns_match(GO_STANDARD_FUNCTIONS, name));
}

static uint32_t meaning_of(const char *word)
{
	static const char *const lists[] = {
		WORDS_OF_TAKING,      WORDS_OF_PUTTING,	 WORDS_OF_BORROWING,
		WORDS_OF_GETTING,     WORDS_OF_POOLS,	 WORDS_OF_WORK,
		WORDS_OF_WORKERS,     WORDS_OF_REQUESTS, WORDS_OF_WAITING,
		WORDS_OF_LOCKING,     "barrier",	 "thread threadpool executor",
		WORDS_OF_CONNECTIONS,
	};
	uint32_t meaning = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		meaning |= patterns_match(lists[i], word) << i;
	return meaning;
}

/* Words are parted by anything but a letter, or by a capital after a small letter. */
static uint32_t words_in(const char *text, const char *end)
{
	g_autoptr(GString) word = g_string_new(NULL);
	uint32_t words = 0;

	for (const char *at = text; at <= end; at++) {
		bool is_letter = at < end && g_ascii_isalpha(*at);

		if (word->len &&
		    (!is_letter || (g_ascii_isupper(*at) && g_ascii_islower(at[-1])))) {
			words |= meaning_of(word->str);
			g_string_truncate(word, 0);
		}
		if (is_letter)
			g_string_append_c(word, g_ascii_tolower(*at));
	}
	return words;
}

static const char *last_part(const char *text, const char *end)
{
	while (end > text && end[-1] != '.' && end[-1] != ':')
		end--;
	return end;
}

static void read_words(struct frame_clue *clue, const struct frame *frame, const char *name)
{
	const char *start = frame->kind == FRAME_PYTHON ? strchr(name, ':') + 1 : name;
	const char *end = start + strlen(start), *own = last_part(start, end), *class_end = own;

	while (class_end > start && (class_end[-1] == '.' || class_end[-1] == ':'))
		class_end--;
	clue->words = words_in(own, end);
	clue->class_words = words_in(last_part(start, class_end), class_end);
}

static enum act act_of_library(const char *name)
{
	static const char *const lists[] = {
		[ACT_TAKE] = LIBRARY_TAKES,	  [ACT_PUT] = LIBRARY_PUTS,
		[ACT_BORROW] = LIBRARY_BORROWS,	  [ACT_PERMIT] = LIBRARY_PERMITS,
		[ACT_FUTURE] = LIBRARY_FUTURES,	  [ACT_SIGNAL] = LIBRARY_SIGNALS,
		[ACT_BARRIER] = LIBRARY_BARRIERS, [ACT_JOIN] = LIBRARY_JOINS,
		[ACT_SLEEP] = LIBRARY_SLEEPS,	  [ACT_INITIALISE] = LIBRARY_INITIALISES,
		[ACT_COLLECT] = LIBRARY_COLLECTS,
	};

	for (enum act act = 0; act < G_N_ELEMENTS(lists); act++)
		if (lists[act] && patterns_match(lists[act], name))
			return act;
	return ACT_UNKNOWN;
}

static const struct frame_clue *clue_of(struct clue_reader *reader, const struct frame *frame)
{
	struct frame_clue *clue = g_hash_table_lookup(reader->frames, frame);
	g_autofree char *name = NULL;

	if (clue)
		return clue;
	clue = g_new0(struct frame_clue, 1);
	g_hash_table_insert(reader->frames, (void *)frame, clue);
	name = name_to_match(frame);
	clue->is_standard = frame_is_standard(frame);
	clue->runs_tasks = patterns_match(TASK_SCHEDULERS, name);
	/* What a JVM does is no framework's name, any more than its monitors are. */
	if (clue->is_standard && (reader->knows_names || act_of_library(name) >= ACT_INITIALISE))
		clue->act = act_of_library(name);
	if (!reader->knows_names)
		return clue;
	clue->is_dispatcher = patterns_match(DISPATCHERS, name) && clue->is_standard;
	clue->setting = patterns_match(JOB_TAKERS, name)	 ? SETTING_DISPATCH
			: patterns_match(JOB_RUNNERS, name)	 ? SETTING_JOB
			: patterns_match(CALLBACK_RUNNERS, name) ? SETTING_CALLBACK
								 : SETTING_UNKNOWN;
	if (!clue->is_standard)
		read_words(clue, frame, name);
	return clue;
}

static enum act act_of_words(const struct frame_clue *clue)
{
	uint32_t own = clue->words, all = own | clue->class_words;

	if (own & WORD_WORKER)
		return ACT_UNKNOWN;
	if (own & WORD_BORROWS || (own & WORD_GETS && all & WORD_POOL &&
				   !(all & (WORD_WORK | WORD_WORKER | WORD_THREAD))))
		return ACT_BORROW;
	if (own & WORD_PUTS)
		return ACT_PUT;
	if (own & WORD_TAKES || (own & WORD_WAITS && own & WORD_WORK))
		return ACT_TAKE;
	return all & WORD_BARRIER ? ACT_BARRIER : ACT_UNKNOWN;
}

/*
 * Reads the `index`th of the program's own functions, and returns whether it only wraps the wait.
 */
static bool read_caller(struct clues *clues, const struct frame_clue *clue, uint32_t index)
{
	enum act act = act_of_words(clue);
	bool may_be_pool = clues->act == ACT_UNKNOWN || clues->act == ACT_TAKE ||
			   clues->act == ACT_PERMIT || clues->act == ACT_SLEEP;

	if (!index) {
		clues->is_named_lock = clue->words & WORD_LOCKS;
		clues->is_named_exclusive = clues->is_named_lock && !(clue->words & WORD_GETS) &&
					    !((clue->words | clue->class_words) & WORD_POOL);
	}
	/* In the caller of a library's take, "get" is more likely about the job than the queue. */
	if (act == ACT_BORROW ? may_be_pool : act && !clues->is_act_of_library && !clues->act) {
		clues->act = act;
		clues->is_act_of_library = false;
		return true;
	}
	clues->is_in_worker = (clue->words | clue->class_words) & WORD_WORKER;
	return !clues->is_in_worker &&
	       (clue->words & WORD_WAITS || (act == ACT_TAKE && clue->class_words));
}

static enum act act_of_object(const char *object)
{
	g_autofree char *name =
		object && !strstr(object, " in ") ? g_ascii_strdown(object, -1) : NULL;

	if (patterns_match(OBJECTS_OF_PUTTING, name))
		return ACT_PUT;
	return patterns_match(OBJECTS_OF_TAKING, name) ? ACT_TAKE : ACT_UNKNOWN;
}

static size_t package_length(const char *function)
{
	const char *first = function ? strchr(function, '.') : NULL;
	const char *second = first ? strchr(first + 1, '.') : NULL;

	return second && strchr(second + 1, '.') ? (size_t)(second - function) : 0;
}

/* Nothing marks a Java library, so that is the package of the innermost function, if it has one. */
static bool is_of_library(const struct frame *frame, const struct frame *innermost)
{
	size_t length = innermost->kind == FRAME_JAVA ? package_length(innermost->function) : 0;

	if (frame->kind == FRAME_PYTHON)
		return patterns_match(PYTHON_PACKAGES, frame->file);
	if (frame->kind == FRAME_JAVASCRIPT)
		return patterns_match("*/node_modules/*", frame->file);
	if (frame->kind == FRAME_JAVA)
		return length && frame->function &&
		       !strncmp(frame->function, innermost->function, length);
	return patterns_match("*.so *.so.*", frame->module) ||
	       (patterns_match("*.go", frame->file) &&
		patterns_match(GO_MODULE_FILES, frame->file));
}

/* Returns the index of the application's innermost frame, or the depth if there is none. */
static uint32_t find_application(const struct stack *stack)
{
	uint32_t first = stack->depth;

	for (uint32_t i = 0; i < stack->depth; i++) {
		if (frame_is_standard(stack->frames[i]))
			continue;
		first = MIN(first, i);
		if (stack->frames[i]->function &&
		    !is_of_library(stack->frames[i], stack->frames[first]))
			return i;
	}
	return first;
}

const struct frame *clues_find_application(const struct stack *stack)
{
	uint32_t index = find_application(stack);

	return index < stack->depth ? stack->frames[index] : NULL;
}

struct clues clues_read(struct clue_reader *reader, const struct stack *stack, const char *object)
{
	struct clues clues = { .application = clues_find_application(stack) };
	uint32_t wrappers = 0, library_depth = 0;
	bool may_await_client = false;

	for (uint32_t i = 0; i < stack->depth; i++) {
		const struct frame_clue *clue = clue_of(reader, stack->frames[i]);

		clues.runs_tasks |= clue->runs_tasks && !clues.setting;
		if (!clues.setting && clue->is_dispatcher)
			clues.setting = clues.caller ? SETTING_TASK : SETTING_DISPATCH;
		if (!clues.setting)
			clues.setting = clue->setting;
		if (clue->is_standard) {
			/* Python's waits are all built on a semaphore, which then says nothing. */
			if (!clues.caller && stack->frames[i]->kind == FRAME_PYTHON &&
			    !library_depth++)
				clues.act = ACT_UNKNOWN;
			if (!clues.caller && clue->act && clues.act < ACT_INITIALISE)
				clues.act = clue->act;
			continue;
		}
		if (!clues.caller) {
			clues.caller = stack->frames[i];
			if (!clues.act && reader->knows_names)
				clues.act = act_of_object(object);
			clues.is_act_of_library = clues.act;
			clues.is_in_main =
				patterns_match("main *.main *::main", clues.caller->function);
		}
		if (wrappers == clues.own_depth && wrappers < ACTING_FRAMES)
			wrappers += read_caller(&clues, clue, wrappers);
		/* What serves connections may itself wait for the next, as a cached thread does. */
		may_await_client |= wrappers == clues.own_depth && clue->words & WORD_REQUEST &&
				    clue->words & WORD_CONNECTION;
		clues.is_in_request |= clue->words & WORD_REQUEST && !(clue->words & WORD_WORKER);
		clues.own_depth++;
	}
	clues.is_in_request &= !may_await_client;
	clues.own_depth -= MIN(wrappers, clues.own_depth);
	if (!clues.caller && stack->depth && !clues.setting &&
	    g_strcmp0(stack->frames[stack->depth - 1]->function, FRAME_TRUNCATED) != 0)
		clues.setting = SETTING_RUNTIME;
	return clues;
}

struct stack *clues_show_application(const struct stack *stack, struct frame **frames)
{
	struct stack *copy = g_malloc(sizeof(*copy) + stack->depth * sizeof(void *));
	uint32_t application = find_application(stack);

	*frames = g_new(struct frame, stack->depth);
	copy->depth = stack->depth;
	for (uint32_t i = 0; i < stack->depth; i++) {
		(*frames)[i] = *stack->frames[i];
		(*frames)[i].plumbing |= i < application && application < stack->depth;
		copy->frames[i] = &(*frames)[i];
	}
	return copy;
}
