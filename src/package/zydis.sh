#!/usr/bin/env bash
# Usage: zydis.sh ARCHIVE
# Build Zydis's decoder as a static library, from Debian's source of the installed version.
# apt checks the source's signature. It uses lists of its own, so the system's stay as they are.
set -euo pipefail

archive=$(realpath -m "$1")
version=$(dpkg-query --show --showformat='${source:Version}' libzydis-dev)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

mkdir -p lists/partial parts
# shellcheck source=/dev/null
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
	"${MIRROR:-http://deb.debian.org/debian} $suite main" >sources.list
apt=(apt-get -qq -o Acquire::Retries=3 -o "Dir::Cache=$work" -o "Dir::State::Lists=$work/lists"
	-o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts")
if ! { "${apt[@]}" update && "${apt[@]}" source "zydis=$version"; } >log 2>&1; then
	cat log >&2
	echo "cannot fetch the source of Zydis $version; set MIRROR to a Debian mirror," \
		"or ZYDIS_ARCHIVE to a libZydis.a of your own" >&2
	exit 1
fi

cd zydis-*/
${CC:-cc} -O2 -DNDEBUG -DZYDIS_STATIC_BUILD -Iinclude -Isrc \
	-c src/{Decoder,DecoderData,SharedData,Register}.c
mkdir -p "${archive%/*}"
ar rcs "$archive" ./*.o
