/* Logs every hold and wait, to know how much of the waiting each holder caused, and doing what. */
#include "harness/holdlog.h"

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static struct holdlog holds;
static struct holder archiver = { .function = "ledger_archive", .sleeps = true };
static struct holder auditor = { .function = "ledger_audit" };
static struct holder poster = { .function = "ledger_post" };

FRAME void ledger_archive(void)
{
	uint64_t requested_ns = now_ns();

	pthread_mutex_lock(&ledger_lock);
	holdlog_acquired(&holds, &archiver, requested_ns);
	sleep_us(6000);
	holdlog_releasing(&holds);
	pthread_mutex_unlock(&ledger_lock);
}

FRAME void ledger_audit(void)
{
	uint64_t requested_ns = now_ns();

	pthread_mutex_lock(&ledger_lock);
	holdlog_acquired(&holds, &auditor, requested_ns);
	compute_us(2500);
	holdlog_releasing(&holds);
	pthread_mutex_unlock(&ledger_lock);
	NO_TAIL_CALL();
}

FRAME void ledger_post(void)
{
	uint64_t requested_ns = now_ns();

	pthread_mutex_lock(&ledger_lock);
	holdlog_acquired(&holds, &poster, requested_ns);
	compute_steps(2000);
	holdlog_releasing(&holds);
	pthread_mutex_unlock(&ledger_lock);
	NO_TAIL_CALL();
}

FRAME void handle_payment(void)
{
	ledger_post();
	NO_TAIL_CALL();
}

static void *archive_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		ledger_archive();
		sleep_us(9000);
	}
	return NULL;
}

static void *audit_worker(void *index)
{
	(void)index;
	on_cpu_start();
	while (workload_running()) {
		ledger_audit();
		sleep_us(11000);
	}
	return NULL;
}

static void *payment_worker(void *index)
{
	(void)index;
	while (workload_running()) {
		handle_payment();
		sleep_us(500);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static const struct workload workload = {
		.shows = "two unequal slow holders, one asleep and one computing, among quick ones",
		.threads_are = "quick threads",
		.threads = 4,
		.min_threads = 2,
	};
	struct options options = workload_start(argc, argv, &workload);
	const struct holder *holders[] = { &archiver, &auditor, &poster, NULL };

	workload_spawn(payment_worker, options.threads);
	workload_spawn(archive_worker, 1);
	workload_spawn(audit_worker, 1);
	workload_join();
	truth_print(&holds.waits,
		    "lock=ledger_lock layer=user type=pthread_mutex "
		    "waiter=ledger_post holder=%s timing=exact",
		    archiver.blame_ns > auditor.blame_ns ? archiver.function : auditor.function);
	holdlog_print_shares(holders);
	return 0;
}
