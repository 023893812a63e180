/*
 * libmicrohttpd's thread answers each request with a copy of the latest text. The tracing thread
 * only swaps that text, under a mutex. A request for a profile is suspended until the tracing
 * thread has made that.
 */
#include "watch/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "output/export/prometheus.h"

#define METRICS_PATH "/metrics"
#define MUTEX_PATH "/debug/pprof/mutex"
#define BLOCK_PATH "/debug/pprof/block"
#define MOST_SECONDS 300
/* The other connections are kept for the metrics. */
#define MOST_WAITING 32
#define LOOPBACK "127.0.0.1"
#define MOST_CONNECTIONS 64U
#define IDLE_TIMEOUT_S 10U

struct server {
	int fd; /* until the daemon takes it */
	char *url;
	struct MHD_Daemon *daemon;
	GQueue connections; /* their descriptors, the oldest first; for the daemon's thread */
	bool serves_pprof;
	GMutex mutex; /* guards the rest */
	GString *text;
	GPtrArray *waiting; /* the requests for profiles that are suspended */
	GPtrArray *untaken; /* those of them that are new */
	bool is_closing;
};

/* Names are not looked up: what is exposed must not depend on a resolver. */
static struct addrinfo *parse_address(const char *address)
{
	struct addrinfo *found,
		hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
	const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
	bool bracketed = colon && address[0] == '[' && colon[-1] == ']';
	g_autofree char *host = !colon	    ? g_strdup(LOOPBACK)
				: bracketed ? g_strndup(address + 1, colon - address - 2)
					    : g_strndup(address, colon - address);

	/* getaddrinfo would take 0 for 0.0.0.0, and a port modulo 65536. */
	if (!strcmp(host, "localhost"))
		g_free(g_steal_pointer(&host));
	else if (!g_hostname_is_ip_address(host) || bracketed != !!strchr(host, ':'))
		return NULL;
	if (!g_ascii_string_to_unsigned(port, 10, 0, UINT16_MAX, NULL, NULL))
		return NULL;
	return getaddrinfo(host ? host : LOOPBACK, port, &hints, &found) ? NULL : found;
}

/* Returns 0 or an errno. */
static int take_port(struct server *server, const struct addrinfo *place)
{
	char host[NI_MAXHOST], port[NI_MAXSERV];
	struct sockaddr_storage bound;
	socklen_t length = sizeof(bound);

	server->fd = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (server->fd < 0 ||
	    setsockopt(server->fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(server->fd, place->ai_addr, place->ai_addrlen) ||
	    listen(server->fd, MOST_CONNECTIONS) ||
	    getsockname(server->fd, (struct sockaddr *)&bound, &length))
		return errno;
	if (getnameinfo((struct sockaddr *)&bound, length, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV))
		return EAFNOSUPPORT;
	server->url = place->ai_family == AF_INET6
			      ? g_strdup_printf("http://[%s]:%s" METRICS_PATH, host, port)
			      : g_strdup_printf("http://%s:%s" METRICS_PATH, host, port);
	return 0;
}

struct server *server_open(const char *address, bool serves_pprof, GError **error)
{
	struct addrinfo *place = parse_address(address);

	if (!place) {
		(void)fail_usage(
			error,
			"bad --listen '%s': give a port up to 65535, which is on loopback, "
			"or an IP address and a port, as in 0.0.0.0:9753 or [::1]:9753",
			address);
		return NULL;
	}

	g_autoptr(server_t) server = g_new0(struct server, 1);
	int number = take_port(server, place);

	freeaddrinfo(place);
	g_mutex_init(&server->mutex);
	server->serves_pprof = serves_pprof;
	server->waiting = g_ptr_array_new();
	server->untaken = g_ptr_array_new();
	if (!number)
		return g_steal_pointer(&server);
	(void)fail(error, "cannot listen on %s: %s; %s", address, g_strerror(number),
		   number == EADDRINUSE
			   ? "stop what holds the port (ss -ltnp), or choose another with --listen"
			   : "give --listen an address of this machine, and a port above 1023");
	return NULL;
}

void server_close(struct server *server)
{
	g_mutex_lock(&server->mutex);
	server->is_closing = true;
	g_mutex_unlock(&server->mutex);
	while (server->waiting->len)
		server_answer(server, server->waiting->pdata[0], NULL);
	if (server->daemon)
		MHD_stop_daemon(server->daemon);
	else if (server->fd >= 0)
		close(server->fd);
	if (server->text)
		g_string_free(server->text, true);
	g_mutex_clear(&server->mutex);
	g_ptr_array_unref(server->waiting);
	g_ptr_array_unref(server->untaken);
	g_free(server->url);
	g_free(server);
}

const char *server_url(const struct server *server)
{
	return server->url;
}

static enum MHD_Result reply_with(struct MHD_Connection *connection, unsigned status,
				  const char *type, const void *body, size_t size_bytes)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(size_bytes, (void *)body, MHD_RESPMEM_MUST_COPY);

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	/* With this header, Go's tools show the text of an error. */
	if (status != MHD_HTTP_OK)
		MHD_add_response_header(response, "X-Go-Pprof", "1");
	MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result reply(struct MHD_Connection *connection, unsigned status, const char *text)
{
	return reply_with(connection, status, PROMETHEUS_CONTENT_TYPE, text, strlen(text));
}

static int fd_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static enum MHD_Result suspend(struct server *server, struct profile_request request, void **state)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->mutex);

	if (server->is_closing || server->waiting->len == MOST_WAITING)
		return reply(
			request.connection, MHD_HTTP_SERVICE_UNAVAILABLE,
			G_STRINGIFY(
				MOST_WAITING) " requests for profiles are waiting; ask again later.\n");
	*state = g_memdup2(&request, sizeof(request));
	g_ptr_array_add(server->waiting, *state);
	g_ptr_array_add(server->untaken, *state);
	g_queue_remove(&server->connections, GINT_TO_POINTER(request.fd));
	MHD_suspend_connection(request.connection);
	return MHD_YES;
}

