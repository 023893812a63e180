/* What a long trace keeps of processes. The events are made up; the processes and files are real.
 */
#include <sys/wait.h>
#include <unistd.h>

#include "resolve/processes.h"
#include "tests/unit/builder.h"

struct scene {
	struct symbols *symbols;
	struct processes *processes;
	uint64_t now_ns;
};

static struct scene scene_begin(void)
{
	struct symbols *symbols = symbols_create(&(struct symbols_options){ 0 });

	return (struct scene){ symbols, processes_create(symbols, FOLLOW_ALL), SECOND };
}

static void scene_end(struct scene *scene)
{
	processes_destroy(scene->processes);
	symbols_destroy(scene->symbols);
}

static void tell(struct scene *scene, struct sideband_event event)
{
	event.time_ns = scene->now_ns;
	processes_update(scene->processes, &event);
}

static void let_seconds_pass(struct scene *scene, int seconds)
{
	while (seconds--)
		processes_sweep(scene->processes, scene->now_ns += SECOND);
}

static uint64_t serial_of(struct scene *scene, uint32_t pid)
{
	return processes_find(scene->processes, pid, scene->now_ns)->serial;
}

static void test_a_process_whose_exit_was_lost_is_forgotten(void)
{
	struct scene scene = scene_begin();
	uint64_t serial;
	int gate[2];
	pid_t child;
	char byte;

	g_assert_no_errno(pipe(gate));
	g_assert_no_errno(child = fork());
	close(gate[!child]);
	if (!child)
		_exit(read(gate[0], &byte, 1) < 0);
	tell(&scene, (struct sideband_event){
			     .kind = SIDEBAND_FORK, .pid = child, .parent_pid = getpid() });
	serial = serial_of(&scene, child);
	let_seconds_pass(&scene, 5);
	g_assert_cmpuint(serial_of(&scene, child), ==, serial);

	close(gate[1]);
	g_assert_no_errno(waitpid(child, NULL, 0));
	tell(&scene, (struct sideband_event){ .kind = SIDEBAND_LOST });
	let_seconds_pass(&scene, 5);
	g_assert_cmpuint(serial_of(&scene, child), !=, serial);
	scene_end(&scene);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(a_process_whose_exit_was_lost_is_forgotten);
	return g_test_run();
}
