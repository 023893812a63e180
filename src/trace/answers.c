/* Rules and places are each packed into 64 bits, and installed in the kernel side's cache. */
#include "trace/answers.h"

static void write_rule(void *capture, uint64_t key, struct rule rule)
{
	uint64_t bits;

	memcpy(&bits, &rule, sizeof(bits));
	tables_install(capture_tables(capture), key, bits);
}

static void write_place(void *capture, uint64_t key, struct place place)
{
	uint64_t bits;

	memcpy(&bits, &place, sizeof(bits));
	tables_install(capture_tables(capture), key, bits);
	tables_note_place(capture_tables(capture), place);
}

static void write_fact(void *capture, uint64_t key, uint64_t value)
{
	tables_install_fact(capture_tables(capture), key, value);
}

static void write_vm(void *capture, uint64_t salted_image, const struct vm_layout *layout)
{
	tables_install_vm(capture_tables(capture), salted_image, layout);
}

static void write_verdict(void *capture, uint64_t key, enum sleep_verdict verdict)
{
	tables_install_verdict(capture_tables(capture), key, verdict);
}

struct answer_writer answers_writer_of(struct capture *capture)
{
	return (struct answer_writer){ write_rule, write_place,	  write_fact,
				       write_vm,   write_verdict, capture };
}
