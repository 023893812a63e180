/* Runs a BPF program on a timer, on every CPU that is not idle. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bpf_program;
struct sampler;

/* Returns NULL, and sets errno, if no CPU can be sampled. */
struct sampler *sampler_start(const struct bpf_program *program, int cpus, uint64_t period_ns);
void sampler_destroy(struct sampler *sampler);
/* Starts on the CPUs that have come online since the last call. */
void sampler_follow_cpus(struct sampler *sampler);
