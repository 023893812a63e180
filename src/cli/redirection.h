/*
 * Keeps a COMMAND off the terminal while `top` draws there. The end of its output is shown later.
 */
#pragma once

struct redirection;

/* Until redirection_end(), the standard streams that are a terminal lead elsewhere. May be NULL. */
struct redirection *redirection_begin(void);
/* Gives lockprof its streams back. A COMMAND that began meanwhile keeps the others. */
void redirection_end(struct redirection *redirection);
/* Writes what was kept to the terminal, and frees. */
void redirection_replay(struct redirection *redirection);
