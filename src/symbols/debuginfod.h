/* Fetches debug files from the servers in DEBUGINFOD_URLS: lockprof's only use of the network. */
#pragma once

struct debuginfod;
struct warnings;

/* NULL, with a warning, if there is no server or no library. */
struct debuginfod *debuginfod_create(struct warnings *warnings);
void debuginfod_destroy(struct debuginfod *debuginfod);
/* A descriptor for the debug file with this hexadecimal build id, or -1. */
int debuginfod_fetch(struct debuginfod *debuginfod, const char *build_id);
