/*
 * A server with a pool of workers also has a thread that polls, and leaves requests unread until a
 * worker is free. So polling makes no event loop, and only these functions do.
 */
#include "runtimes/native/event_loop_frames.h"

#include "base/patterns.h"

#define LOOPS                                                                                      \
	"BaseEventLoop._run_once _run_once uv_run node::SpinEventLoop* "                           \
	"tokio::runtime::scheduler::*::run tokio::runtime::scheduler::*block_on* "                 \
	"io.netty.channel.*EventLoop.run ngx_process_events_and_timers aeProcessEvents aeMain "    \
	"event_base_loop ev_run run_poll_loop"
/* Of tokio's idle workers only one polls, and the others are parked. */
#define POLLS "epoll_wait epoll_pwait* *Selector.select tokio::runtime::scheduler::*park*"

enum loop_place event_loop_find_place(const struct frame *frames, size_t depth)
{
	bool is_polling = false;

	for (size_t i = 0; i < depth; i++) {
		is_polling |= patterns_match(POLLS, frames[i].function);
		if (patterns_match(LOOPS, frames[i].function))
			return is_polling ? LOOP_PLACE_POLL : LOOP_PLACE_CALLBACK;
	}
	return LOOP_PLACE_NONE;
}
