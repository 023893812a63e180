/*
 * The probe on the functions of --switch-on and --switch-off, which logs each change. It fills in
 * an entry before it moves `last`, so readers need no lock: see abi/switches.h.
 */
#include "bpf/core/switches.h"

#include "bpf/core/uprobe.h"
#include "bpf/threads/thread.h"

static __always_inline void flip(__u64 wishes)
{
	__u64 last = switches.last, now_ns = bpf_ktime_get_ns();

	if (!(wishes & (last % 2 ? SWITCH_OFF : SWITCH_ON)) || now_ns > control.end_ns)
		return;
	switches.log[(last + 1) % SWITCHES_KEPT] =
		(struct switch_entry){ now_ns, switches_on_ns(now_ns) };
	arch_store_release(&switches.last, last + 1);
}

/* Of two calls at the same moment, one is passed over, as a hook waits for nothing. */
static __always_inline void note_call(void *context)
{
	if (!thread_stored(bpf_get_current_task_btf()) ||
	    __sync_val_compare_and_swap(&switches.is_busy, 0, 1))
		return;
	flip(bpf_get_attach_cookie(context));
	arch_store_release(&switches.is_busy, 0);
}

UPROBE_PROGRAM(on_switch_call, note_call)
