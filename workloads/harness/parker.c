#include "parker.h"

#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

void parker_sleep(struct parker *parker)
{
	while (!atomic_exchange(&parker->is_woken, 0))
		syscall(SYS_futex, &parker->is_woken, FUTEX_WAIT_PRIVATE, 0, NULL);
}

void parker_wake(struct parker *parker)
{
	parker->is_woken = 1;
	syscall(SYS_futex, &parker->is_woken, FUTEX_WAKE_PRIVATE, 1);
	NO_TAIL_CALL();
}
