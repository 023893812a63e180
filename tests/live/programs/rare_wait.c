/* Makes a few waits that end at once, is quiet for the given seconds, and makes a few more. */
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int word;

static void ask_briefly(void)
{
	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, word + 1, NULL, NULL, 0);
}

int main(int argc, char **argv)
{
	for (int round = 0; argc > 1 && round < 2; round++) {
		sleep(round * strtoul(argv[1], NULL, 10));
		for (int i = 0; i < 5; i++)
			ask_briefly();
	}
	return 0;
}
