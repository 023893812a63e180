/* as_pid PID PROGRAM...: runs the program with that pid, and waits for it. */
#include <err.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	pid_t pid = argc > 2 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	struct clone_args arguments = { .exit_signal = SIGCHLD,
					.set_tid = (uintptr_t)&pid,
					.set_tid_size = 1 };
	long child = syscall(SYS_clone3, &arguments, sizeof(arguments));
	int status;

	if (child < 0)
		err(1, "clone3");
	if (!child) {
		execv(argv[2], argv + 2);
		err(1, "%s", argv[2]);
	}
	return wait(&status) < 0 || status;
}
