/*
 * Matches the kernel's symbols against three lists of functions. A name may have several symbols,
 * and each gets a range, until its list has ABI_RANGES of them.
 */
#include "capture/ranges.h"

#include <glib.h>

struct function {
	const char *name;
	uint32_t flags;
};

/* Spinning in these may fire no tracepoint, or the hooks may be detached, so samples show it. */
static const struct function spin_loops[] = {
	{ "native_queued_spin_lock_slowpath", WAIT_SPIN },
	{ "queued_spin_lock_slowpath", WAIT_SPIN },
	{ "__pv_queued_spin_lock_slowpath", WAIT_SPIN },
	{ "rwsem_spin_on_owner", WAIT_WRITE },
	{ "rwsem_optimistic_spin", WAIT_WRITE },
	{ "rwsem_down_write_slowpath", WAIT_WRITE },
	{ "osq_lock", WAIT_WRITE },
	{ "mutex_spin_on_owner", WAIT_MUTEX },
	{ "__mutex_lock", WAIT_MUTEX },
	{ "queued_read_lock_slowpath", WAIT_SPIN | WAIT_READ },
	{ "queued_write_lock_slowpath", WAIT_SPIN | WAIT_WRITE },
	{ NULL, 0 },
};

/* A return address in one of these shows which kind of lock a sleeper waits for. */
static const struct function slow_paths[] = {
	{ "__mutex_lock", WAIT_MUTEX },
	{ "__ww_mutex_lock", WAIT_MUTEX },
	{ "rwsem_down_read_slowpath", WAIT_READ },
	{ "rwsem_down_write_slowpath", WAIT_WRITE },
	{ "percpu_rwsem_wait", WAIT_PERCPU },
	{ "__down_common", 0 },
	{ NULL, 0 },
};

static const struct function schedulers[] = {
	{ "schedule", 0 },
	{ "schedule_preempt_disabled", 0 },
	{ "schedule_timeout", 0 },
	{ NULL, 0 },
};

static void add_if_listed(const struct kernel_symbol *symbol, const struct function *functions,
			  struct code_range *ranges)
{
	for (; functions->name; functions++) {
		if (strcmp(symbol->name, functions->name) != 0)
			continue;
		for (int i = 0; i < ABI_RANGES; i++) {
			if (!ranges[i].end) {
				ranges[i] = (struct code_range){
					.start = symbol->start,
					.end = symbol->end,
					.flags = functions->flags | WAIT_OF(WAIT_KIND_KERNEL_LOCK)
				};
				break;
			}
		}
	}
}

void ranges_find(const struct kernel_symbols *symbols, struct config *config)
{
	for (uint32_t i = 0; i < kernel_symbols_count(symbols); i++) {
		struct kernel_symbol symbol = kernel_symbols_at(symbols, i);

		add_if_listed(&symbol, spin_loops, config->spin_loops);
		add_if_listed(&symbol, slow_paths, config->slow_paths);
		add_if_listed(&symbol, schedulers, config->schedulers);
		if (!strcmp(symbol.name, "wake_page_function"))
			config->folio_waker = symbol.start;
	}
}
