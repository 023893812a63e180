/*
 * libdw evaluates the call frame information at an address, and this turns the result into a rule
 * that the kernel side can apply. .eh_frame is tried first, and .debug_frame is loaded only if that
 * has nothing.
 */
#include "symbols/cfi.h"

#include <dwarf.h>
#include <stdlib.h>

#include "symbols/debug_file.h"
#include "symbols/frame_layout.h"
#include "symbols/sorted.h"

struct cfi {
	Dwarf_CFI *eh_frame;
	struct image *debug_frame;
	bool looked_for_debug_frame;
	GArray *functions; /* of struct range; NULL until needed */
};

static struct cfi *cfi_of(struct module *module)
{
	if (!module->cfi) {
		module->cfi = g_new0(struct cfi, 1);
		if (module_image(module))
			module->cfi->eh_frame = dwarf_getcfi_elf(module->image->elf);
	}
	return module->cfi;
}

void cfi_destroy(struct cfi *cfi)
{
	if (cfi->eh_frame)
		dwarf_cfi_end(cfi->eh_frame);
	image_close(cfi->debug_frame);
	g_clear_pointer(&cfi->functions, g_array_unref);
	g_free(cfi);
}

static bool has_debug_frame(const struct image *image)
{
	return image_section(image, ".debug_frame") || image_section(image, ".zdebug_frame");
}

static Dwarf_CFI *debug_frame(struct module *module)
{
	struct cfi *cfi = cfi_of(module);
	struct image *image = module->image;

	/* Go's does not say where the frame pointer is saved, and runs over its stack switches. */
	if (!cfi->looked_for_debug_frame && !image_section(image, ".go.buildinfo")) {
		if (!has_debug_frame(image))
			image = debug_file_local(module);
		if (has_debug_frame(image))
			cfi->debug_frame = image_open_dwarf(image, DWARF_FRAMES,
							    &module->symbols->dwarf_budget_bytes);
	}
	cfi->looked_for_debug_frame = true;
	return cfi->debug_frame ? dwarf_getcfi(cfi->debug_frame->dwarf) : NULL;
}

/* The linker's expression for a whole PLT: one more word from some offset in each entry on. */
static bool is_plt_expression(const Dwarf_Op *ops, size_t count)
{
	return count == 9 && ops[0].atom == DW_OP_breg0 + ARCH_DWARF_SP &&
	       ops[1].atom == DW_OP_breg0 + ARCH_DWARF_PC && ops[2].atom == DW_OP_lit15 &&
	       ops[5].atom == DW_OP_ge;
}

static enum rule_kind read_cfa(Dwarf_Frame *frame, uint64_t address, int64_t *offset)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) || !count)
		return RULE_CUT;
	if (count == 1 && ops[0].atom == DW_OP_bregx) {
		*offset = ops[0].number2;
		if (ops[0].number == ARCH_DWARF_SP)
			return RULE_SP;
		return ops[0].number == ARCH_DWARF_FP ? RULE_FP : RULE_CUT;
	}
	*offset = ops[0].number;
	if (count == 2 && ops[0].atom == DW_OP_breg0 + ARCH_DWARF_FP && ops[1].atom == DW_OP_deref)
		return RULE_FP_INDIRECT;
	if (count == 3 && ops[0].atom == DW_OP_breg0 + ARCH_DWARF_SP &&
	    ops[1].atom == DW_OP_deref && ops[2].atom == DW_OP_plus_uconst &&
	    ops[2].number == ARCH_WORD_BYTES)
		return RULE_SP_INDIRECT;
	if (!is_plt_expression(ops, count))
		return RULE_CUT;
	if ((int)(address % ARCH_PLT_ENTRY_BYTES) >= ops[4].atom - DW_OP_lit0)
		*offset = ops[0].number + ARCH_WORD_BYTES;
	return RULE_SP;
}

enum saved {
	SAVED_UNDEFINED,
	SAVED_NEAR_CFA,
	SAVED_IN_LINK,
	SAVED_OTHERWISE,
};

