/*
 * Lists the relocations of a module's GOT by slot. A PLT stub is decoded to find the slot that it
 * jumps through.
 */
#include "symbols/imports.h"

#include "symbols/code.h"
#include "symbols/sorted.h"

static const char *const stub_sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

struct imports {
	struct range stubs[G_N_ELEMENTS(stub_sections)];
	GArray *slots; /* of struct import; NULL until needed */
};

static struct range section_range(struct module *module, const char *name)
{
	Elf_Scn *section = image_section(module_image(module), name);
	GElf_Shdr header;

	if (!section || !gelf_getshdr(section, &header))
		return (struct range){ 0 };
	return (struct range){ header.sh_addr, header.sh_addr + header.sh_size };
}

static struct imports *imports_of(struct module *module)
{
	if (!module->imports) {
		module->imports = g_new0(struct imports, 1);
		for (size_t i = 0; i < G_N_ELEMENTS(stub_sections); i++)
			module->imports->stubs[i] = section_range(module, stub_sections[i]);
	}
	return module->imports;
}

void imports_destroy(struct imports *imports)
{
	g_clear_pointer(&imports->slots, g_array_unref);
	g_free(imports);
}

static void add_relocations(struct module *module, const char *section_name, GArray *slots)
{
	Elf_Data *relocations = image_data(image_section(module->image, section_name));
	Elf_Scn *table = image_section_of_type(module->image, SHT_DYNSYM);
	Elf_Data *symbols = image_data(table);
	struct range got = section_range(module, ".got");
	GElf_Shdr header;
	GElf_Rela entry;

	if (!relocations || !symbols || !gelf_getshdr(table, &header))
		return;
	for (int i = 0; gelf_getrela(relocations, i, &entry); i++) {
		struct import import = { .slot = entry.r_offset };
		uint32_t type = GELF_R_TYPE(entry.r_info);
		GElf_Sym symbol;

		if (type == ARCH_RELOCATION_RELATIVE && import.slot >= got.start &&
		    import.slot < got.end)
			import.address = entry.r_addend;
		else if ((type == ARCH_RELOCATION_PLT || type == ARCH_RELOCATION_GOT) &&
			 gelf_getsym(symbols, GELF_R_SYM(entry.r_info), &symbol))
			import.name =
				elf_strptr(module->image->elf, header.sh_link, symbol.st_name);
		if (import.name || import.address)
			g_array_append_val(slots, import);
	}
}

const struct import *imports_at_slot(struct module *module, uint64_t slot)
{
	struct imports *imports = imports_of(module);
	const struct import *import;
	guint count;

	if (!imports->slots) {
		imports->slots = g_array_new(FALSE, FALSE, sizeof(struct import));
		add_relocations(module, ".rela.plt", imports->slots);
		add_relocations(module, ".rela.dyn", imports->slots);
		g_array_sort(imports->slots, sorted_compare);
	}
	count = sorted_count_up_to(imports->slots, slot);
	if (!count)
		return NULL;
	import = &g_array_index(imports->slots, struct import, count - 1);
	return import->slot == slot ? import : NULL;
}

bool imports_is_stub(struct module *module, uint64_t address)
{
	const struct range *stubs = imports_of(module)->stubs;

	for (size_t i = 0; i < G_N_ELEMENTS(stub_sections); i++)
		if (address >= stubs[i].start && address < stubs[i].end)
			return true;
	return false;
}

uint64_t imports_resolver_slot(struct module *module, uint64_t address)
{
	struct range lazy_stubs = imports_of(module)->stubs[0];

	if (address < lazy_stubs.start || address >= lazy_stubs.end)
		return 0;
	return section_range(module, ".got.plt").start + ARCH_RESOLVER_SLOT_OFFSET;
}

const struct import *imports_at_stub(struct module *module, uint64_t address)
{
	struct instruction instruction;

	if (!imports_is_stub(module, address))
		return NULL;
	/* The jump may follow a landing pad and, with mold, the loading of an index. */
	for (int i = 0; i < 3 && code_decode(module, address, &instruction); i++) {
		if (instruction.operation == OP_JUMP_SLOT)
			return imports_at_slot(module, instruction.value);
		if (instruction.operation != OP_LANDING_PAD && instruction.operation != OP_OTHER)
			break;
		address += instruction.size_bytes;
	}
	return NULL;
}
