#!/usr/bin/env bash
# Usage: [STRIP=PROGRAM] [SYSROOT=FOLDER] deb.sh FOLDER VERSION ARCHITECTURE PACKAGE
# Make a Debian package of what was installed in FOLDER/debian/lockprof.
set -euo pipefail

version=$2
architecture=$3
package=$(realpath -m "$4")
cd "$1"
root=debian/lockprof

# The workloads keep their debug information, which names their locks.
"${STRIP:-strip}" "$root/usr/bin/lockprof"
gzip -9n "$root/usr/share/man/man1/lockprof.1"
mkdir "$root/DEBIAN"
printf 'Source: lockprof\n\nPackage: lockprof\nArchitecture: any\n' >debian/control
programs=("$root"/usr/bin/* "$root"/usr/libexec/lockprof/workloads/*)
if [[ ${SYSROOT-} ]]; then
	# dpkg knows only its own architecture's files, but the packages have the same names.
	needed=$(readelf --dynamic "${programs[@]}" | sed -n 's|.*(NEEDED).*\[\(lib.*\)\]|*/\1|p' | sort -u)
	depends=$(xargs dpkg-query --search <<<"$needed" | cut -d : -f 1 | grep -v -e -cross -e i386 -e ^lib32 |
		sort -u | paste -s -d ,)
else
	depends=$(dpkg-shlibdeps -O "${programs[@]}")
fi

cat >"$root/DEBIAN/control" <<END
Package: lockprof
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$root/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Suggests: libdebuginfod1
Section: devel
Priority: optional
Description: lock contention analyzer
 Shows which user or kernel lock costs the most, who waits, who holds it, and
 why for so long. It uses BPF, and needs no restart and no rebuild.
END
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
chmod -R u=rwX,go=rX "$root"
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$4"
