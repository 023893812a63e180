/*
 * A whole path is the library's if it lies under lib/python3.N, outside the installed packages. A
 * relative one is the library's if it begins with the name of one of its modules.
 */
#include "runtimes/cpython/cpython_files.h"

#include <glib.h>
#include <string.h>

#include "base/patterns.h"

/* The standard library's modules that are written in Python, from sys.stdlib_module_names. */
static const char library_modules[] =
	"__future__ _aix_support _bootsubprocess _collections_abc _colorize _compat_pickle "
	"_compression _markupbase _osx_support _py_abc _pydatetime _pydecimal _pyio _pylong "
	"_pyrepl _sitebuiltins _strptime _threading_local _weakrefset abc aifc annotationlib "
	"argparse ast asynchat asyncio asyncore base64 bdb bisect bz2 cProfile calendar cgi cgitb "
	"chunk cmd code codecs codeop collections colorsys compileall compression concurrent "
	"configparser contextlib contextvars copy copyreg crypt csv ctypes curses dataclasses "
	"datetime dbm decimal difflib dis distutils doctest email encodings enum filecmp "
	"fileinput fnmatch fractions ftplib functools genericpath getopt getpass gettext glob "
	"graphlib gzip hashlib heapq hmac html http imaplib imghdr imp importlib inspect io "
	"ipaddress json keyword linecache locale logging lzma mailbox mailcap mimetypes "
	"modulefinder multiprocessing netrc nntplib ntpath nturl2path numbers opcode operator "
	"optparse os pathlib pdb pickle pickletools pipes pkgutil platform plistlib poplib "
	"posixpath pprint profile pstats pty py_compile pyclbr pydoc queue quopri random re "
	"reprlib rlcompleter runpy sched secrets selectors shelve shlex shutil signal site smtpd "
	"smtplib sndhdr socket socketserver sqlite3 sre_compile sre_constants sre_parse ssl stat "
	"statistics string stringprep struct subprocess sunau symtable sysconfig tabnanny tarfile "
	"telnetlib tempfile textwrap threading timeit tkinter token tokenize tomllib trace "
	"traceback tracemalloc tty turtle types typing unittest urllib uu uuid venv warnings wave "
	"weakref webbrowser wsgiref xdrlib xml xmlrpc zipapp zipfile zipimport zoneinfo";

bool cpython_file_matches(const char *patterns, const char *file)
{
	g_autofree char *rooted = file && *file != '/' ? g_strconcat("/", file, NULL) : NULL;

	return patterns_match(patterns, rooted ? rooted : file);
}

bool cpython_file_is_library(const char *file)
{
	if (!file)
		return false;

	/* This is empty for a whole path. */
	g_autofree char *top_module = g_strndup(file, strcspn(file, "/."));

	return patterns_match(library_modules, top_module) ||
	       (patterns_match("<frozen?* */lib/python3.*/* */lib64/python3.*/* */python3*.zip/*",
			       file) &&
		!patterns_match("*/site-packages/* */dist-packages/*", file));
}
