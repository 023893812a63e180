/*
 * Finds the slab cache that an address lies in. It is attached to nothing: user space runs it.
 *
 * It is an object of its own, loaded only where the kernel has the function. For one that is
 * missing libbpf would search every module's BTF, which is slow and needs CAP_SYS_ADMIN.
 */
#include "bpf/abi/basics.h"
#include "bpf/arch/kernel.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct kmem_cache {
	const char *name;
	int refcount; /* one more for each cache that was merged into it */
} __attribute__((preserve_access_index));

extern struct kmem_cache *bpf_get_kmem_cache(__u64 address) __ksym;

char cache_name[ABI_FILE_NAME_BYTES];

/* Sets cache_name, and returns how many caches go by that name; 0 if the address is in none. */
SEC("raw_tp")
int find_cache(const __u64 *address)
{
	struct kmem_cache *cache = bpf_get_kmem_cache(*address);

	if (!cache || bpf_probe_read_kernel_str(cache_name, sizeof(cache_name),
						BPF_CORE_READ(cache, name)) < 0)
		return 0;
	return BPF_CORE_READ(cache, refcount);
}
