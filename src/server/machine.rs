//! What the machine allows this process.

use std::{fs, path::Path};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Assumed where the memory cannot be found out.
const FALLBACK_MEMORY_BYTES: usize = 4 << 30;
/// Descriptors kept for the store, the logs and the metrics.
const RESERVED_DESCRIPTORS: u64 = 32;
const MOST_CONNECTIONS: u64 = 1 << 20;

/// The machine's memory, or the limit of the process's control group if that is lower.
pub(crate) fn default_memory_bytes() -> usize {
    let number = |path: &Path| fs::read_to_string(path).ok()?.trim().parse::<usize>().ok();
    let physical = fs::read_to_string("/proc/meminfo").ok().and_then(|info| {
        let line = info.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
        Some(line.split_whitespace().next()?.parse::<usize>().ok()? << 10)
    });
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or("");
    let root = Path::new("/sys/fs/cgroup");
    let unified = Path::new(own).ancestors().map(|group| root.join(group).join("memory.max"));
    let files = unified.chain([root.join("memory/memory.limit_in_bytes")]);
    files
        .filter_map(|file| number(&file))
        .fold(physical.unwrap_or(FALLBACK_MEMORY_BYTES), usize::min)
}

/// Raises the limit on descriptors as far as allowed, and returns how many connections fit in it.
pub(super) fn most_connections() -> u32 {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    descriptors.saturating_sub(RESERVED_DESCRIPTORS).clamp(1, MOST_CONNECTIONS) as u32
}
