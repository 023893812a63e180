/*
 * Serves the latest metrics, and profiles, over HTTP, from a thread of its own, so that no client
 * stalls a trace.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct server;

/* Takes the port, and answers nobody yet. `address` is PORT, HOST:PORT or [HOST]:PORT. */
struct server *server_open(const char *address, bool serves_pprof, GError **error);
void server_close(struct server *server);
typedef struct server server_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(server_t, server_close)

/* With the port that was picked, if it was 0. */
const char *server_url(const struct server *server);
/* Takes the text. The first call starts to answer, and is the only one that can fail. */
bool server_publish(struct server *server, GString *text, GError **error);

/* A request for a profile. It stays valid until it is given to server_answer(), or the server
 * closes. */
struct profile_request {
	bool is_mutex;
	uint32_t seconds; /* 0 asks for all since the start */

	/* Private. */
	struct MHD_Connection *connection;
	int fd;
	GBytes *answer;
};

/* Returns those that have come since the last call, in an array to unref. */
GPtrArray *server_take_requests(struct server *server);
bool server_has_lost_client(const struct profile_request *request);
/* `profile` stays the caller's. NULL says that there is none. */
void server_answer(struct server *server, struct profile_request *request, GBytes *profile);
