//! Usage: shop mutex|rwlock. One thread holds a lock, three wait for it, and the rest idle.
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{mpsc, Barrier, Condvar, Mutex, RwLock};
use std::thread;
use std::time::Duration;

static TABLE: Mutex<u64> = Mutex::new(0);
static INDEX: RwLock<u64> = RwLock::new(0);
static JOBS: Mutex<()> = Mutex::new(());
static JOBS_READY: Condvar = Condvar::new();
static STOP: AtomicBool = AtomicBool::new(false);
const HOLD: Duration = Duration::from_millis(2);

#[inline(never)]
fn rebuild() {
    let _guard = TABLE.lock().unwrap();
    thread::sleep(HOLD);
}

#[inline(never)]
fn look_up() {
    *TABLE.lock().unwrap() += 1;
}

#[inline(never)]
fn write_index() {
    let _guard = INDEX.write().unwrap();
    thread::sleep(HOLD);
}

#[inline(never)]
fn read_index() {
    drop(INDEX.read().unwrap());
}

fn repeat(step: impl Fn() + Send + 'static) -> thread::JoinHandle<()> {
    thread::spawn(move || {
        while !STOP.load(Relaxed) {
            step();
            thread::sleep(HOLD / 4);
        }
    })
}

fn main() {
    let threads = match std::env::args().nth(1).as_deref() {
        Some("mutex") => [repeat(rebuild), repeat(look_up), repeat(look_up), repeat(look_up)],
        Some("rwlock") => [repeat(write_index), repeat(read_index), repeat(read_index), repeat(read_index)],
        _ => std::process::exit(2),
    };
    let (_sender, receiver) = mpsc::channel::<()>();
    thread::spawn(move || receiver.recv());
    thread::spawn(|| drop(JOBS_READY.wait(JOBS.lock().unwrap())));
    thread::spawn(|| Barrier::new(2).wait());
    thread::spawn(thread::park);
    thread::sleep(HOLD * 250);
    STOP.store(true, Relaxed);
    for thread in threads {
        thread.join().unwrap();
    }
}
