/*
 * One step of unwinding, the same in the kernel and in user space. User space derives a rule from
 * a program's call frame information; both sides then apply it with rule_apply().
 */
#pragma once

#include <linux/types.h>

#include "bpf/abi/arch.h"

enum rule_kind {
	RULE_NONE, /* user space has not installed one yet */
	RULE_END,  /* the outermost frame: the stack is whole */
	RULE_CUT,  /* no way to go on is known */
	RULE_SP,   /* CFA = sp + cfa_offset */
	RULE_FP,   /* CFA = fp + cfa_offset; also the guess for code without CFI */
	/* CFA = *(fp + cfa_offset); the caller's fp is at *fp (realigned stack). */
	RULE_FP_INDIRECT,
	RULE_SP_INDIRECT, /* CFA = *(sp + cfa_offset) + 8 (hand-written code that realigns) */
	RULE_SIGNAL, /* a signal's return trampoline: the registers are in the ucontext at sp */
	RULE_INTERPRETED, /* HotSpot's interpreter, whose frame says which method it runs */
	RULE_REDIRECT,	  /* no frame: the true return address is at sp + cfa_offset */
};

/* The address is inside a user spinlock's loop, with the lock in a known register. */
#define RULE_FLAG_SPIN 1
/* With RULE_FP: the code may be a thread's outermost, which by convention has a null fp. */
#define RULE_FLAG_MAY_END 2
/* The code may be freed and its place used again, so the rule holds only while its guard does. */
#define RULE_FLAG_GUARDED 4
/* The return address is in the link register, and the function may have no frame at all. */
#define RULE_FLAG_LINKED 8
/* The function saves no fp, so `fp_words` only says where its return address is. */
#define RULE_FLAG_FP_KEPT 16
/* With RULE_FP: the code is V8's, so the frame at fp may say which function it runs. */
#define RULE_FLAG_V8 32

struct rule {
	__s32 cfa_offset;
	__s16 fp_words; /* where the caller's fp is saved, from the CFA; 0: it is unchanged */
	__u8 kind;
	__u8 flags;
};

#define RULE_OF_V8                                                                                 \
	((struct rule){ .cfa_offset = 16, .fp_words = -2, .kind = RULE_FP, .flags = RULE_FLAG_V8 })

/*
 * A frame is the address that its rule and its name are looked up by: a return address less one,
 * or, with FRAME_EXACT, the very instruction that was interrupted.
 */
#define FRAME_EXACT (1ULL << 63)

/*
 * In a stack, generated code has a *label* in place of its frame, made by rule_label(): an
 * interpreted method with the low bits of its bytecode pointer, or an address with the low bits of
 * its guard's check. A JavaScript function has FRAME_METHOD too: see v8_label().
 */
#define FRAME_METHOD (1ULL << 62)
#define FRAME_VERSIONED (1ULL << 61)
#define FRAME_ADDRESS_BITS 48
#define FRAME_VERSION_MASK 0x1fff
#define FRAME_BYTECODE_BITS 16
#define FRAME_METHOD_ALIGNMENT 8

/* A guard tells one piece of generated code from any later one at the same address. */
struct guard {
	__u32 distance; /* from the frame back to the 32-bit number of its compilation */
	__u32 check;	/* see guard_check() */
};

struct cursor {
	__u64 frame;
	__u64 sp;
	__u64 fp;
	__u64 link; /* known only in a frame with FRAME_EXACT; else 0 */
};

enum step {
	STEP_NEXT,
	STEP_END,
	STEP_CUT,
};

/* Reads one word of the traced stack. Returns 0 where it cannot. */
typedef __u64 (*rule_reader)(void *memory, __u64 address);

ABI_INLINE __u64 versioned_label(__u64 frame, __u32 check)
{
	return frame | FRAME_VERSIONED | (__u64)(check & FRAME_VERSION_MASK) << FRAME_ADDRESS_BITS;
}

