/* Holds the log of --switch-on and --switch-off, which hooks/switch_calls.bpf.c writes. */
#include "bpf/core/switches.h"

struct switches switches = { 0 };

GLOBAL __u64 switches_on_ns(__u64 time_ns)
{
	return switches_read_on_ns(&switches, time_ns);
}
