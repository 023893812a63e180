/*
 * A server with no clients, whose threads take turns to accept. One holds the mutex all the time,
 * and the others wait for it all the time, yet nothing is held up.
 */
#include "harness/workload.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

static pthread_mutex_t accept_lock = PTHREAD_MUTEX_INITIALIZER;
static int listener;
static struct meter waits;

FRAME int next_client(void)
{
	int client;

	METERED(&waits, pthread_mutex_lock(&accept_lock));
	client = accept(listener, NULL, NULL);
	pthread_mutex_unlock(&accept_lock);
	return client;
}

static void *serve(void *index)
{
	(void)index;
	for (int client; (client = next_client()) >= 0;)
		close(client);
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "an idle server whose threads queue for an accept mutex",
		.threads_are = "threads that accept",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };

	listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(listener, SOMAXCONN))
		workload_check(errno, "listen on the loopback interface");
	workload_spawn(serve, options.threads);
	workload_sleep_to_end();
	shutdown(listener, SHUT_RDWR);
	workload_join();
	truth_print(&waits, "verdict=idle");
	truth_print(&waits, "idle=next_client type=pthread_mutex");
	return 0;
}