/* It is called again, with the request in `state`, once that has its answer. */
static enum MHD_Result answer_for_profile(struct server *server, struct MHD_Connection *connection,
					  bool is_mutex, void **state)
{
	const char *given =
		MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "seconds");
	const struct profile_request *request = *state;
	guint64 seconds = 0;

	if (request) {
		g_queue_push_tail(&server->connections, GINT_TO_POINTER(request->fd));
		return request->answer
			       ? reply_with(connection, MHD_HTTP_OK, "application/octet-stream",
					    g_bytes_get_data(request->answer, NULL),
					    g_bytes_get_size(request->answer))
			       : reply(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
				       "lockprof is ending.\n");
	}
	if (!server->serves_pprof)
		return reply(connection, MHD_HTTP_NOT_FOUND,
			     "Profiles are served only by lockprof watch --serve-pprof.\n");
	if (given && !g_ascii_string_to_unsigned(given, 10, 1, MOST_SECONDS, &seconds, NULL))
		return reply(connection, MHD_HTTP_BAD_REQUEST,
			     "Give seconds as a whole number from 1 to " G_STRINGIFY(
				     MOST_SECONDS) ", or leave it out for all since the start.\n");
	return suspend(
		server,
		(struct profile_request){ is_mutex, seconds, connection, fd_of(connection), NULL },
		state);
}

static void forget_request(G_GNUC_UNUSED void *context,
			   G_GNUC_UNUSED struct MHD_Connection *connection, void **state,
			   G_GNUC_UNUSED enum MHD_RequestTerminationCode why)
{
	struct profile_request *request = g_steal_pointer(state);

	if (request)
		g_clear_pointer(&request->answer, g_bytes_unref);
	g_free(request);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, G_GNUC_UNUSED const char *version,
			      G_GNUC_UNUSED const char *upload, G_GNUC_UNUSED size_t *upload_bytes,
			      void **state)
{
	struct server *server = context;

	if (strcmp(method, MHD_HTTP_METHOD_GET) && strcmp(method, MHD_HTTP_METHOD_HEAD))
		return reply(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
	if (!strcmp(path, MUTEX_PATH) || !strcmp(path, BLOCK_PATH))
		return answer_for_profile(server, connection, !strcmp(path, MUTEX_PATH), state);
	if (strcmp(path, METRICS_PATH))
		return reply(connection, MHD_HTTP_NOT_FOUND,
			     "lockprof's metrics are at " METRICS_PATH ".\n");
	g_mutex_lock(&server->mutex);

	enum MHD_Result result = reply(connection, MHD_HTTP_OK, server->text->str);

	g_mutex_unlock(&server->mutex);
	return result;
}

/*
 * Stalled clients must not keep a scrape out, so the last free place is made by ending the oldest.
 */
static void note_connection(void *context, struct MHD_Connection *connection,
			    G_GNUC_UNUSED void **state, enum MHD_ConnectionNotificationCode change)
{
	struct server *server = context;
	GQueue *connections = &server->connections;
	int fd = fd_of(connection);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->mutex);

	if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
		g_queue_remove(connections, GINT_TO_POINTER(fd));
		return;
	}
	g_queue_push_tail(connections, GINT_TO_POINTER(fd));
	if (connections->length + server->waiting->len >= MOST_CONNECTIONS)
		shutdown(GPOINTER_TO_INT(g_queue_pop_head(connections)), SHUT_RDWR);
}

/* The thread inherits a mask of all signals, so that it takes none that a signalfd waits for. */
static bool start(struct server *server, GError **error)
{
	sigset_t all, former;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &former);
	server->daemon = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, answer,
		server, MHD_OPTION_LISTEN_SOCKET, server->fd, MHD_OPTION_CONNECTION_LIMIT,
		MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S,
		MHD_OPTION_NOTIFY_CONNECTION, note_connection, server, MHD_OPTION_NOTIFY_COMPLETED,
		forget_request, NULL, MHD_OPTION_END);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	return server->daemon ||
	       fail(error, "cannot start the HTTP server; check the limits (ulimit -a)");
}

bool server_publish(struct server *server, GString *text, GError **error)
{
	g_mutex_lock(&server->mutex);
	if (server->text)
		g_string_free(server->text, true);
	server->text = text;
	g_mutex_unlock(&server->mutex);
	return server->daemon || start(server, error);
}

GPtrArray *server_take_requests(struct server *server)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&server->mutex);
	GPtrArray *taken = server->untaken;

	server->untaken = g_ptr_array_new();
	return taken;
}

/* The daemon does not watch a connection that is suspended. */
bool server_has_lost_client(const struct profile_request *request)
{
	return poll(&(struct pollfd){ request->fd, POLLRDHUP, 0 }, 1, 0) > 0;
}

void server_answer(struct server *server, struct profile_request *request, GBytes *profile)
{
	g_mutex_lock(&server->mutex);
	g_ptr_array_remove(server->waiting, request);
	g_mutex_unlock(&server->mutex);
	request->answer = profile ? g_bytes_ref(profile) : NULL;
	MHD_resume_connection(request->connection);
}
