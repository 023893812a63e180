/* Orders SQLite's writes so that a file that only grows needs no journal beside it. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#define ORDERED_PAGE_BYTES 4096
/* It is written last, so what it says of the other pages is true. */
#define COMMIT_PAGE 2

struct ordered;

/* From now on `db`, which must be new, writes to its file through `fd`. Both must outlive this. */
struct ordered *ordered_create(sqlite3 *db, int fd);
/* Once `db` is closed. */
void ordered_destroy(struct ordered *ordered);

/* While set, a commit does not wait for readers; they may then fail, and have to start again. */
void ordered_ignore_readers(struct ordered *ordered, bool ignore);
/* That of the first write that failed, or 0. No write follows it. */
int ordered_errno(const struct ordered *ordered);
/* As of the last commit. */
uint64_t ordered_size_bytes(const struct ordered *ordered);
