/*
 * Claims work areas, each by an atomic swap of its `busy` word. The totals of meter.h are kept here
 * too, as they lie in each CPU's first work area.
 */
#include "bpf/core/meter.h"

#define NO_WORK (~0U)

/* The atomic operation also orders this claim before the reading of control.epoch. */
static __always_inline bool claim_work(struct work *work, __u32 cpu, __u32 level)
{
	__u64 now_ns, end_ns;

	if (__sync_val_compare_and_swap(&work->head.busy, 0, 1))
		return false;
	now_ns = bpf_ktime_get_ns();
	end_ns = control.end_ns;
	work->cpu = cpu;
	work->level = level;
	work->holds_no_lock = false;
	work->script_mark = work->has_sought_vm = 0;
	work->is_late = now_ns > end_ns;
	work->now_ns = now_ns > end_ns ? end_ns : now_ns;
	return true;
}

GLOBAL __u32 work_claim(void)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct work *work;

#pragma clang loop unroll(disable)
	for (__u32 level = 0; level < WORK_LEVELS; level++) {
		work = work_at(cpu, level);
		if (!work)
			return NO_WORK;
		if (claim_work(work, cpu, level))
			return cpu * WORK_LEVELS + level;
	}
	__sync_fetch_and_add(&work->head.lost.events, 1);
	return NO_WORK;
}

GLOBAL int work_claim_spare(__u32 index)
{
	struct work *work = bpf_map_lookup_elem(&works, &index);

	/* A plain read passes over a busy one without taking its cache line. */
	return work && !work->head.busy &&
	       claim_work(work, bpf_get_smp_processor_id(), WORK_LEVELS);
}

GLOBAL __u32 work_claim_for_probe(void)
{
	__u32 cpu = bpf_get_smp_processor_id();
	struct work *work = work_at(cpu, 0);

	if (!work)
		return NO_WORK;
	if (claim_work(work, cpu, 0))
		return cpu * WORK_LEVELS;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < config.spare_works; i++) {
		/* Each CPU begins at a spare of its own. */
		__u32 index = config.first_spare_work + (cpu + i) % config.spare_works;

		if (work_claim_spare(index))
			return index;
	}
	__sync_fetch_and_add(&work->head.lost.events, 1);
	return NO_WORK;
}

GLOBAL int meter_end(__u64 began_ns)
{
	__u64 spent_ns = bpf_ktime_get_ns() - began_ns;
	struct work *work = work_at(bpf_get_smp_processor_id(), 0);

	if (work && spent_ns < METER_LONGEST_NS)
		work->head.hooks_ns += spent_ns << METER_BITS;
	return 0;
}

__u64 longest_runs_ns[ATOMIC_HOOK_COUNT] = { 0 };

GLOBAL int meter_note_run(enum atomic_hook hook, __u64 began_ns)
{
	__u64 spent_ns = bpf_ktime_get_ns() - began_ns, index = hook;

	barrier_var(index);
	if (index < ATOMIC_HOOK_COUNT && spent_ns > longest_runs_ns[index])
		longest_runs_ns[index] = spent_ns;
	return 0;
}
