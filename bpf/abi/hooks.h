/*
 * The hooks that may run with interrupts off, whose longest runs LOCKPROF_HOOK_TIMES asks for.
 * Their numbers index the programs' array of those times.
 */
#pragma once

enum atomic_hook {
	HOOK_SWITCH,
	HOOK_WAKING,
	HOOK_CONTENTION_BEGIN,
	HOOK_CONTENTION_END,
	HOOK_CONTENDED_RELEASE,
	HOOK_SAMPLE,
	HOOK_TICK,
	ATOMIC_HOOK_COUNT
};
