/*
 * Finds the line of an instruction in a code object's table of lines. Each of its three formats, of
 * 3.9, of 3.10 and of later versions, is a list of steps that is walked from the first line.
 */
#include "runtimes/cpython/cpython_vm.h"

#define INSTRUCTION_BYTES 2

/* 3.9: each pair moves to the start of a line, by bytes of code and by lines. */
static uint32_t line_by_starts(const uint8_t *table, size_t size_bytes, uint32_t line,
			       uint64_t wanted)
{
	for (uint64_t at = 0, start = 0; at + 1 < size_bytes; at += 2) {
		start += table[at];
		if (start > wanted)
			break;
		line += (int8_t)table[at + 1];
	}
	return line;
}

/* 3.10: each pair is the length of a range of code, and the step to its line. */
static uint32_t line_by_ranges(const uint8_t *table, size_t size_bytes, uint32_t line,
			       uint64_t wanted)
{
	for (uint64_t at = 0, end = 0; at + 1 < size_bytes; at += 2) {
		bool has_line = (int8_t)table[at + 1] != INT8_MIN;

		end += table[at];
		line += has_line ? (int8_t)table[at + 1] : 0;
		if (wanted < end)
			return has_line ? line : 0;
	}
	return 0;
}

/*
 * The first byte of a location has its top bit set, then its form, then its instructions less one.
 */
#define LOCATION_START 0x80
#define FORM_SAME_LINE 10
#define FORM_NO_COLUMNS 13
#define FORM_NONE 15

/* Six bits to a byte, the lowest first; and the lowest bit of all is the sign. */
static int32_t read_step(const uint8_t *at, const uint8_t *end)
{
	uint32_t number = 0;

	for (uint32_t shift = 0; at < end && shift < 30; shift += 6) {
		number |= (uint32_t)(*at & 0x3f) << shift;
		if (!(*at++ & 0x40))
			break;
	}
	return number & 1 ? -(int32_t)(number >> 1) : (int32_t)(number >> 1);
}

static uint32_t line_by_locations(const uint8_t *table, size_t size_bytes, uint32_t line,
				  uint64_t wanted)
{
	for (uint64_t at = 0, end = 0; at < size_bytes; at++) {
		uint32_t form = table[at] >> 3 & 0xf;

		if (!(table[at] & LOCATION_START))
			continue;
		if (form >= FORM_SAME_LINE && form < FORM_NO_COLUMNS)
			line += form - FORM_SAME_LINE;
		else if (form >= FORM_NO_COLUMNS && form < FORM_NONE)
			line += read_step(table + at + 1, table + size_bytes);
		end += (table[at] & 0x7) + 1;
		if (wanted < end)
			return form == FORM_NONE ? 0 : line;
	}
	return 0;
}

uint32_t cpython_line_at(uint32_t version, const uint8_t *table, size_t size_bytes,
			 uint32_t first_line, int32_t instruction)
{
	uint64_t byte = (uint64_t)instruction * INSTRUCTION_BYTES;

	if (instruction < 0)
		return first_line;
	if (version == 9)
		return line_by_starts(table, size_bytes, first_line, byte);
	if (version == 10)
		return line_by_ranges(table, size_bytes, first_line, byte);
	return line_by_locations(table, size_bytes, first_line, instruction);
}
