/*
 * Many small reads of a live process, for walking its structures. Each part is read once, so it
 * shows the process as it was at some time since the reading began. What cannot be read is zero.
 */
#pragma once

#include <glib.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stdint.h>

struct remote;

struct remote *remote_create(uint32_t tid);
/*
 * This one reads an open /proc/PID/mem itself, which is far quicker and has no deadline. So only a
 * thread that nobody waits for may use it. The descriptor stays the caller's.
 */
struct remote *remote_create_direct(int memory_fd);
/* Begins a new reading, of one that is not direct: all is read again, through this thread. */
void remote_renew(struct remote *remote, uint32_t tid);
void remote_destroy(struct remote *remote);
typedef struct remote remote_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(remote_t, remote_destroy)

/* After this many more, all reads fail. One that has to go to the process counts for many. */
void remote_allow(struct remote *remote, uint64_t reads);
bool remote_is_spent(const struct remote *remote);
/* False if some of it lies where nothing near can be read. */
bool remote_read(struct remote *remote, uint64_t address, void *buffer, size_t size_bytes);
/* An unsigned number of up to eight bytes. */
uint64_t remote_number(struct remote *remote, uint64_t address, size_t size_bytes);
/* A rule_reader, whose `memory` is a struct remote. */
__u64 remote_word(void *memory, __u64 address);
/* To be freed. NULL unless a NUL ends it within that many bytes. */
char *remote_string(struct remote *remote, uint64_t address, size_t most_bytes);
