/*
 * Strips the suffixes of compilers, and runs libiberty's demanglers for Rust and C++. Symbols are
 * untrusted, so the length of the input and of the output are both bounded. A symbol that cannot be
 * demangled stays as it is.
 */
#include "symbols/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

/* Back references let a short symbol stand for an exponentially long name. */
#define MAX_NAME_BYTES 16384
/* libiberty refuses a C++ symbol over 1 KB, to spare the stack. This much needs under 1 MB. */
#define MAX_CXX_SYMBOL_BYTES 4096
#define BASE_62_DIGITS G_CSET_DIGITS G_CSET_a_2_z G_CSET_A_2_Z
#define MAX_BINDER_DIGITS 2

struct output {
	GString *text;
	jmp_buf too_long;
};

typedef int (*demangler)(const char *symbol, int options, demangle_callbackref put, void *output);

bool demangle_is_mangled(const char *symbol)
{
	return g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R");
}

static void put(const char *text, size_t size_bytes, void *context)
{
	struct output *output = context;

	if (output->text->len + size_bytes > MAX_NAME_BYTES)
		longjmp(output->too_long, 1);
	g_string_append_len(output->text, text, size_bytes);
}

static bool run(demangler demangle, const char *symbol, int options, GString *text)
{
	struct output output = { .text = g_string_truncate(text, 0) };

	if (setjmp(output.too_long))
		return false;
	return demangle(symbol, options, put, &output);
}

/*
 * In Rust's v0 names, "FG" or "DG" and a number bind that many lifetimes, and libiberty counts
 * through them even where it prints nothing. Zero what looks like a large number. It is nearly
 * always part of a hash, which is not shown; if it is shown, the name is no longer true.
 */
static bool run_rust(const char *symbol, GString *text)
{
	g_autofree char *copy = g_strdup(symbol);
	bool changed = false;

	for (char *at = copy; copy[1] == 'R' && (at = strchr(at + 1, 'G'));) {
		size_t digits = strspn(at + 1, BASE_62_DIGITS);

		if (strchr("FD", at[-1]) && digits > MAX_BINDER_DIGITS && at[digits + 1] == '_') {
			memset(at + 1, '0', digits);
			changed = true;
		}
	}
	return run(rust_demangle_callback, copy, 0, text) && !(changed && strstr(text->str, "G0"));
}

static bool run_cxx(const char *symbol, GString *text)
{
	return strlen(symbol) <= MAX_CXX_SYMBOL_BYTES &&
	       run(cplus_demangle_v3_callback, symbol,
		   DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT, text);
}

/* Takes `symbol`. Rust goes first, as its legacy names are valid C++ ones too. */
static char *demangle(char *symbol)
{
	g_autoptr(GString) text = g_string_new(NULL);

	if (!demangle_is_mangled(symbol) || !(run_rust(symbol, text) || run_cxx(symbol, text)))
		return symbol;
	g_free(symbol);
	return g_strdup(text->str);
}

/* Other dots stay: they are part of Go's names and of Rust's legacy ones. */
static bool is_compiler_suffix(const char *dot)
{
	static const char *const words[] = {
		"cold", "isra",	      "constprop", "part",	  "lto_priv",
		"llvm", "localalias", "__uniq",	   "specialized", "abi0",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
		size_t length = strlen(words[i]);

		if (!strncmp(dot + 1, words[i], length) &&
		    (dot[length + 1] == '.' || !dot[length + 1]))
			return dot[-1] != '.' && dot[length + 1 + !!dot[length + 1]] != '.';
	}
	return false;
}

static char *strip(const char *symbol)
{
	char *name;

	/* glibc's private aliases of its own functions. */
	if (g_str_has_prefix(symbol, "__GI_"))
		symbol += strlen("__GI_");
	name = g_strndup(symbol, MIN(strcspn(symbol, "@"), MAX_NAME_BYTES));
	for (char *dot = name; *dot && (dot = strchr(dot + 1, '.'));)
		if (is_compiler_suffix(dot))
			*dot = '\0';
	return name;
}

/* Compilers number the static variables and functions that share a name: "lock.0". */
static char *strip_number(char *name)
{
	char *dot = strrchr(name, '.');

	if (dot && dot != name && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")])
		*dot = '\0';
	return name;
}

char *demangle_function(const char *symbol)
{
	char *name = strip(symbol);

	return demangle(demangle_is_mangled(name) ? strip_number(name) : name);
}

char *demangle_variable(const char *symbol)
{
	return demangle(strip_number(strip(symbol)));
}
