/* Formats each number into a small buffer that is returned by value, so nothing is allocated. */
#include "analysis/quantity.h"

#include <inttypes.h>
#include <stdio.h>

struct quantity quantity_time(uint64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	struct quantity quantity;
	double value = ns;
	int unit = 0;

	for (; value >= 999.5 && unit < 3; unit++)
		value /= 1000;
	snprintf(quantity.text, sizeof(quantity.text), "%.*f %s", unit && value < 99.95, value,
		 units[unit]);
	return quantity;
}

struct quantity quantity_count(uint64_t count)
{
	struct quantity quantity = { 0 };
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	char *out = quantity.text;

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return quantity;
}

struct quantity quantity_share(uint64_t part, uint64_t whole)
{
	struct quantity quantity;
	double percent = whole ? 100.0 * part / whole : 0;

	if (part && percent <= 0.5)
		return (struct quantity){ "<1%" };
	if (part < whole && percent >= 99.5)
		return (struct quantity){ ">99%" };
	snprintf(quantity.text, sizeof(quantity.text), "%.0f%%", percent);
	return quantity;
}
