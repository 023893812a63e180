/* The constants of arm64, for arch.h. No other file includes this. */
#pragma once

#define ARCH_ELF_MACHINE EM_AARCH64
#define ARCH_DWARF_FP 29
#define ARCH_DWARF_LINK 30
#define ARCH_DWARF_SP 31
#define ARCH_DWARF_PC 32
#define ARCH_RELOCATION_PLT R_AARCH64_JUMP_SLOT
#define ARCH_RELOCATION_GOT R_AARCH64_GLOB_DAT
#define ARCH_RELOCATION_RELATIVE R_AARCH64_RELATIVE
/* The five that jump through a slot count as one. */
#define ARCH_MAX_INSTRUCTION_BYTES 20
#define ARCH_CALL_BYTES 4
#define ARCH_SYSCALL_BYTES 4
#define ARCH_PLT_ENTRY_BYTES 16
/* Lazy binding pushes two words, then jumps to the resolver through the third word of .got.plt. */
#define ARCH_RESOLVER_ARGUMENT_BYTES 16
#define ARCH_RESOLVER_SLOT_OFFSET 16
/* Go's fp is at the bottom of its frame, so arguments lie two words above the caller's. */
#define ARCH_GO_ARGUMENTS_BY_CALLER true
/* What Go pads to a cache line takes one line of 64 bytes, or in later versions two. */
#define ARCH_GO_MOST_LINES 2
/* Whether libc's control block ends at the thread pointer, and does not begin there. */
#define ARCH_CONTROL_BLOCK_IS_BELOW true
/* What HotSpot's code may push below its frame for the time of a call into the JVM. */
#define ARCH_HOTSPOT_SPILL_BYTES 16
/* Patterns of the compiler's helpers that try to take a lock. */
#define ARCH_LOCK_ATTEMPTS "__aarch64_swp?_acq* __aarch64_cas?_acq"

/* Patterns of the functions by which the kernel is entered: in any way, by an IRQ, by an NMI. */
#define ARCH_KERNEL_ENTRIES                                                                        \
	"el0* el1* __el0_* do_el0_* invoke_syscall* __switch_to do_notify_resume"
#define ARCH_IRQ_ENTRIES "el1h_64_irq el0t_64_irq el1h_64_fiq el0t_64_fiq"
#define ARCH_NMI_ENTRIES "__sdei_asm_handler"
