/* Embeds the HTML report's page, style and scripts in the program. */
#include "web/assets.h"

/* The compiler does not list these files as dependencies, so the Makefile does. */
#define EMBED(name, extension)                                                                     \
	__asm__(".pushsection .rodata\n"                                                           \
		".globl asset_" #name "_" #extension "\n"                                          \
		"asset_" #name "_" #extension ":\n"                                                \
		".incbin \"src/web/" #name "." #extension "\"\n"                                   \
		".byte 0\n"                                                                        \
		".popsection")

EMBED(theme, css);
EMBED(flame, css);
EMBED(report, css);
EMBED(report, html);
EMBED(elements, js);
EMBED(flame, js);
EMBED(svg, js);
EMBED(charts, js);
EMBED(waitfor, js);
EMBED(table, js);
EMBED(places, js);
EMBED(owners, js);
EMBED(address, js);
EMBED(detail, js);
EMBED(spikes, js);
EMBED(holds, js);
EMBED(report, js);
