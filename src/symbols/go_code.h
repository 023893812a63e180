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

/* What Go's table says of one address in the code. */
struct go_place {
	const char *function; /* the outermost, where others are inlined */
	uint64_t start, end;  /* of that, in the file */
	uint64_t bias;	      /* what is added to the file's addresses in memory */
	uint64_t callee;      /* the function that a direct call goes to, if one ends here; or 0 */
	uint32_t frame_bytes; /* how far the stack pointer is below where it was at the entry */
};

/* A cache of those for one Go program, whose space must outlast it. */
struct go_places;

struct go_places *go_places_create(struct space *space);
void go_places_destroy(struct go_places *places);
/* Takes an address in memory. Returns NULL unless it is in the program's Go code. */
const struct go_place *go_places_find(struct go_places *places, uint64_t address);
/* Whether the type whose `str` is this offset is time.Time. */
bool go_places_is_time(struct go_places *places, uint32_t name_offset);
