/*
 * Says where a function keeps its caller's state, as its call frame information or its code shows.
 * The CFA, or canonical frame address, is the stack pointer as it was before the call.
 */
#pragma once

#include "bpf/abi/rule.h"
#include "symbols/arch.h"

struct frame_layout {
	enum rule_kind kind;
	int64_t cfa_offset;
	/* From the CFA, or 0 for what is still in its register. */
	int64_t fp_offset;
	int64_t return_offset;
};

/* False if no rule can express it. */
static inline bool frame_layout_to_rule(struct frame_layout layout, struct rule *rule)
{
	*rule = (struct rule){ .kind = layout.kind, .cfa_offset = layout.cfa_offset };
	if (!layout.return_offset) {
		rule->flags = RULE_FLAG_LINKED;
	} else if (!layout.fp_offset && !ARCH_CALL_PUSH_BYTES) {
		rule->flags = RULE_FLAG_FP_KEPT;
		layout.fp_offset = layout.return_offset - ARCH_WORD_BYTES;
	}
	rule->fp_words = layout.fp_offset / ARCH_WORD_BYTES;
	return rule->cfa_offset == layout.cfa_offset &&
	       (int64_t)rule->fp_words * ARCH_WORD_BYTES == layout.fp_offset &&
	       (!layout.return_offset || rule_return_offset(*rule) == layout.return_offset);
}
