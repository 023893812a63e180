/*
 * Each slice is judged by itself, as for the metrics, and only its ranked and blocked entries are
 * kept. So a profile's total is that of the counters over the same slices. Requests that come in
 * one slice and ask for the same time share a window.
 */
#include "watch/profiles.h"

#include "base/each.h"
#include "output/format.h"
#include "profile/copy.h"
#include "profile/history.h"

struct window {
	uint32_t seconds;
	struct profile *profile;
	GPtrArray *requests;
};

struct profiles {
	struct server *server;
	uint32_t max_rows;
	struct profile *all;
	GPtrArray *windows;
};

static void window_destroy(void *data)
{
	struct window *window = data;

	g_clear_pointer(&window->profile, profile_destroy);
	g_ptr_array_unref(window->requests);
	g_free(window);
}

struct profiles *profiles_create(struct server *server, uint32_t max_rows)
{
	struct profiles *profiles = g_new(struct profiles, 1);

	*profiles = (struct profiles){ server, max_rows, NULL,
				       g_ptr_array_new_with_free_func(window_destroy) };
	return profiles;
}

void profiles_destroy(struct profiles *profiles)
{
	g_clear_pointer(&profiles->all, profile_destroy);
	g_ptr_array_unref(profiles->windows);
	g_free(profiles);
}

static struct profile *keep_entries(const struct report *report)
{
	struct profile *kept = profile_create(report->profile->mode);
	g_autoptr(copier_t) copier = copier_create(kept);

	FOR_EACH_POINTER (const struct report_lock, entry, report->locks)
		copier_add_lock(copier, entry->lock);
	FOR_EACH_POINTER (const struct report_lock, entry, report->blocked)
		if (!report_ranks(report, entry->lock))
			copier_add_lock(copier, entry->lock);
	copier_add_header(copier, report->profile);
	return kept;
}

/* What holds jobs up and is no lock is kept as idle, so only `block` ranks those. */
static GBytes *render(const struct profile *profile, bool is_mutex)
{
	g_autoptr(report_t) report =
		report_create(profile, &(struct view_options){ .idle = !is_mutex, .by = BY_LOCK });
	char *bytes = NULL;
	size_t size_bytes = 0;
	FILE *out = open_memstream(&bytes, &size_bytes);

	if (!out)
		g_error("no memory for a profile");
	pprof_write(out, report, &(struct output_options){ .holders = is_mutex });
	fclose(out);
	return g_bytes_new_take(bytes, size_bytes);
}

static void answer(struct server *server, const GPtrArray *requests, const struct profile *profile)
{
	g_autoptr(GBytes) mutex = NULL, block = NULL;

	FOR_EACH_POINTER (struct profile_request, request, requests) {
		GBytes **bytes = request->is_mutex ? &mutex : &block;

		if (!*bytes)
			*bytes = render(profile, request->is_mutex);
		server_answer(server, request, *bytes);
	}
}

static void open_windows(struct profiles *profiles)
{
	g_autoptr(GPtrArray) requests = server_take_requests(profiles->server);
	guint first_new = profiles->windows->len;

	FOR_EACH_POINTER (struct profile_request, request, requests) {
		struct window *window = NULL;

		for (guint i = first_new; i < profiles->windows->len; i++)
			if (((struct window *)profiles->windows->pdata[i])->seconds ==
			    request->seconds)
				window = profiles->windows->pdata[i];
		if (!window) {
			window = g_new(struct window, 1);
			*window = (struct window){ request->seconds, NULL, g_ptr_array_new() };
			g_ptr_array_add(profiles->windows, window);
		}
		g_ptr_array_add(window->requests, request);
	}
}

static void drop_abandoned(struct server *server, GPtrArray *requests)
{
	for (guint i = requests->len; i--;)
		if (server_has_lost_client(requests->pdata[i]))
			server_answer(server, g_ptr_array_steal_index(requests, i), NULL);
}

void profiles_add(struct profiles *profiles, const struct report *report, bool is_last)
{
	g_autoptr(profile_t) slice = keep_entries(report);

	profiles->all = history_add(profiles->all, slice, profiles->max_rows);
	open_windows(profiles);
	for (guint i = profiles->windows->len; i--;) {
		struct window *window = profiles->windows->pdata[i];

		drop_abandoned(profiles->server, window->requests);
		if (window->seconds)
			window->profile = history_add(window->profile, slice, profiles->max_rows);
		/* It ends at the edge that is nearest to its length. */
		if (window->seconds && window->requests->len && !is_last &&
		    window->profile->duration_ns + slice->duration_ns / 2 <
			    window->seconds * (uint64_t)NS_PER_S)
			continue;
		answer(profiles->server, window->requests, window->profile ?: profiles->all);
		g_ptr_array_remove_index(profiles->windows, i);
	}
}
