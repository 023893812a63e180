/*
 * A draft is a file that is written beside its target and then renamed, so that the target is
 * replaced whole or not at all.
 */
#pragma once

struct draft {
	int fd;	    /* -1 while it is not open */
	char *path; /* NULL while there is no such file; whoever renames the file clears this */
};

enum draft_access {
	/* It takes the owner and mode of the file that it replaces, or else follows the umask. */
	DRAFT_ORDINARY,
	/*
	 * It will hold kernel addresses, which the kernel hides from other users. It has mode 0600
	 * and belongs to whoever ran lockprof, through sudo or not. It takes nothing from the file
	 * that it replaces, since anyone may have put that there.
	 */
	DRAFT_PRIVATE,
};

/* These return 0 or an errno. */
int draft_create(struct draft *draft, const char *target, enum draft_access access);
/* Writes a byte, to find a full disk, and leaves no file: a trace may be killed before its end. */
int draft_try(const char *target);
/* Closes the file, and deletes it if it still has its path. */
void draft_discard(struct draft *draft);
