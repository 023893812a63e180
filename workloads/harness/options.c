#include "workload.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_SECONDS 5
#define MIN_SECONDS 0.01
#define MAX_SECONDS 86400

__attribute__((noreturn, format(printf, 1, 2))) static void usage_error(const char *format, ...)
{
	va_list args;

	fprintf(stderr, "%s: ", program_invocation_short_name);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputs("; see --help\n", stderr);
	exit(2);
}

static void print_help(const struct workload *workload)
{
	printf("Usage: %s [-d SECONDS] [-t THREADS]%s\n", program_invocation_short_name,
	       workload->modes ? " [-m MODE]" : "");
	printf("Shows %s.\n\n", workload->shows);
	printf("  -d SECONDS  how long to run (default %d)\n", DEFAULT_SECONDS);
	printf("  -t THREADS  number of %s (default %d)\n", workload->threads_are,
	       workload->threads);
	if (!workload->modes)
		return;
	printf("  -m MODE     one of:");
	for (int i = 0; workload->modes[i]; i++)
		printf(" %s", workload->modes[i]);
	printf(" (default %s)\n", workload->modes[0]);
}

static uint64_t parse_duration_ns(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	/* Written so that NaN fails too. */
	if (*end || !(seconds >= MIN_SECONDS && seconds <= MAX_SECONDS))
		usage_error("-d needs seconds from %g to %d, not '%s'", MIN_SECONDS, MAX_SECONDS,
			    text);
	return (uint64_t)(seconds * 1e9);
}

static int parse_threads(const char *text, const struct workload *workload)
{
	int least = workload->min_threads ? workload->min_threads : 1;
	char *end;
	long threads = strtol(text, &end, 10);

	if (*end || threads < least || threads > WORKLOAD_MAX_THREADS)
		usage_error("-t needs a whole number from %d to %d, not '%s'", least,
			    WORKLOAD_MAX_THREADS, text);
	return (int)threads;
}

static int parse_mode(const char *text, const struct workload *workload)
{
	for (int i = 0; workload->modes && workload->modes[i]; i++) {
		if (strcmp(text, workload->modes[i]) == 0)
			return i;
	}
	usage_error("-m: there is no mode '%s'", text);
}

struct options options_parse(int argc, char **argv, const struct workload *workload)
{
	static const struct option long_options[] = { { "help", no_argument, NULL, 'h' }, { 0 } };
	struct options options = { .duration_ns = DEFAULT_SECONDS * 1000000000ULL,
				   .threads = workload->threads };
	int option;

	while ((option = getopt_long(argc, argv, ":d:t:m:h", long_options, NULL)) != -1) {
		switch (option) {
		case 'd':
			options.duration_ns = parse_duration_ns(optarg);
			break;
		case 't':
			options.threads = parse_threads(optarg, workload);
			break;
		case 'm':
			options.mode = parse_mode(optarg, workload);
			break;
		case 'h':
			print_help(workload);
			exit(0);
		case ':':
			usage_error("-%c needs a value", optopt);
		default:
			if (optopt)
				usage_error("unknown option '-%c'", optopt);
			usage_error("unknown option '%s'", argv[optind - 1]);
		}
	}
	if (optind < argc)
		usage_error("unexpected argument '%s'", argv[optind]);
	return options;
}
