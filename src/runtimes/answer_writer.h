/*
 * Where user space puts its answers to the kernel side's questions. A trace writes them into BPF
 * tables (trace/answers.h), and a test keeps or drops them. Each call replaces the key's answer.
 */
#pragma once

#include <stdint.h>

#include "bpf/abi.h"

struct answer_writer {
	/* How to unwind one frame, under its rule_key(). */
	void (*write_rule)(void *context, uint64_t key, struct rule rule);
	/* What a wait at one user stack is, under its place_key(). */
	void (*write_place)(void *context, uint64_t key, struct place place);
	/* A number about a program, a lock or a sleep, under its fact_key(). */
	void (*write_fact)(void *context, uint64_t key, uint64_t value);
	/* The layout of one process's virtual machine. */
	void (*write_vm)(void *context, uint64_t salted_image, const struct vm_layout *layout);
	/* What the sleeps with one sleep_key() are. */
	void (*write_verdict)(void *context, uint64_t key, enum sleep_verdict verdict);
	void *context;
};

/* Returns one that drops all that it is given. */
struct answer_writer answer_writer_of_nobody(void);
