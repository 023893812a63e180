/*
 * There is an account for each lock, and one for each stack that releases it. It sets the blame
 * that the kernel side booked against the waiting that passed -m, and their ratio scales that
 * stack's rows.
 */
#include "resolve/rows/charges.h"

#include "base/arithmetic.h"
#include "base/each.h"
#include "resolve/rows/by_id.h"

/* The blame for the holds that end at one stack, or for all the holds of one lock. */
struct account {
	uint64_t id;
	uint64_t booked_ns;  /* by the kernel side */
	uint64_t sent_ns;    /* the part of that for holds that were sent one by one */
	uint64_t charged_ns; /* a place's: the waiting behind those; a lock's: the rest of it */
};

struct charges {
	GHashTable *accounts; /* a set */
};

struct charges *charges_create(void)
{
	struct charges *charges = g_new(struct charges, 1);

	charges->accounts = by_id_create();
	return charges;
}

void charges_destroy(struct charges *charges)
{
	g_hash_table_unref(charges->accounts);
	g_free(charges);
}

static struct account *account_of(const struct charges *charges, uint64_t id)
{
	return by_id_get(charges->accounts, id, sizeof(struct account));
}

static struct account *place_of(const struct charges *charges, uint64_t blame_id,
				uint32_t release_stack)
{
	return account_of(charges, hash_mix(blame_id, release_stack + 1ULL));
}

void charges_add_hold(struct charges *charges, const struct long_hold_record *record)
{
	place_of(charges, record->key.lock, record->key.stacks.user)->sent_ns += record->blame_ns;
	account_of(charges, record->key.lock)->sent_ns += record->blame_ns;
}

void charges_add_wait(struct charges *charges, uint64_t blame_id, uint64_t wait_ns,
		      const GArray *holders)
{
	FOR_EACH (const struct held, held, holders) {
		place_of(charges, blame_id, held->key.stacks.user)->charged_ns += held->ns;
		wait_ns -= held->ns;
	}
	account_of(charges, blame_id)->charged_ns += wait_ns;
}

void charges_add_booked(struct charges *charges, const struct tally *holds)
{
	place_of(charges, holds->key.lock, holds->key.stacks.user)->booked_ns += holds->ns;
	account_of(charges, holds->key.lock)->booked_ns += holds->ns;
}

static uint64_t unsent_ns(const struct account *account)
{
	return account->booked_ns - MIN(account->sent_ns, account->booked_ns);
}

/* The waiting that no long hold explains is shared among the short ones. */
uint64_t charges_scale(const struct charges *charges, uint64_t blame_id, uint32_t release_stack,
		       uint64_t blame_ns)
{
	const struct account *place = place_of(charges, blame_id, release_stack);
	const struct account *lock = account_of(charges, blame_id);
	uint64_t short_ns =
		scale(unsent_ns(place), lock->charged_ns, MAX(unsent_ns(lock), lock->charged_ns));

	return scale(blame_ns, place->charged_ns + short_ns, place->booked_ns);
}

void charges_clear(struct charges *charges)
{
	g_hash_table_remove_all(charges->accounts);
}
