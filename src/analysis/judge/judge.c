/* Runs the steps, and keeps what the report says of them. */
#include "analysis/judge/judge.h"

#include "analysis/callers.h"
#include "analysis/judge/refile.h"
#include "analysis/judge/rules.h"
#include "base/each.h"
#include "profile/names.h"

const char *const standing_names[STANDING_COUNT] = { "idle", "unknown", "blocked",
						     "pool", "lock",	"active" };

static void clear_line(void *data)
{
	struct judged_place *line = data;

	g_free(line->where);
	g_free(line->function);
}

static int longest_first(const void *left, const void *right)
{
	const struct judged_place *a = left, *b = right;
	int order = descending(a->time_ns, b->time_ns);

	return order ? order : g_strcmp0(a->where, b->where);
}

static void add_line(GArray *lines, GHashTable *indexes, const struct sleep_place *place)
{
	g_autofree struct stack *stack = NULL;
	g_autofree struct frame *frames = NULL;
	struct judged_place line = { .standing = place->judgement.standing,
				     .reason = place->judgement.reason,
				     .is_scheduler = place->clues.runs_tasks,
				     .noun = place->task_noun ?: "thread" };
	struct callers callers;
	char *key;
	size_t index;

	stack = clues_show_application(place->stack, &frames);
	callers = callers_of_activity(stack, LAYER_USER);
	line.where = callers.count ? callers_join(&callers, 3) : g_strdup("[unknown]");
	key = g_strconcat(line.where, line.reason, NULL);
	index = GPOINTER_TO_SIZE(g_hash_table_lookup(indexes, key));
	if (index) {
		g_free(line.where);
	} else {
		if (place->seen == SEEN_FUTEX && place->clues.application && !place->task_noun)
			line.function = name_of_frame(place->clues.application, true);
		index = g_array_append_val(lines, line)->len;
	}
	g_hash_table_insert(indexes, key, GSIZE_TO_POINTER(index));
	g_array_index(lines, struct judged_place, index - 1).time_ns += place_time_ns(place);
}

static void summarize(struct judged *judged, const struct sleeps *sleeps)
{
	g_autoptr(GHashTable) indexes =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	FOR_EACH_POINTER (const struct sleep_place, place, sleeps->places) {
		enum standing standing = place->judgement.standing;

		if (place->is_slight || standing >= STANDING_LOCK || seen_is_socket(place->seen))
			continue;
		add_line(judged->places, indexes, place);
		if (place->task_noun) {
			judged->unknown_task_ns +=
				standing == STANDING_UNKNOWN ? place_time_ns(place) : 0;
			continue;
		}
		if (standing == STANDING_BLOCKED)
			judged->blocked_ns += place_time_ns(place);
		if (standing != STANDING_UNKNOWN)
			continue;
		if (place->seen == SEEN_SPINNING || place->seen == SEEN_RETRYING)
			judged->spinning_ns += place_time_ns(place);
		else
			judged->unknown_ns += place_time_ns(place);
		judged->has_unseen_tasks |= place->clues.runs_tasks;
	}
	g_array_sort(judged->places, longest_first);
	FOR_EACH_VALUE (const struct program, program, sleeps->programs) {
		struct requests *requests = &judged->requests;

		requests->is_known |= program->seen_ns[SEEN_SERVING] > 0;
		requests->are_pending |= program->has_pending_requests;
		requests->unanswered += program->unanswered;
		requests->in_backlog += program->in_backlog;
		requests->oldest_ns = MAX(requests->oldest_ns, program->oldest_request_ns);
	}
}

struct profile *judge_sleeps(struct report *report)
{
	struct judged *judged = &report->judged;
	struct profile *refiled;
	struct sleeps sleeps;

	judged->places = g_array_new(false, false, sizeof(struct judged_place));
	g_array_set_clear_func(judged->places, clear_line);
	if (!report->profile->census->len)
		return NULL;
	sleeps = sleeps_gather(report->profile);
	rules_judge(&sleeps);
	summarize(judged, &sleeps);
	refiled = refile(&sleeps);
	sleeps_clear(&sleeps);
	return refiled;
}

void judged_clear(struct judged *judged)
{
	g_array_unref(judged->places);
}
