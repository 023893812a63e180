/*
 * Lists the threads of a process that a wait has led to. It keeps nothing about them, so no hook
 * does any work for them afterwards.
 */
#include "bpf/hooks/glance.h"

SEC("iter/task")
int on_glance(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct work *work = task ? work_begin() : NULL;
	struct thread_snapshot *snapshot;

	if (!work)
		return 0;
	snapshot = &work->snapshot;
	glance_at_task(task, snapshot, state_from_outside(task));
	snapshot->taken_ns = work->now_ns;
	if (snapshot->state != TASK_IS_RUNNING && has_user_stack(task)) {
		snapshot->user_stack = snapshot->sleep_id;
		glance_at_stack(task, snapshot);
	}
	bpf_seq_write(context->meta->seq, snapshot, sizeof(*snapshot));
	work_end(work);
	return 0;
}
