/* Gives what /proc tells of a thread without taking its mmap_lock, which may be stuck. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct status {
	uint32_t pid;	 /* of its process */
	uint32_t parent; /* of that; 0 if it is outside our PID namespace */
	bool exited;	 /* a zombie */
};

/* This is enough to show a thread that is not traced. */
struct status_names {
	char comm[16];
	uint32_t uid;
	uint32_t thread_count; /* of its process */
};

/* Returns the text of /proc/TID/NAME, to be freed, or NULL. Some files do take the mmap_lock. */
char *status_read_file(uint32_t tid, const char *name);
/* False if there is no such thread. */
bool status_read_names(uint32_t tid, struct status_names *names);
/* A descriptor that stays with this thread even if its id is used again; or -1, with errno. */
int status_open(uint32_t tid);
/* False once the thread is gone. */
bool status_read(int fd, struct status *status);
/* Opens, reads and closes in one step. */
bool status_of(uint32_t tid, struct status *status);
/* Whether the thread is a zombie, or gone. */
bool status_has_ended(int fd);
/* The process that a thread belongs to; 0 if there is no such thread. */
uint32_t status_process_of(uint32_t tid);
/* The inode of the PID namespace in which a thread knows its own id; 0 if it is gone. */
uint64_t status_pid_namespace(uint32_t tid);
/* The id that a process has in its own PID namespace. */
uint32_t status_inner_pid(uint32_t pid);
/* How far its CLOCK_MONOTONIC is ahead of the kernel's own, as it may be in a time namespace. */
int64_t status_clock_offset_ns(uint32_t pid);
/* Returns our id for the process that has this one in the PID namespace of `neighbour`, or 0. */
uint32_t status_find_neighbour(uint32_t neighbour, uint32_t inner_pid);
/* Returns the ids of all processes but lockprof's, in an array of uint32_t to unref. */
GArray *status_list_processes(void);
/*
 * True if /proc was mounted in another PID namespace, so that our ids mean other processes there.
 */
bool status_is_foreign(void);
/* Whether these processes are all known to run programs with the word size of lockprof itself. */
bool status_are_native(const GArray *pids);
