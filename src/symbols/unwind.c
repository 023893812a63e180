/* Chooses each frame's rule, and walks a copy of a stack with them. */
#include "base/patterns.h"
#include "bpf/abi/v8.h"
#include "symbols/cfi.h"
#include "symbols/code.h"
#include "symbols/demangle.h"
#include "symbols/imports.h"
#include "symbols/space.h"
#include "symbols/symtab.h"

static const struct rule frame_pointer_rule = {
	.kind = RULE_FP,
	.cfa_offset = 2 * ARCH_WORD_BYTES,
	.fp_words = -2,
};

/* Where stacks begin in musl and Go, which have no CFI to say so. */
static bool begins_stacks(const char *symbol)
{
	g_autofree char *name = demangle_function(symbol);

	return patterns_match(
		"_start _start_c __clone __libc_start_main runtime.clone runtime.goexit "
		"runtime.mstart runtime.rt0_go runtime.mcall runtime.morestack",
		name);
}

/* In a stripped musl, only `exit(main(...))` marks the function that begins the main thread. */
static bool called_main(const struct code_address *place)
{
	struct instruction result, call;
	uint64_t next = place->address + 1;
	struct range target;

	return code_decode(place->module, next, &result) && result.operation == OP_OTHER &&
	       code_decode(place->module, next + result.size_bytes, &call) &&
	       call.operation == OP_CALL && symtab_find_export(place->module, "exit", &target) &&
	       target.start == (uint64_t)call.value;
}

/* This also serves PLTs without CFI, and glibc's clone, whose CFI stops before its syscall. */
static struct rule rule_without_cfi(const struct code_address *place)
{
	const struct symbol *function = symtab_own_function(place->module, place->address);
	struct rule rule;

	if (code_is_signal_return(place))
		return (struct rule){ .kind = RULE_SIGNAL };
	if (!place->exact && (function ? begins_stacks(function->name) : called_main(place)))
		return (struct rule){ .kind = RULE_END };
	if (function && !strstr(function->name, ".cold")) {
		struct range extent = { function->start, function->start + function->size_bytes };

		if (code_rule_from_entry(place, extent, &rule))
			return rule;
	}
	if (code_rule_from_return(place, imports_resolver_slot(place->module, place->address),
				  &rule))
		return rule;
	/* Code that has no way back may be where a thread starts. */
	rule = frame_pointer_rule;
	rule.flags |= RULE_FLAG_MAY_END;
	return rule;
}

static bool is_in_spinlock(const struct code_address *place)
{
	struct range spin;

	return place->exact && symtab_find_own(place->module, "pthread_spin_lock", &spin) &&
	       place->address >= spin.start && place->address < spin.end;
}

static struct rule derive_rule(const struct code_address *place)
{
	struct rule rule = { .kind = RULE_CUT };

	if (!module_is_intact(place->module) || !place->module->is_native)
		return rule;
	if (!cfi_rule(place->module, place->address, &rule))
		rule = rule_without_cfi(place);
	if (is_in_spinlock(place))
		rule.flags |= RULE_FLAG_SPIN;
	return rule;
}

static struct rule rule_of(const struct code_address *place)
{
	struct rule derived, *known;

	if (!place->module)
		return frame_pointer_rule;
	known = g_hash_table_lookup(place->module->rules, address_key(place));
	if (known)
		return *known;
	derived = derive_rule(place);
	g_hash_table_insert(place->module->rules, address_key(place),
			    g_memdup2(&derived, sizeof(derived)));
	return derived;
}

static __u64 read_copy(void *memory, __u64 address)
{
	const struct stack_copy *copy = memory;
	uint64_t offset = address - copy->address;
	__u64 word = 0;

	if (offset < copy->size_bytes && copy->size_bytes - offset >= sizeof(word))
		memcpy(&word, (const char *)copy->bytes + offset, sizeof(word));
	return word;
}

static bool is_generated(const struct code_address *place, const struct unwind_help *help)
{
	struct rule rule;

	return !place->module ||
	       (place->module == help->with_generated_code && module_is_intact(place->module) &&
		!cfi_rule(place->module, place->address, &rule));
}

static uint64_t label_of(struct rule rule, const struct cursor *at, uint32_t check,
			 const struct stack_copy *copy, const struct unwind_help *help)
{
	void *memory = (void *)copy;
	uint64_t label = 0;

	if (rule.flags & RULE_FLAG_V8 && help->label && v8_has_pushed_function(at))
		label = help->label(help->context, at->fp,
				    read_copy(memory, at->fp + V8_FRAME_CONTEXT),
				    read_copy(memory, at->fp + V8_FRAME_FUNCTION));
	return label ?: rule_label(rule, at, check, read_copy, memory);
}

bool space_unwind(struct space *space, struct cursor from, const struct stack_copy *copy,
		  size_t max_depth, GArray *places, struct unwind_help help)
{
	enum step step = STEP_NEXT;

	for (size_t i = 0; step == STEP_NEXT && places->len < max_depth && i < 2 * max_depth; i++) {
		struct code_address place = space_locate(space, from.frame);
		uint32_t check = 0;
		struct rule rule;

		/*
		 * A return address outside all known code comes from a wrong guess. No rule is
		 * installed for it, since its mapping may only be reported late.
		 */
		if (!space_has_code_at(space, from.frame & ~FRAME_EXACT)) {
			if (place.exact)
				g_array_append_val(places, place);
			return false;
		}
		if (help.explain && is_generated(&place, &help) &&
		    help.explain(help.context, from.frame, &rule, &check))
			place = space_locate(space, label_of(rule, &from, check, copy, &help));
		else
			rule = rule_of(&place);
		place.sp = from.sp;
		if (rule.kind != RULE_REDIRECT)
			g_array_append_val(places, place);
		if (help.learn && rule.kind != RULE_NONE)
			help.learn(help.context, from.frame, rule);
		step = rule_apply(rule, &from, read_copy, (void *)copy);
	}
	return step == STEP_END;
}
