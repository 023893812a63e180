/* The table of modes gives each one's sources, its view and the title of its reports. */
#include "profile/mode.h"

const char *const mode_names[MODE_COUNT] = { "locks", "offcpu", "oncpu", "wall" };

const struct mode_info mode_infos[MODE_COUNT] = {
	[MODE_LOCKS] = { SOURCE_WAITS | SOURCE_HOLDERS, VIEW_OF_LOCKS, "Waiting for locks" },
	[MODE_OFFCPU] = { SOURCE_OFFCPU, VIEW_OF_TIMES, "Time off the CPU" },
	[MODE_ONCPU] = { SOURCE_ONCPU, VIEW_OF_TIMES, "Time on the CPU" },
	[MODE_WALL] = { SOURCE_OFFCPU | SOURCE_ONCPU, VIEW_OF_TIMES, "Wall-clock time" },
};

enum mode mode_with_times(enum mode mode, enum source source)
{
	uint32_t wanted = source | (mode_shows_locks(mode) ? 0 : mode_infos[mode].sources);

	for (enum mode found = 0; found < MODE_COUNT; found++)
		if (mode_infos[found].sources == wanted)
			return found;
	return mode;
}
