/* Collects the types of lock from the runtimes, the kernel's flags and the profiles, each once. */
#include "cli/lock_types.h"

#include "runtimes/native/kernel_frames.h"
#include "runtimes/runtimes.h"

static void add_type(GPtrArray *types, GHashTable *seen, const char *type)
{
	if (type && g_hash_table_add(seen, (void *)type))
		g_ptr_array_add(types, (void *)type);
}

bool filter_check_types(const struct filter *filter, const struct profile *const *profiles,
			size_t count, GError **error)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) types = g_ptr_array_new(), user_types = runtimes_list_types();

	for (guint i = 0; i < user_types->len; i++)
		add_type(types, seen, user_types->pdata[i]);
	for (uint32_t kind = WAIT_KIND_KERNEL_LOCK; kind <= WAIT_KIND_JOURNAL; kind++)
		for (uint32_t flags = WAIT_OF(kind); flags <= WAIT_OF(kind) + WAIT_MUTEX; flags++)
			add_type(types, seen, kernel_lock_type(flags));
	for (size_t p = 0; p < count; p++)
		for (guint i = 0; i < profiles[p]->locks->len; i++)
			add_type(types, seen,
				 ((const struct lock *)profiles[p]->locks->pdata[i])->info.type);
	return filter_check_known_types(filter, types, error);
}
