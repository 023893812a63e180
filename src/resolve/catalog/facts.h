/*
 * Some servers write down what they wait for, and the kernel side reads that as they go to sleep.
 * It has to be told where. And it cannot read the memory of a thread that is asleep already.
 */
#pragma once

#include "resolve/catalog/scan.h"

/* `pid` ran the program at that time. */
void facts_answer(struct catalog *catalog, struct lister lister, uint64_t program, uint32_t pid,
		  uint64_t time_ns);
/* The same for each program that has a sleeper whose facts are lacking. */
void facts_answer_scan(struct catalog *catalog, struct lister lister, const struct scan *scan);
/* Tells which object each sleeper of a virtual machine waits for, and announces that. */
void facts_answer_awaited(struct catalog *catalog, const struct scan *scan);
