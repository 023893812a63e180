// Two parking_lot locks, each with a slow holder and quick ones, among threads that wait for work.
// It prints how long the threads have waited for each.
use parking_lot::{Condvar, Mutex, RwLock};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

static CACHE: Mutex<()> = Mutex::new(());
static INDEX: RwLock<()> = RwLock::new(());
static JOBS: Mutex<()> = Mutex::new(());
static HAS_JOBS: Condvar = Condvar::new();
static CACHE_NS: AtomicU64 = AtomicU64::new(0);
static INDEX_NS: AtomicU64 = AtomicU64::new(0);
static STOPPING: AtomicBool = AtomicBool::new(false);

macro_rules! user {
    ($name:ident, $lock:expr, $waited_ns:ident, $hold_us:expr) => {
        #[inline(never)]
        fn $name() {
            let begin = Instant::now();
            let guard = $lock;
            $waited_ns.fetch_add(begin.elapsed().as_nanos() as u64, Relaxed);
            sleep(Duration::from_micros($hold_us));
            drop(guard);
            sleep(Duration::from_millis(1));
        }
    };
}

user!(refresh_cache, CACHE.lock(), CACHE_NS, 10000);
user!(read_cache, CACHE.lock(), CACHE_NS, 0);
user!(rebuild_index, INDEX.write(), INDEX_NS, 7300);
user!(read_index, INDEX.read(), INDEX_NS, 0);

fn main() {
    let users: [fn(); 6] =
        [refresh_cache, read_cache, read_cache, read_cache, rebuild_index, read_index];

    spawn(|| HAS_JOBS.wait(&mut JOBS.lock()));
    spawn(std::thread::park);
    let threads = users.map(|user| {
        spawn(move || {
            while !STOPPING.load(Relaxed) {
                user()
            }
        })
    });
    sleep(Duration::from_millis(1500));
    STOPPING.store(true, Relaxed);
    for thread in threads {
        thread.join().unwrap();
    }
    eprintln!("cache_ns={} index_ns={}", CACHE_NS.load(Relaxed), INDEX_NS.load(Relaxed));
}
