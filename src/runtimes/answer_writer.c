/* The writer for answers that nobody needs. */
#include "runtimes/answer_writer.h"

#include <glib.h>

#define UNUSED_KEY G_GNUC_UNUSED void *context, G_GNUC_UNUSED uint64_t key

static void drop_rule(UNUSED_KEY, G_GNUC_UNUSED struct rule rule)
{
}

static void drop_place(UNUSED_KEY, G_GNUC_UNUSED struct place place)
{
}

static void drop_fact(UNUSED_KEY, G_GNUC_UNUSED uint64_t value)
{
}

static void drop_vm(UNUSED_KEY, G_GNUC_UNUSED const struct vm_layout *layout)
{
}

static void drop_verdict(UNUSED_KEY, G_GNUC_UNUSED enum sleep_verdict verdict)
{
}

struct answer_writer answer_writer_of_nobody(void)
{
	return (struct answer_writer){
		drop_rule, drop_place, drop_fact, drop_vm, drop_verdict, NULL
	};
}
