/* A stack of functions that bear the symbols of other languages and of compilers' clones. */
#include "scene.h"

#define LINK(name, callee, symbol)                                                                 \
	static void name(void) __asm__(symbol);                                                    \
	static APART void name(void)                                                               \
	{                                                                                          \
		callee();                                                                          \
		STAY();                                                                            \
	}

#define TIMES_10(text) text text text text text text text text text text

LINK(legacy, pause, "_ZN4shop5cache14Cache$LT$T$GT$3get17h0123456789abcdefE")
LINK(version_0, legacy, "_RNvNtCs1234_4shop5cache5flush")
LINK(imported, version_0, "_ZN4shop4main17h0123456789abcdefE.llvm.1234")
LINK(split, imported, "_ZN2ns5Table4findEi.part.0.cold")
LINK(go_method, split, "main.worker.func1")
LINK(malformed, go_method, "_ZN9short")
LINK(endless, malformed, "_RC1aIC1bFGzzzzzzzzz_EuE")
LINK(lengthy, endless, "_Z1f" TIMES_10(TIMES_10("4Item4Item4Item")))

int main(void)
{
	TELL_THREAD();
	ready();
	lengthy();
	STAY();
	return 0;
}
