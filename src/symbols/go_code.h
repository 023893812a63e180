/* Finds things in a Go program by the code that uses them, since it may have no symbols. */
#pragma once

#include "symbols/symbols.h"

/*
 * Returns the minor version, such as 26 for Go 1.26. It is 0 unless the program is Go's, and
 * UINT32_MAX if the program does not say.
 */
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
/* Returns the addresses of the variables that a function uses, as an array of uint64_t. */
GArray *go_code_list_variables(struct space *space, const char *function);
