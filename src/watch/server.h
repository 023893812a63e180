/*
 * Serves the latest metrics over HTTP, from a thread of its own, so that no client stalls a trace.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct server;

/* Takes the port, and answers nobody yet. `address` is PORT, HOST:PORT or [HOST]:PORT. */
struct server *server_open(const char *address, GError **error);
void server_close(struct server *server);
typedef struct server server_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(server_t, server_close)

/* With the port that was picked, if it was 0. */
const char *server_url(const struct server *server);
/* Takes the text. The first call starts to answer, and is the only one that can fail. */
bool server_publish(struct server *server, GString *text, GError **error);
