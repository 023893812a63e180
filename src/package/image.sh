#!/usr/bin/env bash
# Usage: image.sh PROGRAM VERSION ARCHITECTURE ARCHIVE
# Pack the static program as an OCI image archive with one layer. The same input gives the same bytes.
set -euo pipefail

program=$1 version=$2 architecture=$3 archive=$(realpath -m "$4")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

pack() {
	tar --sort=name --owner=0 --group=0 --numeric-owner --mtime=@0 "$@"
}

digest() {
	echo "sha256:$(sha256sum <"$1" | cut -d ' ' -f 1)"
}

# Moves a file among the blobs, and prints the members of its descriptor.
add_blob() {
	local file=$1 type=$2 sum size
	sum=$(digest "$file") size=$(stat -c %s "$file")
	mv "$file" "$work/image/blobs/sha256/${sum#sha256:}"
	echo "\"mediaType\": \"application/vnd.oci.image.$type\", \"digest\": \"$sum\", \"size\": $size"
}

install -D -m 755 "$program" "$work/root/usr/bin/lockprof"
install -d -m 1777 "$work/root/tmp"
# `top` needs to know the terminal that kubectl and podman say that they are.
install -D -m 644 -t "$work/root/lib/terminfo/x" /lib/terminfo/x/xterm{,-256color}
chmod 755 "$work/root"
mkdir -p "$work/image/blobs/sha256"
cd "$work"

pack -cf layer -C root .
cat >config <<END
{"architecture": "$architecture", "os": "linux",
 "config": {"Entrypoint": ["/usr/bin/lockprof"], "Env": ["PATH=/usr/bin", "LANG=C.UTF-8"],
            "Labels": {"org.opencontainers.image.version": "$version"}},
 "rootfs": {"type": "layers", "diff_ids": ["$(digest layer)"]}}
END
gzip -n layer
cat >manifest <<END
{"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json",
 "config": {$(add_blob config config.v1+json)},
 "layers": [{$(add_blob layer.gz layer.v1.tar+gzip)}]}
END
cat >image/index.json <<END
{"schemaVersion": 2,
 "manifests": [{$(add_blob manifest manifest.v1+json),
   "annotations": {"org.opencontainers.image.ref.name": "localhost/lockprof:$version",
                   "io.containerd.image.name": "localhost/lockprof:$version"}}]}
END
echo '{"imageLayoutVersion": "1.0.0"}' >image/oci-layout
pack -cf "$archive" -C image oci-layout index.json blobs
echo "$archive"
