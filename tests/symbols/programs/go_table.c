/* Two functions listed in a table laid out as Go's linker does, so that no Go is needed. */
#include "scene.h"

void run(void);

__asm__(".pushsection .text; .globl run\n"
	"run: push %rbx; call .Lpark; pop %rbx; ret\n"
	".Lpark: push %rbx; call pause@plt; pop %rbx; ret\n"
	".Lend: .popsection\n"
	".pushsection .gopclntab, \"aw\"\n"
	".Ltable: .long 0xfffffff1; .byte 0, 0, 1, 8\n"
	".quad 2, 0, run, .Lnames - .Ltable, 0, 0, 0, .Lentries - .Ltable\n"
	".Lnames: .asciz \"main.run\"\n"
	".Lname: .asciz \"main.(*Pool).park\"\n"
	".Lentries: .long 0, .Lfirst - .Lentries, .Lpark - run, .Lsecond - .Lentries, .Lend - run\n"
	".Lfirst: .long 0, 0\n"
	".Lsecond: .long .Lpark - run, .Lname - .Lnames\n"
	".popsection");

int main(void)
{
	TELL_THREAD();
	ready();
	run();
	STAY();
	return 0;
}
