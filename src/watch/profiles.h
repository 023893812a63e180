/*
 * The profiles of --serve-pprof. As in Go, `mutex` has the stacks of holders, and `block` those of
 * waiters. Each is of all since the start or, with ?seconds=N, of the time from the request on.
 */
#pragma once

#include "analysis/report.h"
#include "watch/server.h"

struct profiles;

/* The server must outlive them. */
struct profiles *profiles_create(struct server *server, uint32_t max_rows);
void profiles_destroy(struct profiles *profiles);

/* Takes a slice's report, with all its entries, and answers the requests that are due. */
void profiles_add(struct profiles *profiles, const struct report *report, bool is_last);
