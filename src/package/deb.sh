#!/usr/bin/env bash
# Usage: deb.sh FOLDER VERSION PACKAGE
# Make a Debian package of what was installed in FOLDER/debian/lockprof.
set -euo pipefail

version=$2
package=$(realpath -m "$3")
cd "$1"
root=debian/lockprof

# The workloads keep their debug information, which names their locks.
strip "$root/usr/bin/lockprof"
gzip -9n "$root/usr/share/man/man1/lockprof.1"
mkdir "$root/DEBIAN"
printf 'Source: lockprof\n\nPackage: lockprof\nArchitecture: amd64\n' >debian/control
depends=$(dpkg-shlibdeps -O "$root"/usr/bin/* "$root"/usr/libexec/lockprof/workloads/*)

cat >"$root/DEBIAN/control" <<END
Package: lockprof
Version: $version
Architecture: amd64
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
echo "$3"
