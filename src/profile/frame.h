/* A frame is a symbolized place in a program, and a stack is a list of frames. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The function of the last frame of a stack that does not reach its thread's start. */
#define FRAME_TRUNCATED "[truncated]"

/* The function of the frame between a signal's handler and what it has interrupted. */
#define FRAME_SIGNAL "[signal]"

/* The module of code that is in no file. */
#define FRAME_GENERATED "[jit]"

/* The packages of Go's own library, whose names those of Java may share. */
#define GO_STANDARD_FUNCTIONS                                                                               \
	"bufio.* compress/* context.* crypto/* database/sql* encoding/* fmt.* internal/* io.* log.* log/* " \
	"net.* net/* os.* os/* reflect.* runtime/* sync.* syscall.* time.* vendor/*"

/* Whose code it is. */
enum frame_kind {
	FRAME_NATIVE, /* user space's machine code, generated or from a file */
	FRAME_KERNEL,
	FRAME_PYTHON,
	FRAME_JAVA,
	FRAME_JAVASCRIPT,
	FRAME_KIND_COUNT
};

extern const char *const frame_kind_names[FRAME_KIND_COUNT];

/* The strings come from traced programs: any bytes but NUL. NULL, or line 0, is unknown. */
struct frame {
	const char *function; /* demangled, whole */
	const char *module;   /* the file's base name; "kernel" for the kernel's own code */
	const char *file;
	uint64_t offset; /* the address in the module's ELF file; with no module, in memory */
	uint32_t line;
	enum frame_kind kind;
	bool inlined;  /* into the next frame */
	bool plumbing; /* in a lock, a system library or the kernel's entry: never a "caller" */
	const char *build_id; /* of its module, in hexadecimal. Recordings do not keep it. */
};

/* Whether it is a function of Python, Java or JavaScript. Its module is then that in brackets. */
static inline bool frame_is_managed(const struct frame *frame)
{
	return frame->kind > FRAME_KERNEL;
}

/* Whether it is in code that a runtime has generated or interprets, and that is in no file. */
bool frame_is_generated(const struct frame *frame);
bool frame_is_of_library(const struct frame *frame);

/* Leaf first, so kernel frames come before user frames. An unknown stack has depth 0. */
struct stack {
	uint32_t depth;
	const struct frame *frames[];
};

/* For stacks of one profile. The order is of their contents, not of when they were first seen. */
int stack_compare(const struct stack *a, const struct stack *b);
