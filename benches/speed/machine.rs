//! What Linux knows of the hardware and of processes.

use std::fs::read_to_string;
use std::thread::{available_parallelism, sleep};
use std::time::{Duration, Instant};

/// The unit of `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

pub fn describe() -> String {
    let (cores, model) = (available_parallelism().unwrap(), field("/proc/cpuinfo", "model name"));
    let memory = kibibytes("/proc/meminfo", "MemTotal") >> 20;
    let kernel = read_to_string("/proc/sys/kernel/osrelease").unwrap();
    format!("{cores} cores of {model}, {memory} GiB, Linux {}", kernel.trim())
}

pub fn load() -> String {
    read_to_string("/proc/loadavg").unwrap().split(' ').next().unwrap().to_owned()
}

/// The sum of the processes' peak resident sizes, in bytes.
pub fn peak_memory(processes: &[u32]) -> u64 {
    processes.iter().map(|id| kibibytes(&format!("/proc/{id}/status"), "VmHWM") << 10).sum()
}

/// Of the processes and of their children that have ended, such as `git` and `kustomize`.
pub fn cpu_time(processes: &[u32]) -> Duration {
    processes.iter().map(|&id| own_cpu_time(id) + childrens_cpu_time(id)).sum()
}

/// Waits until the processes use next to no CPU, or for ten seconds.
pub fn await_quiet(processes: &[u32]) {
    let start = Instant::now();
    loop {
        let before = cpu_time(processes);
        sleep(Duration::from_millis(150));
        if cpu_time(processes) - before < Duration::from_millis(2) || start.elapsed().as_secs() >= 10 {
            return;
        }
    }
}

/// Waits until the whole machine rests, or for ten seconds. Controllers go on working after a contender's writes.
pub fn await_rest() {
    let busy = || {
        let stat = read_to_string("/proc/stat").unwrap();
        TICK * stat.split_whitespace().skip(1).take(3).map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
    };
    for _ in 0..50 {
        let before = busy();
        sleep(Duration::from_millis(200));
        if busy() - before <= 2 * TICK {
            return;
        }
    }
}

/// From the process's clock, since a whole commit can take less than a tick.
fn own_cpu_time(id: u32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the variable that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(id.cast_signed(), &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    assert!(is_read, "process {id} has ended");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

fn childrens_cpu_time(id: u32) -> Duration {
    let stat = read_to_string(format!("/proc/{id}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(13).take(2);
    TICK * user_and_system.map(|ticks| ticks.parse::<u32>().unwrap()).sum::<u32>()
}

fn kibibytes(file: &str, name: &str) -> u64 {
    field(file, name).trim_end_matches(" kB").parse().unwrap()
}

fn field(file: &str, name: &str) -> String {
    let text = read_to_string(file).unwrap();
    let line = text.lines().find(|line| line.starts_with(name));
    line.and_then(|line| line.split_once(':'))
        .unwrap_or_else(|| panic!("{file} has no {name}"))
        .1
        .trim()
        .into()
}
