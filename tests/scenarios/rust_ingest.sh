#!/usr/bin/env bash
# truth: Four parser threads feed a bounded channel whose single consumer uploads one record per request to an index that takes 50 ms. The channel is always full and the parsers spend nearly all their time blocked in send.
# state: trouble
# names: enqueue_record parse_shard upload_record
cat > backend.py <<'E'
import sys, time, http.server as h
class H(h.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(float(sys.argv[2]))
        self.send_response(200); self.send_header("Content-Length", "2"); self.end_headers()
        self.wfile.write(b"ok")
    def log_message(self, *a): pass
h.ThreadingHTTPServer.request_queue_size = 128
h.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), H).serve_forever()
E
await_port() { for _ in $(seq 200); do ss -Hltn "sport = :$1" | grep -q . && return; sleep 0.04; done; echo "port $1 never opened" >&2; exit 1; }
/usr/bin/python3 backend.py 9000 0.05 &
cat > ingest.rs <<'E'
use std::{io::{Read, Write}, net::TcpStream, sync::mpsc::*, thread};
fn enqueue_record(tx: &SyncSender<String>, r: String) { tx.send(r).unwrap() }
fn parse_shard(shard: u32, tx: SyncSender<String>) { for line in 0u64.. { enqueue_record(&tx, format!("{shard}-{line}")); } }
fn upload_record(r: &str) -> std::io::Result<()> {
    let mut s = TcpStream::connect("127.0.0.1:9000")?;
    s.write_all(format!("GET /index/{r} HTTP/1.0\r\n\r\n").as_bytes())?;
    s.read_to_end(&mut Vec::new()).map(|_| ())
}
fn main() {
    let (tx, rx) = sync_channel(128);
    for i in 0..4 { let tx = tx.clone(); thread::Builder::new().name(format!("parser-{i}")).spawn(move || parse_shard(i, tx)).unwrap(); }
    thread::Builder::new().name("uploader".into()).spawn(move || for r in rx { upload_record(&r).unwrap() }).unwrap().join().unwrap();
}
E
rustc --edition 2021 -g ingest.rs || exit 1
await_port 9000
./ingest & P=$!
sleep 0.4
echo "READY $P"
wait
