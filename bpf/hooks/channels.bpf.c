/*
 * Lists a process's pipes and sockets, for the census. It reads them without their locks, and in
 * whichever network namespace they are, so it never waits.
 */
#include "bpf/arch/socket_types.h"
#include "bpf/threads/thread.h"

#include <bpf/bpf_endian.h>

static __always_inline __u32 ticks_since_data(const void *sock)
{
	const struct inet_connection_sock *connection = sock;

	return (__u32)bpf_jiffies64() - BPF_CORE_READ(connection, icsk_ack.lrcvtime);
}

/*
 * The kernel's times are in ticks, and on a busy connection they are mostly equal. Then snd_wl1
 * tells: it is the peer's own position in the segment that last acknowledged our data. If the peer
 * has got further than that, it has sent something since.
 */
static __always_inline enum last_sender find_last_sender(const struct tcp_sock *tcp, __u8 state,
							 const struct channel *channel)
{
	const struct inet_connection_sock *connection = (const void *)tcp;
	__s32 lead = (__s32)(BPF_CORE_READ(connection, icsk_ack.lrcvtime) -
			     BPF_CORE_READ(tcp, lsndtime));
	/* The end of the stream takes one position too. */
	__u32 closings = state == TCP_CLOSE_WAIT;

	if (BPF_CORE_READ(tcp, write_seq) != BPF_CORE_READ(tcp, snd_una))
		return SENDER_SELF;
	if (channel->received_bytes <= closings)
		return channel->sent_bytes ? SENDER_SELF : SENDER_NOBODY;
	if (!channel->sent_bytes || lead > 0)
		return SENDER_PEER;
	return !lead && (__s32)(BPF_CORE_READ(tcp, rcv_nxt) - BPF_CORE_READ(tcp, snd_wl1)) >
				       (__s32)closings
		       ? SENDER_PEER
		       : SENDER_SELF;
}

/*
 * A connection is known by the positions at which its two streams began. Those are random, and no
 * translation of addresses changes them. A client counts its SYN among the acknowledged bytes.
 */
GLOBAL __u64 channel_identify_tcp(__u64 address, bool is_client)
{
	const struct tcp_sock *tcp = (const void *)address;
	__u32 sent = BPF_CORE_READ(tcp, snd_una) - BPF_CORE_READ(tcp, bytes_acked) + is_client;
	__u32 received = BPF_CORE_READ(tcp, rcv_nxt) - BPF_CORE_READ(tcp, bytes_received);

	return is_client ? (__u64)sent << 32 | received : (__u64)received << 32 | sent;
}

static __always_inline __u64 identify_unix(const void *sock)
{
	const struct unix_sock *own = sock;
	__u64 peer = address_of(BPF_CORE_READ(own, peer));

	return peer ? hash_mix(0, address_of(own)) + hash_mix(0, peer) : 0;
}

static __always_inline void read_ip_address(const struct sock *sock, bool is_own,
					    struct channel *channel)
{
	const struct sock_common *common = (const void *)sock;

	channel->port = is_own ? BPF_CORE_READ(common, skc_num)
			       : bpf_ntohs(BPF_CORE_READ(common, skc_dport));
	if (channel->family == CHANNEL_IPV4)
		bpf_probe_read_kernel(channel->address, sizeof(__u32),
				      is_own ? &common->skc_rcv_saddr : &common->skc_daddr);
	else if (bpf_core_field_exists(common->skc_v6_daddr))
		bpf_probe_read_kernel(channel->address, sizeof(struct in6_addr),
				      is_own ? &common->skc_v6_rcv_saddr : &common->skc_v6_daddr);
}

