/*
 * Threads that keep running: through the PLT, the vDSO, an unlock, a spinlock and generated code.
 */
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "scene.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_spinlock_t spinlock;
static volatile int count = 3;
static int role;

static APART void flush(void)
{
	pthread_mutex_lock(&lock);
	count ^= 1;
	pthread_mutex_unlock(&lock);
}

static APART void read_clock(void)
{
	struct timespec now[count];

	clock_gettime(CLOCK_MONOTONIC_COARSE, now);
	STAY();
}

static APART void *looper(void *nothing)
{
	/* Binds their calls, so that the loop does not enter the dynamic linker. */
	flush();
	read_clock();
	ENTER();
	while (count) {
		flush();
		read_clock();
	}
	return nothing;
}

static APART void *spinner(void *nothing)
{
	ENTER();
	pthread_spin_lock(&spinlock);
	STAY();
	return nothing;
}

static APART void called_back(void)
{
	pause();
	STAY();
}

/* Hand-written, with a frame pointer but no CFI, and a frame whose size only running tells. */
void builtin(void (*callee)(void));
__asm__(".pushsection .text; .globl builtin; .type builtin, @function; builtin:"
	"push %rbp; mov %rsp, %rbp; mov $4, %ecx; 1: push $0; loop 1b; call *%rdi; leave; ret;"
	".size builtin, . - builtin; .popsection");

static APART void *interpreter(void *nothing)
{
	/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	void *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof(code));
	if (role == 'f') /* frameless: xor %ebp,%ebp; nop, in the place of the mov */
		memcpy((char *)page + 1, (const unsigned char[]){ 0x31, 0xed, 0x90 }, 3);
	tell("generated", (unsigned long)page);
	ENTER();
	if (role == 'b')
		builtin(called_back);
	((void (*)(void (*)(void)))page)(called_back);
	STAY();
	return nothing;
}

/* The argument is the first letter of the thread to run. */
int main(int argc, char **argv)
{
	role = argc > 1 ? argv[1][0] : 'l';
	pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
	pthread_spin_lock(&spinlock);
	start(role == 'l' ? looper : role == 's' ? spinner : interpreter);
	ready();
	return pause();
}
