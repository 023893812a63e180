/* A library whose static function follows an exported one; or, with -DLOADER, its user. */
#include <dlfcn.h>

#include "scene.h"

#ifdef LOADER
int main(int argc, char **argv)
{
	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : NULL;
	void (*enter)(void) = library ? (void (*)(void))dlsym(library, "exported") : abort;

	TELL_THREAD();
	ready();
	enter();
	STAY();
	return 0;
}
#else
static void concealed(void);
void exported(void);

APART void exported(void)
{
	concealed();
	STAY();
}

static APART void concealed(void)
{
	pause();
	STAY();
}
#endif
