/*
 * Any bytes as the functions of a program without call frame information. Call sites are decoded,
 * tail calls followed, and unwind rules worked out from the code.
 */
#include "symbols/code.h"
#include "tests/fuzz/input.h"
#include "tests/fuzz/process.h"

#define FUNCTIONS 8
#define FUNCTION_BYTES 32
#define LOADED_AT 0x10000
#define MOST_DEPTH 4
#define NAMES "\0.symtab\0.strtab\0.text\0abcdefgh"
#define FIRST_FUNCTION_NAME 23 /* each is the end of the one before */

struct program {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	Elf64_Shdr sections[4];
	Elf64_Sym symbols[1 + FUNCTIONS];
	uint8_t code[FUNCTIONS * FUNCTION_BYTES];
	char names[sizeof(NAMES)];
};

#define AT(member) offsetof(struct program, member)
#define HOLDING(member) .sh_offset = AT(member), .sh_size = sizeof(((struct program *)0)->member)

static GBytes *program_of(const uint8_t *code, size_t size_bytes)
{
	static const struct program empty = {
		.header = { .e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_DYN, .e_machine = ARCH_ELF_MACHINE, .e_version = EV_CURRENT,
			    .e_phoff = AT(segment), .e_shoff = AT(sections),
			    .e_ehsize = sizeof(Elf64_Ehdr), .e_phentsize = sizeof(Elf64_Phdr),
			    .e_phnum = 1, .e_shentsize = sizeof(Elf64_Shdr), .e_shnum = 4,
			    .e_shstrndx = 2 },
		.segment = { PT_LOAD, PF_R | PF_X, .p_filesz = AT(names), .p_memsz = AT(names) },
		.sections = {
			[1] = { 1, SHT_SYMTAB, HOLDING(symbols), .sh_link = 2, .sh_info = 1,
				.sh_entsize = sizeof(Elf64_Sym) },
			[2] = { 9, SHT_STRTAB, HOLDING(names) },
			[3] = { 17, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, AT(code), HOLDING(code) },
		},
		.names = NAMES,
	};
	struct program program = empty;

	memcpy(program.code, code, MIN(size_bytes, sizeof(program.code)));
	for (size_t i = 0; i < FUNCTIONS; i++)
		program.symbols[1 + i] = (Elf64_Sym){
			.st_name = FIRST_FUNCTION_NAME + i,
			.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
			.st_shndx = 3,
			.st_value = AT(code) + i * FUNCTION_BYTES,
			.st_size = FUNCTION_BYTES,
		};
	return g_bytes_new(&program, sizeof(program));
}

/* As if the code before `frame` had called each function. */
static void name_callees(struct space *space, uint64_t frame)
{
	for (size_t i = 0; i < FUNCTIONS; i++) {
		uint64_t leaf = LOADED_AT + AT(code) + i * FUNCTION_BYTES;
		struct code_address places[] = { space_locate(space, leaf | FRAME_EXACT),
						 space_locate(space, frame) };
		g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));

		space_symbolize(space, places, G_N_ELEMENTS(places), frames);
		g_assert_cmpuint(frames->len, >=, G_N_ELEMENTS(places));
		g_assert_nonnull(g_array_index(frames, struct frame, 0).function);
	}
}

static void unwind(struct space *space, uint64_t frame, const struct stack_copy *stack)
{
	g_autoptr(GArray) places = g_array_new(false, false, sizeof(struct code_address));
	struct cursor from = { .frame = frame, .sp = stack->address, .fp = stack->address + 16 };

	space_unwind(space, from, stack, MOST_DEPTH, places, (struct unwind_help){ 0 });
	g_assert_true(places->len >= 1 && places->len <= MOST_DEPTH);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
	g_autoptr(GBytes) program = program_of(data, size_bytes);
	struct space *space = process_begin((struct process_files){ .mapped_file = program });
	struct stack_copy stack = { 0x7000, size_bytes, data };
	struct instruction instruction;

	space_map(space, &(struct mapping){ LOADED_AT, LOADED_AT + sizeof(struct program),
					    .inode = 1, .path = "/program" });
	for (size_t at = 0; at < MIN(size_bytes, AT(names) - AT(code)); at++) {
		uint64_t address = LOADED_AT + AT(code) + at;

		if (!arch_decode(data + at, size_bytes - at, address, &instruction))
			continue;
		g_assert_true(instruction.size_bytes && instruction.size_bytes <= size_bytes - at);
		at += instruction.size_bytes - 1;
		if (instruction.operation == OP_CALL || instruction.operation == OP_CALL_SLOT) {
			name_callees(space, address + instruction.size_bytes - 1);
			unwind(space, address + instruction.size_bytes - 1, &stack);
		} else if (instruction.operation == OP_SYSCALL) {
			unwind(space, (address + instruction.size_bytes) | FRAME_EXACT, &stack);
		}
	}
	process_end(space);
	return 0;
}
