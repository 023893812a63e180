/*
 * What a long trace keeps of processes. The events are made up; the processes and files are real.
 */
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "resolve/catalog/processes.h"
#include "tests/unit/builder.h"

#define PLUGIN_ADDRESS 0x10000
#define PLUGIN_BYTES 4096
#define RELOADS 20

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

static guint count_descriptors(void)
{
	g_autoptr(GDir) folder = g_dir_open("/proc/self/fd", 0, NULL);
	guint count = 0;

	while (g_dir_read_name(folder))
		count++;
	return count;
}

/* Each is a new file, which is deleted once it is mapped. */
static void load_plugin(struct scene *scene)
{
	g_autofree char *path = NULL;
	int fd = g_file_open_tmp("plugin-XXXXXX", &path, NULL);
	struct stat file;

	g_assert_no_errno(ftruncate(fd, PLUGIN_BYTES));
	g_assert_no_errno(fstat(fd, &file));
	close(fd);
	tell(scene, (struct sideband_event){ .kind = SIDEBAND_MAP,
					     .pid = getpid(),
					     .mapping = { .start = PLUGIN_ADDRESS,
							  .end = PLUGIN_ADDRESS + PLUGIN_BYTES,
							  .device = file.st_dev,
							  .inode = file.st_ino,
							  .path = path } });
	unlink(path);
}

static guint descriptors_after_reloads(struct scene *scene)
{
	for (int i = 0; i < RELOADS; i++)
		load_plugin(scene);
	let_seconds_pass(scene, 5);
	return count_descriptors();
}

static void test_libraries_that_were_replaced_do_not_pile_up(void)
{
	struct scene scene = scene_begin();
	guint without_plugin, with_plugin;

	processes_find(scene.processes, getpid(), scene.now_ns);
	without_plugin = count_descriptors();
	with_plugin = descriptors_after_reloads(&scene);
	g_assert_cmpuint(with_plugin, >, without_plugin);
	g_assert_cmpuint(descriptors_after_reloads(&scene), ==, with_plugin);
	scene_end(&scene);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD_TEST(a_process_whose_exit_was_lost_is_forgotten);
	ADD_TEST(libraries_that_were_replaced_do_not_pile_up);
	return g_test_run();
}
