/*
 * The BPF programs: loads and attaches them, and hands over what they produce.
 *
 * A caller creates a capture, begins it, and seeds the threads with a scan. It then polls the ring,
 * drains the tables, and scans at the end of each slice. Functions that take a GError set it when
 * they return NULL. All times are those of capture_now_ns().
 */
#pragma once

#include "capture/features.h"
#include "capture/options.h"
#include "capture/tables.h"
#include "symbols/kernel.h"

struct capture_plan {
	const struct trace_options *options;
	const struct features *features;
	const struct kernel_symbols *kernel_symbols;
	const GArray *processes; /* of uint32_t: those whose threads are followed; empty: all */
	uint32_t sources;	 /* of enum source */
	uint32_t command_pid;	 /* the COMMAND's process, or 0 without one */
	bool is_all_native;	 /* the processes are known, and none is a 32-bit one */
	bool probes_goroutines;	 /* one of them is, or may come to be, a Go program */
};

typedef void (*record_handler)(void *context, const struct record_header *record,
			       size_t size_bytes);

struct capture;

/* Nothing that exists already is traced until the first scan, with PASS_SEED. */
struct capture *capture_create(const struct capture_plan *plan, GError **error);
void capture_destroy(struct capture *capture);
/* Returns the plan's features, less any that turned out not to work. */
const struct features *capture_features(const struct capture *capture);
struct tables *capture_tables(const struct capture *capture);
/* Returns the loaded programs, for the functions of uprobes.h. */
struct lockprof_bpf *capture_programs(const struct capture *capture);

size_t capture_ring_bytes(const struct capture *capture);

/*
 * Hands over the ring's records, up to the present. Only one thread may call this and the next two.
 */
void capture_poll(struct capture *capture, record_handler handle, void *context);
/* Stack copies that have left the ring, but are yet to be read, hold back new ones all the same. */
void capture_set_unread_copies(struct capture *capture, size_t size_bytes);
/* Counts as lost a tally that was handed over, and could not be kept. */
void capture_count_as_lost(struct capture *capture, const struct tally *tally);

/*
 * Visits every followed thread, and returns an array of struct thread_snapshot for the caller to
 * free. Any thread may call it. A scan that fails counts as a lost event.
 */
GArray *capture_scan(struct capture *capture, enum pass pass);
/* Appends a process's pipes and sockets to an array of struct channel. */
bool capture_list_channels(struct capture *capture, uint32_t pid, GArray *channels, guint most);
/* Appends the threads of any process to an array of struct thread_snapshot: see iterators.h. */
bool capture_glance(struct capture *capture, uint32_t pid, GArray *snapshots, guint most);
/* With --holds, books the holds that are under way, up to now. */
void capture_book_holds(struct capture *capture);
bool capture_times_kernel_holds(const struct capture *capture);
/* The next PASS_BOOK leaves out the threads that run after this. */
void capture_mark_listing(struct capture *capture);

/* The kernel ends the trace by itself at `end_ns`, which may be UINT64_MAX. */
void capture_begin(struct capture *capture, uint64_t start_ns, uint64_t end_ns);
/*
 * Returns how long --switch-on and --switch-off have let the trace count until that time, or
 * UINT64_MAX without those options.
 */
uint64_t capture_switched_on_ns(const struct capture *capture, uint64_t time_ns);
/* Returns true after `end_ns`, after capture_end(), or once --max-events has been reached. */
bool capture_has_ended(const struct capture *capture);
/* Returns when the trace will end by itself: UINT64_MAX if never, and 0 before it has begun. */
uint64_t capture_end_ns(const struct capture *capture);
/* Ends the trace unless it has ended, and returns the time of its end. Nothing after it counts. */
uint64_t capture_end(struct capture *capture);
/* With options->long_waits, each wait that is at least this long is a record too. */
void capture_send_waits_from(struct capture *capture, uint64_t wait_ns);

/*
 * Whether the trace has a budget, and a sampler to keep it with. Only then may the next be called.
 */
bool capture_may_sample(const struct capture *capture);
/*
 * The first hands all threads to the sampler and detaches the hooks, and the second does the
 * reverse. After false, things are as they were.
 */
bool capture_unhook(struct capture *capture);
bool capture_hook(struct capture *capture);
/* Any thread may ask this. */
bool capture_is_sampling(const struct capture *capture);
/* Call it when the hooks come or go, and now and then in between: see hooks_set_clocks(). */
void capture_set_clocks(struct capture *capture, bool is_calm);
/* Sets whether capture_await() ends when the sampler has found a long sleep. */
void capture_wake_for_long_sleeps(struct capture *capture, bool is_wanted);
/* Sleeps until that time, or until one of `fds` is readable. It keeps the sampler going. */
void capture_await(struct capture *capture, const int *fds, int fd_count, uint64_t until_ns);

/* A probe's trap and its program take about this long from the thread that runs into it. */
#define CAPTURE_PROBE_NS 3000

/* CPU time since the programs were loaded. */
struct cost {
	uint64_t hooks_ns;
	uint64_t other_ns;  /* that of lockprof's process, and of the probes */
	uint64_t probes_ns; /* the probes' part of other_ns */
};

struct cost capture_cost(const struct capture *capture);
/* Uses a measured cost of a probe in place of CAPTURE_PROBE_NS. */
void capture_set_probe_ns(struct capture *capture, uint64_t trap_ns);

/* Drops all rules, as code has been replaced. */
void capture_forget_rules(struct capture *capture);
/* Samples the CPUs that have come online since the last call. */
void capture_follow_cpus(struct capture *capture);

/* These three cover the whole trace so far. */
bool capture_has_unseen_calls(const struct capture *capture);
uint32_t capture_thread_count(const struct capture *capture);
struct lost capture_lost(const struct capture *capture);

/* Reads the kernel's monotonic clock, which the programs use too. */
uint64_t capture_now_ns(void);

/*
 * Says which cgroup the options name. Call it before the trace begins, and whenever that changes.
 */
void capture_set_cgroup(struct capture *capture, uint64_t id);
/*
 * Has every CPU sample keep its stack for a while, so that a census finds what keeps an event loop.
 */
void capture_note_late_loop(struct capture *capture);
