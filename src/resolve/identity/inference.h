/*
 * Decides by behaviour whether a wait is for a lock or for work, where its stack does not say: on a
 * condition variable, a semaphore or a bare futex. Each function judges the signs of the whole
 * trace so far, so an answer can change as more come in.
 */
#pragma once

#include "resolve/catalog/signs.h"
#include "runtimes/runtime.h"

/* Whether its holder only waits for work on behalf of the rest, who take turns to read a pipe. */
bool signs_show_followers(const struct signs *signs);
/* Whether threads hand a turn down the queue, which shows a lock whatever they sleep on. */
bool signs_show_queue(const struct signs *signs);
/* Whether the waits on one word show a lock, though they may never have had a queue. */
bool signs_show_lock_word(const struct signs *signs, const struct lock_kind *kind);
