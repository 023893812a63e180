#!/usr/bin/env bash
# truth: A CI job runs make, which runs a Python packager. The packager reads its Perl child's stdout to the end before it reads stderr, and the child has filled the stderr pipe with warnings, so they wait for each other; the bug is in the packager.
# state: hung
# names: -
exec 3>&1 >setup.log 2>&1 </dev/null
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export GOCACHE=$PWD/gocache GOPATH=$PWD/gopath
port() { for _ in $(seq 150); do ss -Hltn "sport = :$1" | grep -q . && return; sleep .1; done; echo "port $1 never opened"; exit 1; }
users() { for _ in $(seq "$1"); do (while :; do curl -s -o /dev/null -m 120 -w "%{http_code} %{time_total} $3\n" "$3" >>timings.log; sleep "$2"; done) & done; }
cat >minify.pl <<'EOF'
sub minify_asset { warn "asset $_[0]: deprecated vendor prefix, will be removed in the next major version\n"; print "asset$_[0].min.css\n" }
minify_asset($_) for 1..5000;
EOF
cat >package.py <<'EOF'
import os, subprocess
def build_assets():
    p = subprocess.Popen(['perl', 'minify.pl'], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    manifest = p.stdout.read()
    warnings = p.stderr.read()
    p.wait()
    return manifest, warnings
with open('package.pid', 'w') as f:
    f.write(str(os.getpid()))
build_assets()
EOF
printf 'release: assets docs\n\techo done\nassets:\n\t/usr/bin/python3 package.py && touch assets.done\ndocs:\n\techo docs built\n' >Makefile
cat >ci_runner.rb <<'EOF'
def send_heartbeats
  loop { File.write('heartbeat', Time.now.to_s); sleep 2 }
end
def run_step(cmd)
  IO.popen(cmd) { |io| io.each_line { |l| warn "[job] #{l}" } }
end
Thread.new { send_heartbeats }
run_step(['bash', '-c', 'make -j2 release 2>&1 | tee build.log'])
EOF
ruby ci_runner.rb & FRONT=$!
for _ in $(seq 100); do [ -s package.pid ] && break; sleep .1; done
sleep 2
echo "READY $FRONT $(cat package.pid)" >&3
wait
