/*
 * Only in the static build. It must load no library of the machine that it is copied to: those
 * belong to another glibc, and would crash it.
 */
#include <nss.h>
#include <stddef.h>

void *refuse_library(const char *name, int flags) __asm__("__wrap_dlopen");
int static_no_tls(void);

/* The files are built into glibc. Any other source in nsswitch.conf is a library. */
static void __attribute__((constructor)) use_only_files(void)
{
	__nss_configure_lookup("passwd", "files");
	__nss_configure_lookup("hosts", "files");
}

void *refuse_library(const char *name, int flags)
{
	(void)name;
	(void)flags;
	return NULL;
}

/* Stands for every GnuTLS function. libmicrohttpd calls two, at start and exit, and goes on. */
int static_no_tls(void)
{
	return -1;
}
