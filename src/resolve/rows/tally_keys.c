/* Keys are compared whole, so the bytes that a kind does not use must be zero. */
#include "resolve/rows/tally_keys.h"

static guint hash_key(const void *data)
{
	const struct tally_key *key = data;
	uint64_t hash = hash_mix(key->thread + key->lock, key->stacks.user + key->stacks.kernel);

	return hash_mix(hash_mix(hash + key->kind, key->words[0]), key->words[1]);
}

static gboolean keys_equal(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct tally_key));
}

GHashTable *tally_set_create(void)
{
	return g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
}