static enum saved read_saved(Dwarf_Frame *frame, int number, int64_t *offset)
{
	Dwarf_Op storage[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, number, storage, &ops, &count))
		return SAVED_OTHERWISE;
	if (!count && ops)
		return SAVED_UNDEFINED;
	if (count ? count == 1 && ops[0].atom == DW_OP_regx && ops[0].number == ARCH_DWARF_LINK
		  : number == ARCH_DWARF_LINK)
		return SAVED_IN_LINK;
	if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
		return SAVED_OTHERWISE;
	*offset = ops[1].number;
	return SAVED_NEAR_CFA;
}

static struct rule convert(Dwarf_Frame *frame, uint64_t address)
{
	struct frame_layout layout = { 0 };
	bool is_signal = false;
	int pc = dwarf_frame_info(frame, NULL, NULL, &is_signal);
	enum saved saved_pc = read_saved(frame, pc, &layout.return_offset);
	struct rule rule;

	if (is_signal)
		return (struct rule){ .kind = RULE_SIGNAL };
	if (saved_pc == SAVED_UNDEFINED)
		return (struct rule){ .kind = RULE_END };
	layout.kind = read_cfa(frame, address, &layout.cfa_offset);
	read_saved(frame, ARCH_DWARF_FP, &layout.fp_offset);
	if (layout.kind == RULE_CUT || saved_pc == SAVED_OTHERWISE ||
	    !frame_layout_to_rule(layout, &rule))
		return (struct rule){ .kind = RULE_CUT };
	return rule;
}

static bool look_up(Dwarf_CFI *table, uint64_t address, struct rule *rule)
{
	Dwarf_Frame *frame;

	if (!table || dwarf_cfi_addrframe(table, address, &frame))
		return false;
	*rule = convert(frame, address);
	free(frame);
	return true;
}

bool cfi_rule(struct module *module, uint64_t address, struct rule *rule)
{
	return look_up(cfi_of(module)->eh_frame, address, rule) ||
	       look_up(debug_frame(module), address, rule);
}

/* Compilers give addresses as 32-bit distances; the encoding is the augmentation's last byte. */
static bool has_usual_encoding(const Dwarf_CIE *cie)
{
	return cie->augmentation_data_size && g_str_has_suffix(cie->augmentation, "R") &&
	       cie->augmentation_data[cie->augmentation_data_size - 1] ==
		       (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

/* libdw tells the extent of a row but not of its function, so list the entries themselves. */
static void list_functions(struct module *module, GArray *functions)
{
	Elf_Scn *section = image_section(module->image, ".eh_frame");
	g_autoptr(GHashTable) usual = g_hash_table_new(NULL, NULL);
	Elf_Data *data = image_data(section);
	Dwarf_CFI_Entry entry;
	GElf_Shdr header;
	const unsigned char *ident;

	if (!data || !module->is_native || !gelf_getshdr(section, &header))
		return;
	ident = (unsigned char *)elf_getident(module->image->elf, NULL);
	for (Dwarf_Off at = 0, next; !dwarf_next_cfi(ident, data, true, at, &next, &entry);
	     at = next) {
		struct range range;
		int32_t fields[2];

		if (dwarf_cfi_cie_p(&entry)) {
			if (has_usual_encoding(&entry.cie))
				g_hash_table_add(usual, GSIZE_TO_POINTER(at));
			continue;
		}
		if (entry.fde.end - entry.fde.start < (ptrdiff_t)sizeof(fields) ||
		    !g_hash_table_contains(usual, GSIZE_TO_POINTER(entry.fde.CIE_pointer)))
			continue;
		memcpy(fields, entry.fde.start, sizeof(fields));
		range.start =
			header.sh_addr + (entry.fde.start - (uint8_t *)data->d_buf) + fields[0];
		range.end = range.start + (uint32_t)fields[1];
		g_array_append_val(functions, range);
	}
	g_array_sort(functions, sorted_compare);
}

bool cfi_function(struct module *module, uint64_t address, struct range *function)
{
	struct cfi *cfi = cfi_of(module);
	const struct range *found;

	if (!cfi->functions) {
		cfi->functions = g_array_new(FALSE, FALSE, sizeof(struct range));
		list_functions(module, cfi->functions);
	}
	found = sorted_find(cfi->functions, address);
	if (found)
		*function = *found;
	return found;
}
