/*
 * The output of bpf/hooks/channels.bpf.c: one record for each *channel* of a process, which is a
 * pipe, a TCP socket or a Unix socket. Nothing that was sent through one is read.
 */
#pragma once

#include "bpf/abi/basics.h"

enum channel_family {
	CHANNEL_PIPE,
	CHANNEL_DATAGRAM, /* a Unix socket, such as the system log's, which leads one way as a pipe
			     does */
	CHANNEL_UNIX,
	CHANNEL_IPV4,
	CHANNEL_IPV6,
};

enum channel_role {
	CHANNEL_PAIRED, /* a pipe, or one of a pair of sockets */
	CHANNEL_LISTENS,
	CHANNEL_ACCEPTED,
	CHANNEL_CONNECTED, /* or it is trying to be */
	CHANNEL_QUEUED,	   /* a connection in a backlog, with its listener's id and descriptor */
};

/* Which end has sent last. */
enum last_sender {
	SENDER_UNKNOWN,
	SENDER_NOBODY,
	SENDER_SELF,
	SENDER_PEER,
};

#define CHANNEL_ADDRESS_BYTES 64
/* So many of the connections in a backlog, the oldest, get a record each. */
#define CHANNELS_QUEUED 16

struct channel {
	__u64 id;	  /* the same in each process that has it open */
	__u64 connection; /* the same at both ends, whatever translates their addresses; or 0 */
	__u64 first_id;	  /* of the first connection in a backlog, or unread Unix request; or 0 */
	__u64 sent_bytes;
	__u64 received_bytes;
	__u32 pid;
	__u32 fd;
	__u32 unread; /* bytes; or connections, in a listener's backlog */
	/* The kernel's ticks since data last came, or since that first connection did. */
	__u32 quiet_ticks;
	__u32 sent_ticks; /* likewise, since data last went */
	__u32 network;	  /* the same within one network namespace */
	__u16 port;	  /* this and the address are the peer's, or a listener's own */
	__u8 family;
	__u8 role;
	__u8 last_sender;
	__u8 can_read;
	__u8 can_write;
	__u8 is_watched; /* of a Unix socket: a thread waits on it, or it is in an epoll set */
	__u8 is_full;	 /* a write would wait, as the other end does not read */
	char address[CHANNEL_ADDRESS_BYTES]; /* an IP address, or the start of a path */
};
