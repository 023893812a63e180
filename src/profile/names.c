/*
 * A demangled name is shortened in one pass, which skips or rewrites each group of brackets. The
 * hard part is to tell brackets from operators such as `<<` and `->`. A name whose brackets do not
 * match is left as it is.
 */
#include "profile/names.h"

#include <inttypes.h>
#include <string.h>

#define NESTING_LIMIT 256
#define RUST_HASH_LENGTH 19 /* "::h" and 16 digits */

static bool in_identifier(char c)
{
	return g_ascii_isalnum(c) || c == '_';
}

/* The length of an operator's name at `at`, whose symbols are no brackets; else 0. */
static size_t operator_length(const char *start, const char *at)
{
	static const char *const symbols[] = {
		"()", "[]", "<=>", "<<=", ">>=", "->*",	   "<<",	">>",
		"<=", ">=", "->",  "<",	  ">",	 " new[]", " delete[]", " ",
	};
	const size_t keyword = strlen("operator");

	if (strncmp(at, "operator", keyword) || (at > start && in_identifier(at[-1])))
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
		if (!strncmp(at + keyword, symbols[i], strlen(symbols[i])))
			return keyword + strlen(symbols[i]);
	return 0;
}

/* Just past the bracket that closes the one at `open`; NULL if none does. */
static const char *skip_group(const char *open)
{
	static const char openers[] = "(<[{", closers[] = ")>]}";
	char expected[NESTING_LIMIT];
	size_t depth = 0;

	for (const char *at = open; *at; at++) {
		size_t length = operator_length(open, at);
		const char *opener = strchr(openers, *at);

		if (length) {
			at += length - 1;
		} else if (at[0] == '-' && at[1] == '>') {
			at++;
		} else if (opener) {
			if (depth == NESTING_LIMIT)
				return NULL;
			expected[depth++] = closers[opener - openers];
		} else if (strchr(closers, *at)) {
			/* Inside other brackets, `<` and `>` may be comparisons. */
			while (*at != '>' && depth && expected[depth - 1] == '>')
				depth--;
			if (depth && expected[depth - 1] == *at) {
				if (!--depth)
					return at + 1;
			} else if (*at != '>') {
				return NULL;
			}
		}
	}
	return NULL;
}

static const char *skip_qualifiers(const char *at)
{
	static const char *const qualifiers[] = { " const", " volatile", " &&", " &" };

	for (size_t i = 0; i < G_N_ELEMENTS(qualifiers); i++)
		if (!strncmp(at, qualifiers[i], strlen(qualifiers[i])))
			at += strlen(qualifiers[i]);
	return at;
}

struct shortening {
	GString *out;
	size_t name_start; /* past the last space: what is before it may be a return type */
	bool in_operator;  /* "operator unsigned long" has spaces of its own */
	bool has_parameters;
	int depth;
};

static bool shorten_range(struct shortening *state, const char *start, const char *end);

/* Rust's `<Type as Trait>` and `<Type>` become `Type`. */
static bool append_self_type(struct shortening *state, const char *open, const char *past)
{
	struct shortening inner = { .out = g_string_new(NULL), .depth = state->depth + 1 };
	bool parsed = inner.depth < 8 && shorten_range(&inner, open + 1, past - 1);
	const char *trait = strstr(inner.out->str, " as ");

	if (trait)
		g_string_truncate(inner.out, trait - inner.out->str);
	if (inner.out->len)
		g_string_append(state->out, inner.out->str);
	else /* a tuple */
		g_string_append(state->out, "(..)");
	g_string_free(inner.out, true);
	return parsed;
}

/* Deals with the brackets from `open` to `past`. Returns where to go on, or NULL. */
static const char *shorten_group(struct shortening *state, const char *open, const char *past)
{
	GString *out = state->out;
	char before = out->len ? out->str[out->len - 1] : '\0';

	if (g_str_has_prefix(open, "(anonymous namespace)::"))
		return past + 2;
	if (g_str_has_prefix(open, "[abi:") || g_str_has_prefix(open, "[clone "))
		return past;
	if (g_str_has_prefix(open, "{lambda(")) {
		const char *number = skip_group(open + strlen("{lambda"));

		if (!number || number >= past)
			return NULL;
		g_string_append(out, "{lambda");
		g_string_append_len(out, number, past - number);
	} else if (*open == '<' && !before && *past == ':') {
		return append_self_type(state, open, past) ? past : NULL;
	} else if (*open == '<' && before && before != '.') {
		if (before == ':' && g_str_has_prefix(open, "<impl "))
			g_string_append(out, "<impl>");
		else if (before == ':' && out->len > 2 && out->str[out->len - 2] == ':')
			g_string_truncate(out, out->len - 2); /* Rust's function::<T> */
	} else if (*open == '(' && before != '.' && (before || state->depth)) {
		state->has_parameters = true;
		return skip_qualifiers(past);
	} else { /* an index, a closure, Go's (*Type) */
		g_string_append_len(out, open, past - open);
	}
	return past;
}

