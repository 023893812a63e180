/*
 * Keeps a trace within its budget. Time is cut into periods, and where all of one cannot be traced,
 * a stretch of it is, which is chosen at random and stands for the whole.
 */
#pragma once

#include "capture/capture.h"

/* Sums since the beginning. */
struct pacing {
	uint64_t rested_ns;
	uint64_t represented_ns; /* the time that the stretches stand for */
};

enum pacer_step {
	PACER_GO_ON,
	PACER_REST,
	PACER_RESUME,
};

struct pacer;

/* A `budget` of 0 is none. */
struct pacer *pacer_create(struct capture *capture, double budget, uint64_t start_ns);
void pacer_destroy(struct pacer *pacer);

/*
 * What is to be done now; call it until that is PACER_GO_ON. No period reaches past `edge_ns`. Once
 * the caller has made a PASS_REST for PACER_REST, it calls pacer_rest(); for PACER_RESUME, it calls
 * pacer_resume() and then seeds.
 */
enum pacer_step pacer_step(struct pacer *pacer, uint64_t now_ns, uint64_t edge_ns);
void pacer_rest(struct pacer *pacer);
void pacer_resume(struct pacer *pacer);

uint64_t pacer_due_ns(const struct pacer *pacer);
bool pacer_is_resting(const struct pacer *pacer);
/* For a slice's end, which ends the period too. */
struct pacing pacer_end_slice(struct pacer *pacer, uint64_t now_ns);
