/* Passes for Python 3.11, with a list of threads and a chain of frames that never end. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

const unsigned long Py_Version = 0x030b00f0;
uint64_t _PyRuntime[8], PyCode_Type[8];
static uint64_t interpreter[4], state[32], cframe[4], frame[16], code[32], string[8];

#define AT(object, offset) (object)[(offset) / sizeof(uint64_t)]

int main(void)
{
	pthread_key_t key;

	AT(_PyRuntime, 40) = (uintptr_t)interpreter;
	AT(interpreter, 16) = AT(state, 8) = (uintptr_t)state;
	AT(state, 56) = AT(cframe, 16) = (uintptr_t)cframe;
	AT(state, 152) = pthread_self();
	AT(cframe, 8) = AT(frame, 48) = (uintptr_t)frame;
	AT(frame, 32) = (uintptr_t)code;
	AT(code, 8) = (uintptr_t)PyCode_Type;
	/* Its names and its table of lines are one string, of all the memory there is. */
	AT(code, 112) = AT(code, 120) = AT(code, 128) = AT(code, 136) = (uintptr_t)string;
	AT(string, 16) = INT64_MAX;
	AT(string, 32) = 0x64;
	AT(string, 48) = 0x1b5b324a1b5b324a;
	pthread_key_create(&key, NULL);
	pthread_setspecific(key, state);
	puts("ready");
	fflush(stdout);
	getchar();
	usleep(200000);
	puts("wait_ns=0");
	fflush(stdout);
	return getchar();
}