static __always_inline bool read_tcp(const struct sock *sock, __u8 state, struct channel *channel)
{
	const struct inet_connection_sock *connection = (const void *)sock;
	const struct tcp_sock *tcp = (const void *)sock;
	const struct sock *first;

	read_ip_address(sock, state == TCP_LISTEN, channel);
	channel->network = hash_mix(0, address_of(BPF_CORE_READ(sock, __sk_common.skc_net.net)));
	if (state == TCP_LISTEN) {
		first = BPF_CORE_READ(connection, icsk_accept_queue.rskq_accept_head, sk);
		channel->role = CHANNEL_LISTENS;
		channel->unread = BPF_CORE_READ(sock, sk_ack_backlog);
		channel->first_id = first ? hash_mix(0, address_of(first)) : 0;
		channel->quiet_ticks = first ? ticks_since_data(first) : 0;
		return true;
	}
	/* An accepted socket begins as a copy of its listener, with that one's limit. */
	channel->role =
		BPF_CORE_READ(sock, sk_max_ack_backlog) ? CHANNEL_ACCEPTED : CHANNEL_CONNECTED;
	if (state != TCP_SYN_SENT)
		channel->connection =
			channel_identify_tcp(address_of(sock), channel->role == CHANNEL_CONNECTED);
	channel->sent_ticks = (__u32)bpf_jiffies64() - BPF_CORE_READ(tcp, lsndtime);
	channel->sent_bytes = BPF_CORE_READ(tcp, bytes_sent);
	channel->received_bytes = BPF_CORE_READ(tcp, bytes_received);
	if (state == TCP_ESTABLISHED)
		channel->unread = BPF_CORE_READ(tcp, rcv_nxt) - BPF_CORE_READ(tcp, copied_seq);
	channel->quiet_ticks = ticks_since_data(sock);
	/* A window that is smaller than a segment is not used. */
	channel->is_full = BPF_CORE_READ(tcp, write_seq) - BPF_CORE_READ(tcp, snd_nxt) >
				   BPF_CORE_READ(tcp, snd_wnd) &&
			   BPF_CORE_READ(tcp, snd_nxt) == BPF_CORE_READ(tcp, snd_una);
	channel->last_sender =
		state == TCP_SYN_SENT ? SENDER_SELF : find_last_sender(tcp, state, channel);
	return state == TCP_ESTABLISHED || state == TCP_SYN_SENT || state == TCP_CLOSE_WAIT;
}

/*
 * A Unix socket keeps no times and no counts, so only its first buffer tells one request from the
 * next. The kernel soon uses an address again, so the id has more than that.
 */
static __always_inline __u64 identify_first_unread(const struct sock *sock)
{
	const struct sk_buff *first = BPF_CORE_READ(sock, sk_receive_queue.next);

	if (!BPF_CORE_READ(sock, sk_receive_queue.qlen))
		return 0;
	return hash_mix(hash_mix(address_of(first), BPF_CORE_READ(first, len)),
			address_of(BPF_CORE_READ(first, head)));
}

/* An accepted socket has its listener's path, and a client's is that of its peer. */
static __always_inline void read_unix(const struct sock *sock, __u8 state, struct channel *channel)
{
	const struct unix_sock *own = (const void *)sock;
	const struct unix_sock *peer = (const void *)BPF_CORE_READ(own, peer);
	const struct unix_address *address = BPF_CORE_READ(own, addr);
	const struct socket_wq *queue = BPF_CORE_READ(sock, sk_wq);

	channel->unread = BPF_CORE_READ(sock, sk_receive_queue.qlen);
	channel->connection = identify_unix(sock);
	channel->is_watched = BPF_CORE_READ(queue, wait.head.next) != &queue->wait.head;
	/* This is the test by which a poll finds it not writable. */
	channel->is_full = BPF_CORE_READ(sock, sk_wmem_alloc.refs.counter) >
			   BPF_CORE_READ(sock, sk_sndbuf) >> 2;
	if (state == TCP_LISTEN) {
		channel->role = CHANNEL_LISTENS;
		channel->first_id = identify_first_unread(sock);
	} else if (address) {
		channel->role = CHANNEL_ACCEPTED;
		channel->first_id = identify_first_unread(sock);
	} else {
		address = BPF_CORE_READ(peer, addr);
		channel->role = address ? CHANNEL_CONNECTED : CHANNEL_PAIRED;
	}
	if (address)
		bpf_probe_read_kernel_str(channel->address, sizeof(channel->address),
					  (const char *)address +
						  bpf_core_field_offset(struct unix_address, name) +
						  sizeof(sock->__sk_common.skc_family));
}

