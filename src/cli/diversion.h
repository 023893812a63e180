/*
 * Keeps a COMMAND off the terminal while `top` draws there. The end of its output is shown later.
 */
#pragma once

struct diversion;

/* Until diversion_end(), the standard streams that are a terminal lead elsewhere. May be NULL. */
struct diversion *diversion_begin(void);
/* Gives lockprof its streams back. A COMMAND that began meanwhile keeps the others. */
void diversion_end(struct diversion *diversion);
/* Writes what was kept to the terminal, and frees. */
void diversion_replay(struct diversion *diversion);
