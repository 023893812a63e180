/* Recognises a function of a stripped program by the named functions that it calls. */
#pragma once

#include "symbols/symbols.h"

struct fingerprint {
	const char *name;     /* for its frames: in brackets, since it is no symbol */
	const char *calls[3]; /* all of these, as the linker names them */
	const char *never;    /* patterns of those that it does not call besides; or NULL */
	const char *inside;   /* patterns, one of which its callee on the stack matches; or NULL */
	bool is_far;	      /* it sleeps through more than two other functions */
};

/*
 * Gives the name of the first fingerprint that fits, of those up to one with no name, to each
 * nameless frame that is in one of the modules and near enough to the leaf to be a lock's.
 */
void fingerprints_name(struct space *space, GArray *frames, const char *modules,
		       const struct fingerprint *fingerprints);
