/*
 * Finds which of the kernel's locks a wait is for. A lock is known by its type and address. It is
 * named by the kernel side's hint, else by its symbol, else by the well-known function that takes
 * it, and failing those, by the site with the most waiting.
 */
#include <inttypes.h>

#include "resolve/identity/objects_private.h"
#include "resolve/catalog/stacks.h"

static char *kernel_lock_name(const struct objects *objects, const struct wait_facts *facts)
{
	static const char *const hinted[] = {
		[HINT_MMAP_LOCK] = "mmap_lock", [HINT_PAGE_TABLE_LOCK] = "page_table_lock",
		[HINT_SIGLOCK] = "siglock",	[HINT_FILE_LOCK] = "files->file_lock",
		[HINT_INODE] = "inode lock",	[HINT_POSITION] = "position lock",
		[HINT_FOLIO] = "folio lock",	[HINT_OTHER_FOLIO] = "folio lock",
		[HINT_JOURNAL] = "journal",
	};
	const struct word *word = facts->word;
	struct kernel_symbol symbol;

	if (word && word->hint < G_N_ELEMENTS(hinted) && hinted[word->hint])
		return word->file_name
			       ? g_strconcat(hinted[word->hint], " of ", word->file_name, NULL)
			       : g_strdup(hinted[word->hint]);
	if (word && kernel_symbols_find(objects->kernel_symbols, word->address, &symbol) &&
	    !symbol.is_code)
		return word->address == symbol.start
			       ? g_strdup(symbol.name)
			       : g_strdup_printf("%s+%#" PRIx64, symbol.name,
						 word->address - symbol.start);
	return g_strdup(kernel_frames_lock_name(stacks_frames(facts->kernel_stack),
						stacks_depth(facts->kernel_stack)));
}

/* What a lock with no name of its own is called, before the place where it is waited for. */
static char *kernel_lock_noun(const struct word *word, const char *type)
{
	return word && word->hint == HINT_SLAB ? g_strconcat(word->file_name, " ", type, NULL)
					       : g_strdup(type);
}

/* A sample of spinning has no address: it joins the lock that is most waited for at its site. */
struct object *objects_find_kernel_lock(struct objects *objects, const struct wait_facts *facts,
					uint64_t wait_ns)
{
	const char *site = facts->kernel_stack ? facts->kernel_stack->site : NULL;
	const char *type = kernel_lock_type(facts->flags);
	uint64_t address = facts->word ? facts->word->address : 0;
	g_autofree char *site_key =
		g_strdup_printf("kernel:%s:%u:%s", type, facts->pid, site ? site : "");
	g_autofree char *key = address ? g_strdup_printf("kernel:%s:%" PRIx64, type,
							 wait_has(facts->flags, TRAIT_SLEEP)
								 ? facts->word->entry.id
								 : address)
				       : g_strdup(site_key);
	struct vote *leader = g_hash_table_lookup(objects->by_kernel_site, site_key);
	struct object *object = g_hash_table_lookup(objects->by_key, key);

	if (facts->is_sample && leader)
		return leader->object;
	if (!object) {
		g_autofree char *noun = kernel_lock_noun(facts->word, type);

		object = objects_add(objects, key,
				     (struct lock_info){ .type = type,
							 .layer = kernel_lock_layer(facts->flags),
							 .address = address },
				     noun);
	}
	/* Only some of the places that take a well-known lock give it away. */
	if (!object->info.name)
		object->info.name = kernel_lock_name(objects, facts);
	if (address && !leader) {
		leader = g_new0(struct vote, 1);
		g_hash_table_insert(objects->by_kernel_site, g_steal_pointer(&site_key), leader);
	}
	if (address)
		objects_vote(leader, object, wait_ns);
	objects_count_site(object, site, wait_ns);
	return object;
}
