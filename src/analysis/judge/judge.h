/*
 * The one judgement of every sleep: is its thread idle, or is a job held up, or can that not be
 * told? docs/judgement.md gives the evidence for each answer.
 *
 * sleeps.h gathers the sleeps by place, clues.h reads what their names say, pools.h what their
 * behaviour says, and rules.h weighs all that. refile.h then makes a profile in which a pool is a
 * lock, a lock that only shares out work is none, and blocked time has entries of its own.
 */
#pragma once

#include "analysis/results.h"

/*
 * Sets report->judged from report->profile. Returns the new profile, which the caller owns, or NULL
 * if nothing needs to move. A profile with no census, as from an older release, is not judged.
 */
struct profile *judge_sleeps(struct report *report);
void judged_clear(struct judged *judged);
