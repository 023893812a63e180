/*
 * Reads the names of the files that the kernel's locks belong to. An inode has no name of its own,
 * so its first dentry's is taken. No lock is held, so that dentry is checked to point back.
 */
#pragma once

#include "bpf/abi/basics.h"
#include "bpf/arch/kernel.h"

/* These leave `name`, of ABI_FILE_NAME_BYTES, as it is if there is none. */
static __always_inline void dentry_read_name(struct dentry *entry, char *name)
{
	bpf_probe_read_kernel_str(name, ABI_FILE_NAME_BYTES, BPF_CORE_READ(entry, d_name.name));
}

static __always_inline void inode_read_name(struct inode *inode, char *name)
{
	void *alias = BPF_CORE_READ(inode, i_dentry.first);
	struct dentry___with_union *older = NULL;
	struct dentry *entry = NULL;

	if (bpf_core_field_exists(older->d_u.d_alias))
		entry = alias - bpf_core_field_offset(older->d_u.d_alias);
	else
		entry = alias - bpf_core_field_offset(entry->d_alias);
	if (BPF_CORE_READ(entry, d_inode) == inode)
		dentry_read_name(entry, name);
}
