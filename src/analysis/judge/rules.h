/* Weighs the evidence of each place. docs/judgement.md has the same rules, for users. */
#pragma once

#include "analysis/judge/sleeps.h"

/* Sets each place's `judgement` and `is_hung`. */
void rules_judge(struct sleeps *sleeps);
