/* The constants of x86-64, for arch.h. No other file includes this. */
#pragma once

#define ARCH_ELF_MACHINE EM_X86_64
/* There is no link register, but vfork keeps its return address in rdi: its child has the stack. */
#define ARCH_DWARF_LINK 5
#define ARCH_DWARF_FP 6
#define ARCH_DWARF_SP 7
#define ARCH_DWARF_PC 16
#define ARCH_RELOCATION_PLT R_X86_64_JUMP_SLOT
#define ARCH_RELOCATION_GOT R_X86_64_GLOB_DAT
#define ARCH_RELOCATION_RELATIVE R_X86_64_RELATIVE
#define ARCH_MAX_INSTRUCTION_BYTES 15
#define ARCH_CALL_BYTES 6 /* the longest call that arch_decode_call() knows */
#define ARCH_SYSCALL_BYTES 2
#define ARCH_PLT_ENTRY_BYTES 16
/* Lazy binding pushes two words, then jumps to the resolver through the third word of .got.plt. */
#define ARCH_RESOLVER_ARGUMENT_BYTES 16
#define ARCH_RESOLVER_SLOT_OFFSET 16
/* Go's arguments lie two words above the callee's fp, and not above the caller's. */
#define ARCH_GO_ARGUMENTS_BY_CALLER false
/* What Go pads to a cache line takes this many lines of 64 bytes. */
#define ARCH_GO_MOST_LINES 1
/* Whether libc's control block ends at the thread pointer, and does not begin there. */
#define ARCH_CONTROL_BLOCK_IS_BELOW false
/* What HotSpot's code may push below its frame for the time of a call into the JVM. */
#define ARCH_HOTSPOT_SPILL_BYTES 0
/* Patterns of the compiler's helpers that try to take a lock. */
#define ARCH_LOCK_ATTEMPTS ""

/* Patterns of the functions by which the kernel is entered: in any way, by an IRQ, by an NMI. */
#define ARCH_KERNEL_ENTRIES "entry_* do_syscall_* x64_sys_call asm_*"
#define ARCH_IRQ_ENTRIES "asm_sysvec_* asm_common_interrupt fred_extint"
#define ARCH_NMI_ENTRIES "asm_exc_nmi"
