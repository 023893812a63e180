/* Finds things in a Go program by the code that uses them, since it may have no symbols. */
#pragma once

#include "symbols/symbols.h"

/* The 26 of Go 1.26, if the program's own file is Go's; else 0. UINT32_MAX if it does not say. */
uint32_t go_code_version(struct space *space);
/* A descriptor of that file, which stays the space's. */
int go_code_file(struct space *space);

struct go_call_site {
	uint64_t address; /* in memory */
	uint64_t return_address;
	uint64_t file_offset;
};

/* The first direct call of one function by another. */
bool go_code_find_call(struct space *space, const char *caller, const char *callee,
		       struct go_call_site *site);
/* Of uint64_t: the addresses of the variables that a function uses. */
GArray *go_code_list_variables(struct space *space, const char *function);
