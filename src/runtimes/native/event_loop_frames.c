/*
 * A server with a pool of workers also has a thread that polls, and leaves requests unread until a
 * worker is free. So polling makes no event loop, and only these functions do.
 */
#include "runtimes/native/event_loop_frames.h"

#include "base/patterns.h"

#define LOOPS                                                                                      \
	"BaseEventLoop._run_once _run_once uv_run node::SpinEventLoop* "                           \
	"tokio::runtime::scheduler::*::run tokio::runtime::scheduler::current_thread::*block_on* " \
	"io.netty.channel.*EventLoop.run ngx_process_events_and_timers aeProcessEvents aeMain "    \
	"event_base_loop ev_run run_poll_loop"
/* Of tokio's idle workers only one polls, and the others are parked. */
#define POLLS "epoll_wait epoll_pwait* *Selector.select tokio::runtime::scheduler::*park*"

enum loop_place event_loop_find_place(const struct frame *frames, size_t depth)
{
	const struct frame *loop = NULL;
	bool is_polling = false;

	for (size_t i = 0; i < depth; i++) {
		if (loop && patterns_match("uv_run", frames[i].function))
			return LOOP_PLACE_NESTED;
		is_polling |= !loop && patterns_match(POLLS, frames[i].function);
		if (!loop && patterns_match(LOOPS, frames[i].function))
			loop = &frames[i];
	}
	return !loop ? LOOP_PLACE_NONE : is_polling ? LOOP_PLACE_POLL : LOOP_PLACE_CALLBACK;
}
