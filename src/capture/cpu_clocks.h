/*
 * Runs a BPF program from the CPUs' clocks: on each CPU that is not idle, or always on just a few.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bpf_program;
struct cpu_clocks;

/* Both return NULL, and set errno, if the clocks cannot be had. A clock's cookie is its index. */
struct cpu_clocks *cpu_clocks_start_busy(const struct bpf_program *program, int cpus,
					 uint64_t period_ns);
struct cpu_clocks *cpu_clocks_start_few(const struct bpf_program *program, int count,
					uint64_t period_ns);
void cpu_clocks_destroy(struct cpu_clocks *clocks);

/* Makes up for CPUs that have come online, or gone offline, since the last call. */
void cpu_clocks_follow(struct cpu_clocks *clocks);
/*
 * Keeps a few clocks going, which may be NULL, and sleeps meanwhile: until that time, until their
 * program returns 1, or until one of `fds` is readable. Only the caller may replace those clocks.
 */
void cpu_clocks_await(struct cpu_clocks *clocks, const int *fds, int fd_count, uint64_t until_ns);
void cpu_clocks_set_period(struct cpu_clocks *clocks, uint64_t period_ns);
/* Stops the clocks, or starts them again. That costs far less than to destroy them. */
void cpu_clocks_run(struct cpu_clocks *clocks, bool is_running);
