/*
 * First reads only which times each file covers, and sorts the files by trace and by time. Slices
 * are then read one by one. Keys of locks mean nothing outside their own trace, so if there are
 * several traces, each slice is copied with its locks keyed by name.
 */
#include "store/replay.h"

#include <inttypes.h>

#include "base/arithmetic.h"
#include "base/each.h"
#include "base/error.h"
#include "profile/copy.h"
#include "store/reader.h"

/* Bounds the search for a time of day, as a damaged file may claim to last for centuries. */
#define MOST_DAYS 400
#define DAY_NS (86400 * (uint64_t)NS_PER_S)

struct file {
	const char *path;
	char *trace; /* equal for the files of one trace */
	char *host;
	char *target;
	enum mode mode;
	bool complete;
	bool lacks_log;
	GArray *spans;
	uint64_t epoch_ns;  /* of its trace; 0 is unknown */
	uint64_t origin_ns; /* where the window counts from */
};

/* Only one file is open at a time, since there may be thousands. */
struct replay {
	GArray *files; /* of struct file, by trace and then by time */
	struct window window;
	uint64_t from_unix_ns; /* the window's times of day; 0 for an end that is none */
	uint64_t to_unix_ns;
	bool by_name;
	GHashTable *inferred; /* with by_name: for a merged lock's key, the lock that showed it */
	char *target;
	guint next_file;
	guint next_span;
	struct reader *reader; /* of next_file, or NULL */
};

static struct file *file_at(const struct replay *replay, guint index)
{
	return &g_array_index(replay->files, struct file, index);
}

static struct span span_at(const struct file *file, guint index)
{
	return g_array_index(file->spans, struct span, index);
}

static double seconds(uint64_t time_ns)
{
	return (double)time_ns / NS_PER_S;
}

static uint64_t end_of(struct span span)
{
	return span.start_ns + span.duration_ns;
}

static uint64_t file_end_ns(const struct file *file)
{
	return end_of(span_at(file, file->spans->len - 1));
}

static void file_clear(void *data)
{
	struct file *file = data;

	g_free(file->trace);
	g_free(file->host);
	g_free(file->target);
	g_array_unref(file->spans);
}

static bool add_file(struct replay *replay, const char *path, GError **error)
{
	g_autoptr(reader_t) reader = reader_open(path, error);

	if (!reader)
		return false;

	const struct contents *contents = reader_contents(reader);
	const struct stored_trace *trace = &contents->trace;
	const char *host = trace->host ? trace->host : "";
	struct file file = {
		.path = path,
		.trace = g_strdup_printf("%020" PRIu64 " %s %s", trace->epoch_ns, host,
					 trace->epoch_ns ? "" : path),
		.host = g_strdup(host),
		.target = g_strdup(trace->target),
		.mode = trace->mode,
		.epoch_ns = trace->epoch_ns,
		.complete = contents->complete,
		.lacks_log = contents->lacks_log,
		.spans = g_array_ref(contents->spans),
	};

	g_array_append_val(replay->files, file);
	if (file.mode != replay_mode(replay))
		return fail(error, "'%s' is a recording of %s, and '%s' of %s; give only one kind",
			    file_at(replay, 0)->path, mode_names[replay_mode(replay)], path,
			    mode_names[file.mode]);
	return true;
}

static int compare_files(const void *left, const void *right)
{
	const struct file *a = left, *b = right;
	int order = g_strcmp0(a->trace, b->trace);

	return order ? order : ascending(span_at(a, 0).start_ns, span_at(b, 0).start_ns);
}

static bool arrange(struct replay *replay, GError **error)
{
	g_array_sort(replay->files, compare_files);
	for (guint i = 0; i < replay->files->len; i++) {
		struct file *file = file_at(replay, i);
		const struct file *before = i ? file - 1 : NULL;

		file->origin_ns = span_at(file, 0).start_ns;
		if (!before)
			continue;
		if (g_strcmp0(before->trace, file->trace)) {
			replay->by_name = true;
			continue;
		}
		if (file->origin_ns < file_end_ns(before))
			return fail(error,
				    "'%s' and '%s' cover the same time of one trace, which would "
				    "count twice; leave one out",
				    before->path, file->path);
		file->origin_ns = before->origin_ns;
	}
	return true;
}

