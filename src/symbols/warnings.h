/* Collects what the user is told about names that are missing. Nothing is said twice. */
#pragma once

#include <stdbool.h>

#include "profile/warning.h"

struct warnings;

/* Troubles that get one sentence for all their modules, as a whole system has hundreds. */
enum trouble {
	TROUBLE_STRIPPED,
	TROUBLE_MISSING,
	TROUBLE_NOT_ELF,
	TROUBLE_COUNT
};

struct warnings *warnings_create(void);
void warnings_destroy(struct warnings *warnings);

void warnings_add(struct warnings *warnings, const char *format, ...) G_GNUC_PRINTF(2, 3);
void warnings_add_formatted(struct warnings *warnings, enum gap gap, const char *format,
			    va_list arguments) G_GNUC_PRINTF(3, 0);
void warnings_add_module(struct warnings *warnings, enum trouble trouble, const char *name);
/* Returns each struct warning since the last call, in an array that owns their texts. */
GArray *warnings_take(struct warnings *warnings, bool has_debuginfod);
