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
	PACER_OPEN, /* the stretch, after a lead-in */
};

struct pacer;

/* A `budget` of 0 is none. */
struct pacer *pacer_create(struct capture *capture, double budget, uint64_t start_ns);
void pacer_destroy(struct pacer *pacer);

/* What is to be done now; call it until that is PACER_GO_ON. No period reaches past `edge_ns`. */
enum pacer_step pacer_step(struct pacer *pacer, uint64_t now_ns, uint64_t edge_ns);
/* Each says when a step was taken. */
void pacer_note_rest(struct pacer *pacer, uint64_t time_ns);
void pacer_note_resumption(struct pacer *pacer, uint64_t time_ns);
void pacer_note_opening(struct pacer *pacer, uint64_t time_ns);

/* Of the stretch that is to open. */
uint32_t pacer_weight(const struct pacer *pacer);
uint64_t pacer_due_ns(const struct pacer *pacer);
bool pacer_is_resting(const struct pacer *pacer);
/* For a slice's end, which ends the period too. */
struct pacing pacer_end_slice(struct pacer *pacer, uint64_t now_ns);