static bool shorten_range(struct shortening *state, const char *start, const char *end)
{
	for (const char *at = start; at < end;) {
		size_t length = operator_length(start, at);

		if (length) {
			g_string_append_len(state->out, at, length);
			state->in_operator = true;
			at += length;
		} else if (strchr("(<[{", *at)) {
			const char *past = skip_group(at);

			at = past && past <= end ? shorten_group(state, at, past) : NULL;
			if (!at)
				return false;
		} else if (*at == ' ' && (at[1] == '<' || g_str_has_prefix(at, " [clone "))) {
			at++;
		} else {
			g_string_append_c(state->out, *at);
			if (*at == ' ' && !state->in_operator && !state->has_parameters)
				state->name_start = state->out->len;
			at++;
		}
	}
	return true;
}

static size_t length_without_hash(const char *function)
{
	size_t length = strlen(function);

	if (length <= RUST_HASH_LENGTH)
		return length;

	const char *hash = function + length - RUST_HASH_LENGTH;

	if (g_str_has_prefix(hash, "::h") && !hash[3 + strspn(hash + 3, "0123456789abcdef")])
		return hash - function;
	return length;
}

char *name_shorten(const char *function)
{
	/* As in C, most names have nothing to lose. */
	if (!strpbrk(function, "(<[{ :"))
		return g_strdup(function);

	g_autoptr(GString) out = g_string_new(NULL);
	struct shortening state = { .out = out };

	if (!shorten_range(&state, function, function + length_without_hash(function)))
		return g_strdup(function);

	const char *name = out->str + (state.has_parameters ? state.name_start : 0);

	return g_strdup(*name ? name : function);
}

char *name_of_frame(const struct frame *frame, bool shorten)
{
	if (frame->function && *frame->function)
		return shorten ? name_shorten(frame->function) : g_strdup(frame->function);
	if (frame->module)
		return g_strdup_printf("%s+0x%" PRIx64, frame->module, frame->offset);
	return frame->offset ? g_strdup_printf("0x%" PRIx64, frame->offset) : g_strdup("[unknown]");
}

char *name_of_lock(const struct lock *lock)
{
	const char *name = lock->info.name;
	const char *in = strstr(name, " in ");

	if (!in)
		return strstr(name, "::") ? name_shorten(name) : g_strdup(name);

	const char *start = in + strlen(" in "),
		   *line = strstr(start, BEFORE_LINE) ?: strchr(start, 0);
	g_autofree char *whole = g_strndup(start, line - start), *function = name_shorten(whole);

	return g_strdup_printf("%.*s in %s%s", (int)(in - name), name, function, line);
}

char *name_of_type(const char *type, bool inferred)
{
	return g_strconcat(type, inferred ? "?" : "", NULL);
}

static bool is_named_by(const struct frame *frame, const char *text)
{
	const char *plus = strrchr(text, '+');
	size_t length = plus ? plus - text : 0;
	guint64 offset;

	if (frame->function && strstr(frame->function, text))
		return true;
	return plus && frame->module && strlen(frame->module) == length &&
	       !strncmp(text, frame->module, length) && !g_ascii_strncasecmp(plus, "+0x", 3) &&
	       g_ascii_string_to_unsigned(plus + 3, 16, 0, UINT64_MAX, &offset, NULL) &&
	       offset == frame->offset;
}

char *name_of_match(const GPtrArray *texts, const struct frame *const *frames, size_t depth,
		    bool *used)
{
	const struct frame *matched = NULL, *caller = NULL;

	for (size_t i = 0; i < depth; i++) {
		for (guint t = 0; t < texts->len; t++) {
			if (!is_named_by(frames[i], texts->pdata[t]))
				continue;
			matched = matched ? matched : frames[i];
			if (used)
				used[t] = true;
		}
		if (matched && !caller && !frames[i]->plumbing && frames[i]->kind != FRAME_KERNEL)
			caller = frames[i];
	}
	return matched ? name_of_frame(caller ? caller : matched, false) : NULL;
}
