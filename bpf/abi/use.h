/* What a thread can do with its time. The parts do not overlap, and add up to its life. */
#pragma once

enum use {
	/* The first two are time off the CPU inside a traced wait, for a lock or for work. */
	USE_WAIT_ASLEEP,
	USE_WAIT_RUNQUEUE,

	USE_RUNNING,
	USE_RUNQUEUE,
	USE_IO,	     /* any uninterruptible sleep */
	USE_PAUSE,   /* a timed sleep of a fixed length, which is a part of its work */
	USE_ASLEEP,  /* any other sleep, as until a request, a reply or a deadline */
	USE_STOPPED, /* stopped by a signal or a debugger */
	USE_COUNT
};