/* Returns what stands for the cursor's frame in a stack: its address, or its label. */
ABI_INLINE __u64 rule_label(struct rule rule, const struct cursor *at, __u32 check,
			    rule_reader read, void *memory)
{
	__u64 bytecode;

	if (rule.kind != RULE_INTERPRETED)
		return rule.flags & RULE_FLAG_GUARDED ? versioned_label(at->frame, check)
						      : at->frame;
	bytecode = (__u16)read(memory, at->fp + ARCH_HOTSPOT_BYTECODE);
	return FRAME_METHOD | bytecode |
	       read(memory, at->fp + ARCH_HOTSPOT_METHOD) % (1ULL << FRAME_ADDRESS_BITS) /
			       FRAME_METHOD_ALIGNMENT
		       << FRAME_BYTECODE_BITS;
}

/*
 * Returns the offset of the return address from the CFA. A function that stores its own return
 * address puts it just above its fp.
 */
ABI_INLINE __s64 rule_return_offset(struct rule rule)
{
	return ARCH_CALL_PUSH_BYTES ? -ARCH_CALL_PUSH_BYTES : (rule.fp_words + 1) * 8LL;
}

/* Moves the cursor to the caller's frame. It is always inlined, as BPF has no indirect calls. */
ABI_INLINE enum step rule_apply(struct rule rule, struct cursor *at, rule_reader read, void *memory)
{
	__u64 cfa, pc, link = at->link;

	at->link = 0;
	switch (rule.kind) {
	case RULE_END:
		return STEP_END;
	case RULE_SP:
		cfa = at->sp + rule.cfa_offset;
		break;
	case RULE_FP:
		if (!at->fp)
			return rule.flags & RULE_FLAG_MAY_END ? STEP_END : STEP_CUT;
		cfa = at->fp + rule.cfa_offset;
		break;
	case RULE_FP_INDIRECT:
		cfa = read(memory, at->fp + rule.cfa_offset);
		at->fp = read(memory, at->fp);
		break;
	case RULE_SP_INDIRECT:
		cfa = read(memory, at->sp + rule.cfa_offset) + ARCH_CALL_PUSH_BYTES;
		break;
	case RULE_SIGNAL:
		pc = read(memory, at->sp + ARCH_UCONTEXT_PC);
		at->fp = read(memory, at->sp + ARCH_UCONTEXT_FP);
		at->link = read(memory, at->sp + ARCH_UCONTEXT_LINK);
		at->sp = read(memory, at->sp + ARCH_UCONTEXT_SP);
		at->frame = pc | FRAME_EXACT;
		return arch_is_user_address(pc) ? STEP_NEXT : STEP_CUT;
	case RULE_INTERPRETED:
		/* The frame may have grown its caller's, for its local variables. */
		cfa = read(memory, at->fp + ARCH_HOTSPOT_CALLER_SP);
		pc = read(memory, at->fp + sizeof(__u64)) & ARCH_RETURN_ADDRESS_MASK;
		if (cfa <= at->sp)
			return STEP_CUT;
		*at = (struct cursor){ pc - 1, cfa, read(memory, at->fp), 0 };
		return arch_is_user_address(pc) ? STEP_NEXT : STEP_CUT;
	case RULE_REDIRECT:
		pc = read(memory, at->sp + rule.cfa_offset);
		at->frame = pc - 1;
		return arch_is_user_address(pc) ? STEP_NEXT : STEP_CUT;
	default:
		return STEP_CUT;
	}
	if (cfa < at->sp + !(rule.flags & RULE_FLAG_LINKED))
		return STEP_CUT;
	if (rule.fp_words && !(rule.flags & RULE_FLAG_FP_KEPT))
		at->fp = read(memory, cfa + rule.fp_words * 8LL);
	pc = rule.flags & RULE_FLAG_LINKED ? link : read(memory, cfa + rule_return_offset(rule));
	pc &= ARCH_RETURN_ADDRESS_MASK;
	at->sp = cfa;
	at->frame = pc - 1;
	return arch_is_user_address(pc) ? STEP_NEXT : STEP_CUT;
}
