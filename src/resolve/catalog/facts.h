/*
 * Answers the kernel side about a program's own memory. Some servers write down what they wait for,
 * and the kernel side reads that as they go to sleep, once it has been told where. It cannot read
 * the memory of a thread that is asleep already, so that is read here, and given as a fact.
 */
#pragma once

#include "resolve/catalog/scan.h"
#include "runtimes/vm.h"

/* Answers a question about a program, which `pid` ran at that time, and about its sleepers. */
void facts_answer(struct catalog *catalog, struct lister lister, uint64_t program, uint32_t pid,
		  uint64_t time_ns);
/* Does the same for each program that has a sleeper whose facts the kernel side lacks. */
void facts_answer_scan(struct catalog *catalog, struct lister lister, const struct scan *scan);
/* Announces the object that each sleeper of a virtual machine waits for, and gives it as a fact. */
void facts_answer_awaited(struct catalog *catalog, const struct scan *scan);
/*
 * Reads which object of its virtual machine a thread in a futex wait is waiting for. Returns the
 * WAIT_ flags that this adds, or 0, with `record` untouched, if there is none.
 */
uint32_t facts_read_awaited(struct vm *vm, const struct thread_snapshot *sleeper, uint64_t time_ns,
			    struct lock_record *record);