/* One that is connected is taken to write, and any other to read. */
static __always_inline void read_datagram(const struct sock *sock, struct channel *channel)
{
	const struct sock *peer = BPF_CORE_READ((const struct unix_sock *)sock, peer);

	channel->family = CHANNEL_DATAGRAM;
	channel->connection = hash_mix(0, address_of(peer ? peer : sock));
	channel->can_read = !peer;
	channel->can_write = !!peer;
}

static __always_inline bool read_socket(const struct socket *socket, struct channel *channel)
{
	const struct sock *sock = BPF_CORE_READ(socket, sk);
	__u16 family = BPF_CORE_READ(sock, __sk_common.skc_family);
	__u8 state = BPF_CORE_READ(sock, __sk_common.skc_state);

	if (family == AF_UNIX && BPF_CORE_READ(sock, sk_type) == SOCK_DGRAM) {
		read_datagram(sock, channel);
		return true;
	}
	if (BPF_CORE_READ(sock, sk_type) != SOCK_STREAM)
		return false;
	if (family == AF_UNIX) {
		channel->family = CHANNEL_UNIX;
		read_unix(sock, state, channel);
		return true;
	}
	channel->family = family == AF_INET ? CHANNEL_IPV4 : CHANNEL_IPV6;
	return (family == AF_INET || family == AF_INET6) &&
	       BPF_CORE_READ(sock, sk_protocol) == IPPROTO_TCP && read_tcp(sock, state, channel);
}

static __always_inline void read_pipe(const struct pipe_inode_info *pipe, struct channel *channel)
{
	channel->connection = pipe ? hash_mix(0, address_of(pipe)) : 0;
	channel->is_full = pipe && channel->can_write &&
			   BPF_CORE_READ(pipe, head) - BPF_CORE_READ(pipe, tail) >=
				   BPF_CORE_READ(pipe, max_usage);
}

/* `channel` is the listener's, and is changed. */
static __always_inline void list_backlog(struct seq_file *output, const struct socket *socket,
					 struct channel *channel)
{
	const struct sock *sock = BPF_CORE_READ(socket, sk);
	const struct inet_connection_sock *listener = (const void *)sock;
	const struct request_sock *request = NULL;
	const struct sk_buff *packet = NULL;

	if (channel->family == CHANNEL_UNIX)
		packet = BPF_CORE_READ(sock, sk_receive_queue.next);
	else
		request = BPF_CORE_READ(listener, icsk_accept_queue.rskq_accept_head);
	channel->role = CHANNEL_QUEUED;
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < CHANNELS_QUEUED && is_below(i, channel->unread); i++) {
		if (channel->family == CHANNEL_UNIX) {
			channel->connection = identify_unix(BPF_CORE_READ(packet, sk));
			packet = BPF_CORE_READ(packet, next);
		} else {
			channel->connection =
				channel_identify_tcp(address_of(BPF_CORE_READ(request, sk)), false);
			request = BPF_CORE_READ(request, dl_next);
		}
		bpf_seq_write(output, channel, sizeof(*channel));
	}
}

SEC("iter/task_file")
int on_channel(struct bpf_iter__task_file *context)
{
	struct task_struct *task = context->task;
	struct file *file = context->file;
	struct channel channel;
	__u16 type;

	if (!task || !file)
		return 0;
	__builtin_memset(&channel, 0, sizeof(channel));
	channel.can_read = !!(BPF_CORE_READ(file, f_mode) & FMODE_READ);
	channel.can_write = !!(BPF_CORE_READ(file, f_mode) & FMODE_WRITE);
	type = BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
	if (type != S_IFIFO &&
	    (type != S_IFSOCK || !read_socket(BPF_CORE_READ(file, private_data), &channel)))
		return 0;
	channel.id = hash_mix(address_of(file), BPF_CORE_READ(file, f_inode, i_ino));
	channel.pid = task_pid(address_of(task));
	channel.fd = context->fd;
	if (type == S_IFIFO)
		read_pipe(BPF_CORE_READ(file, private_data), &channel);
	bpf_seq_write(context->meta->seq, &channel, sizeof(channel));
	if (channel.role == CHANNEL_LISTENS)
		list_backlog(context->meta->seq, BPF_CORE_READ(file, private_data), &channel);
	return 0;
}
