/* A 32-bit program, which needs no 32-bit libc. */

#define FUTEX_WAIT_PRIVATE 128
#define NR_EXIT 1
#define NR_WRITE 4
#define NR_GETEGID32 202 /* futex's number in a 64-bit program */
#define NR_FUTEX 240
#define NR_FUTEX_TIME64 422

int old_word, new_word, decoy_word, restarted_word;

void _start(void);

static inline __attribute__((always_inline)) void call(long number, const void *first, long second,
						       long third, const void *fourth)
{
	__asm__ volatile("int $0x80"
			 : "+a"(number)
			 : "b"(first), "c"(second), "d"(third), "S"(fourth)
			 : "memory");
}

void _start(void)
{
	static const int old_time[] = { 0, 20000000 }, minute[] = { 60, 0 };
	static const long long new_time[] = { 0, 20000000 };

	call(NR_GETEGID32, &decoy_word, FUTEX_WAIT_PRIVATE, 0, 0);
	call(NR_FUTEX, &old_word, FUTEX_WAIT_PRIVATE, 0, old_time);
	call(NR_FUTEX_TIME64, &new_word, FUTEX_WAIT_PRIVATE, 0, new_time);
#ifdef LINGER
	call(NR_WRITE, (void *)1, (long)"ready\n", 6, 0);
	call(NR_FUTEX, &restarted_word, FUTEX_WAIT_PRIVATE, 0, minute);
#endif
	(void)minute;
	call(NR_EXIT, 0, 0, 0, 0);
}