/* Returns the earliest moment with that time that is nearest to a file, or 0 if there is none. */
static uint64_t find_moment(const struct replay *replay, struct clock_time time, uint64_t after_ns)
{
	uint64_t best_ns = 0, least_ns = UINT64_MAX;

	FOR_EACH (const struct file, file, replay->files) {
		uint64_t begin_ns = file->epoch_ns + span_at(file, 0).start_ns;
		uint64_t end_ns = file->epoch_ns + file_end_ns(file);
		int last_day = (int)MIN((end_ns - begin_ns) / DAY_NS, MOST_DAYS) + 1;

		for (int day = -1; day <= last_day; day++) {
			uint64_t at_ns = clock_time_resolve(time, begin_ns, day);
			/* Of two that are both within the files, one after `after_ns` is better. */
			uint64_t off_ns = at_ns < begin_ns ? begin_ns - at_ns
					  : at_ns > end_ns ? at_ns - end_ns
							   : at_ns <= after_ns;

			if (at_ns &&
			    (off_ns < least_ns || (off_ns == least_ns && at_ns < best_ns))) {
				least_ns = off_ns;
				best_ns = at_ns;
			}
		}
	}
	return best_ns;
}

static bool find_moments(struct replay *replay, GError **error)
{
	struct window window = replay->window;

	if (!window.from_time.is_set && !window.to_time.is_set)
		return true;
	if (window.from_time.is_set)
		replay->from_unix_ns = find_moment(replay, window.from_time, 0);
	if (window.to_time.is_set)
		replay->to_unix_ns = find_moment(replay, window.to_time, replay->from_unix_ns);
	FOR_EACH (const struct file, file, replay->files)
		if (!file->epoch_ns || window.from_time.is_set != !!replay->from_unix_ns ||
		    window.to_time.is_set != !!replay->to_unix_ns)
			return fail_usage(
				error,
				"'%s' does not say when it was made; give --from and --to "
				"in seconds from its start",
				file->path);
	return !replay->to_unix_ns || replay->from_unix_ns < replay->to_unix_ns ||
	       fail_usage(error,
			  "--to must be later than --from; add a date if it is of another day");
}

static bool has_window(const struct replay *replay)
{
	return replay->window.from_ns || replay->window.to_ns || replay->from_unix_ns ||
	       replay->to_unix_ns;
}

/* Returns one end of the window, counted from the beginning of the file's trace. */
static uint64_t place_end(const struct file *file, uint64_t unix_ns, uint64_t offset_ns)
{
	return unix_ns ? unix_ns - MIN(unix_ns, file->epoch_ns) : file->origin_ns + offset_ns;
}

/* A slice counts if half of it is in the window, or half of the window in it. */
static bool is_in_window(const struct replay *replay, const struct file *file, struct span span)
{
	struct window window = replay->window;
	uint64_t from_ns = place_end(file, replay->from_unix_ns, window.from_ns);
	uint64_t to_ns = window.to_ns || replay->to_unix_ns
				 ? place_end(file, replay->to_unix_ns, window.to_ns)
				 : UINT64_MAX;
	uint64_t first_ns = MAX(from_ns, span.start_ns), last_ns = MIN(to_ns, end_of(span));

	if (!has_window(replay))
		return true;
	return first_ns < last_ns &&
	       last_ns - first_ns >= MIN(span.duration_ns, to_ns - from_ns) / 2;
}

/* Says when the files begin, if that is known and the user has given a time of day. To be freed. */
static char *describe_beginning(const struct replay *replay)
{
	const struct file *file = file_at(replay, 0);
	g_autoptr(GDateTime) begin = g_date_time_new_from_unix_local(
		(gint64)((file->epoch_ns + file->origin_ns) / NS_PER_S));

	return begin && (replay->from_unix_ns || replay->to_unix_ns)
		       ? g_date_time_format(begin, " from %F %T %Z")
		       : NULL;
}

/* Says which slices were taken, since they seldom end just where the window does. */
static bool describe_window(const struct replay *replay, GString *text, GError **error)
{
	uint64_t first_ns = UINT64_MAX, last_ns = 0, end_ns = 0;
	g_autofree char *beginning = describe_beginning(replay);

	for (guint i = 0; i < replay->files->len; i++) {
		const struct file *file = file_at(replay, i);

		end_ns = MAX(end_ns, file_end_ns(file) - file->origin_ns);
		for (guint s = 0; s < file->spans->len; s++) {
			struct span span = span_at(file, s);

			if (!is_in_window(replay, file, span))
				continue;
			first_ns = MIN(first_ns, span.start_ns - file->origin_ns);
			last_ns = MAX(last_ns, end_of(span) - file->origin_ns);
		}
	}
	if (!last_ns)
		return fail_usage(error,
				  "no slice lies between --from and --to; "
				  "choose a stretch of the %.2f s that were recorded%s",
				  seconds(end_ns), beginning ?: "");
	g_string_append_printf(text, " from %.2f s to %.2f s", seconds(first_ns), seconds(last_ns));
	return true;
}

static bool describe(struct replay *replay, GError **error)
{
	g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) text = g_string_new(file_at(replay, 0)->target);

	for (guint i = 0; i < replay->files->len; i++)
		g_hash_table_add(hosts, file_at(replay, i)->host);
	if (replay->by_name)
		g_string_printf(text, "%u recordings", replay->files->len);
	if (g_hash_table_size(hosts) > 1)
		g_string_append_printf(text, " of %u hosts", g_hash_table_size(hosts));
	if (has_window(replay) && !describe_window(replay, text, error))
		return false;
	replay->target = text->len ? g_strdup(text->str) : NULL;
	return true;
}

struct replay *replay_open(const char *const *paths, guint count, struct window window,
			   GError **error)
{
	g_autoptr(replay_t) replay = g_new0(struct replay, 1);

	replay->files = g_array_new(false, false, sizeof(struct file));
	g_array_set_clear_func(replay->files, file_clear);
	replay->window = window;
	replay->inferred = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	for (guint i = 0; i < count; i++)
		if (!add_file(replay, paths[i], error))
			return NULL;
	return arrange(replay, error) && find_moments(replay, error) && describe(replay, error)
		       ? g_steal_pointer(&replay)
		       : NULL;
}

void replay_destroy(struct replay *replay)
{
	g_clear_pointer(&replay->reader, reader_destroy);
	g_array_unref(replay->files);
	g_hash_table_unref(replay->inferred);
	g_free(replay->target);
	g_free(replay);
}

enum mode replay_mode(const struct replay *replay)
{
	return file_at(replay, 0)->mode;
}

/* What behaved as a lock in one trace is one, even if it was idle in a later trace. */
static bool is_inferred(struct replay *replay, const char *key, const struct lock_info *info)
{
	g_autofree char *shown_by =
		g_strconcat(file_at(replay, replay->next_file)->trace, " ", info->key, NULL);

	if (info->inferred)
		g_hash_table_insert(replay->inferred, g_strdup(key), g_steal_pointer(&shown_by));
	else if (!g_strcmp0(g_hash_table_lookup(replay->inferred, key), shown_by))
		g_hash_table_remove(replay->inferred, key);
	return g_hash_table_contains(replay->inferred, key);
}

static struct lock *lock_by_name(struct replay *replay, struct profile *into,
				 const struct lock *lock)
{
	struct lock_info info = lock->info;
	g_autofree char *key = g_strdup_printf("%d:%d:%s:%s", info.layer,
					       info.idle || info.inferred, info.type, info.name);

	info.inferred = is_inferred(replay, key, &lock->info);
	info.idle = (lock->info.idle || lock->info.inferred) && !info.inferred;
	info.key = key;
	info.pid = 0;
	info.address = 0;
	return profile_lock(into, &info);
}

static struct profile *key_by_name(struct replay *replay, const struct profile *slice)
{
	struct profile *into = profile_create(slice->mode);
	g_autoptr(copier_t) copier = copier_create(into);

	for (guint l = 0; l < slice->locks->len; l++)
		copier_redirect(copier, slice->locks->pdata[l],
				lock_by_name(replay, into, slice->locks->pdata[l]));
	FOR_EACH_POINTER (const struct lock, lock, slice->locks)
		copier_add_rows(copier, lock_by_name(replay, into, lock), lock);
	copier_add_rest(copier, slice);
	return into;
}

static struct profile *read_slice(struct replay *replay, const struct file *file, guint index,
				  GError **error)
{
	if (!replay->reader)
		replay->reader = reader_open(file->path, error);

	struct profile *slice = replay->reader ? reader_slice(replay->reader, index, error) : NULL;

	if (!slice)
		return NULL;
	slice->target = profile_string(slice, replay->target);
	if (!file->complete)
		profile_warn(slice,
			     "'%s' is incomplete: its trace was cut off, or still runs. "
			     "It has the first %.1f s.",
			     file->path, seconds(file_end_ns(file) - span_at(file, 0).start_ns));
	if (!file->complete && file->lacks_log)
		profile_warn(slice,
			     "'%s' is incomplete without its -wal file: its last slices may be "
			     "missing, or lack rows. Copy that file too.",
			     file->path);
	if (!replay->by_name)
		return slice;

	g_autoptr(profile_t) by_key = slice;

	return key_by_name(replay, by_key);
}

struct profile *replay_next(struct replay *replay, GError **error)
{
	for (; replay->next_file < replay->files->len; replay->next_file++) {
		const struct file *file = file_at(replay, replay->next_file);

		while (replay->next_span < file->spans->len) {
			guint index = replay->next_span++;

			if (is_in_window(replay, file, span_at(file, index)))
				return read_slice(replay, file, index, error);
		}
		g_clear_pointer(&replay->reader, reader_destroy);
		replay->next_span = 0;
	}
	return NULL;
}

uint64_t replay_offset_ns(const struct replay *replay)
{
	const struct file *file = file_at(replay, replay->next_file);

	return span_at(file, replay->next_span - 1).start_ns - file->origin_ns;
}

void replay_rewind(struct replay *replay)
{
	g_clear_pointer(&replay->reader, reader_destroy);
	g_hash_table_remove_all(replay->inferred);
	replay->next_file = replay->next_span = 0;
}
