//! What the machine allows this process.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Assumed where the memory cannot be found out.
const FALLBACK_MEMORY_BYTES: usize = 4 << 30;
/// Descriptors kept for the store, the logs and the metrics.
const RESERVED_DESCRIPTORS: u64 = 32;
const MOST_CONNECTIONS: u64 = 1 << 20;

/// The machine's memory, or the limit of the process's control group if that is lower.
pub(crate) fn default_memory_bytes() -> usize {
    memory_bytes(Path::new("/"))
}

/// `root` is where `proc` and `sys` are found.
fn memory_bytes(root: &Path) -> usize {
    let read = |path: &Path| {
        fs::read_to_string(root.join(path.strip_prefix("/").unwrap_or(path))).unwrap_or_default()
    };
    let physical = read("/proc/meminfo".as_ref()).lines().find_map(|line| {
        let kibibytes = line.strip_prefix("MemTotal:")?.split_whitespace().next()?;
        Some(kibibytes.parse::<usize>().ok()? << 10)
    });
    let (groups, mounts) =
        (read("/proc/self/cgroup".as_ref()), read("/proc/self/mountinfo".as_ref()));
    let files = mounts.lines().filter_map(|mount| memory_limit_files(mount, &groups)).flatten();
    let limits = files.filter_map(|file| read(&file).trim().parse().ok());
    limits.fold(physical.unwrap_or(FALLBACK_MEMORY_BYTES), usize::min)
}

/// If a line of `mountinfo` is a control group hierarchy that can limit memory: the files with the
/// limits of the process's group and of the groups above it.
fn memory_limit_files(mount: &str, groups: &str) -> Option<Vec<PathBuf>> {
    let fields: Vec<_> = mount.split(' ').collect();
    let [_, _, _, mounted_group, mount_point, .., file_system, _, options] = fields[..] else {
        return None;
    };
    let lists = |list: &str, item| list.split(',').any(|it| it == item);
    let (controller, file) = match file_system {
        "cgroup2" => ("", "memory.max"),
        "cgroup" if lists(options, "memory") => ("memory", "memory.limit_in_bytes"),
        _ => return None,
    };
    let mut groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (_, own) = groups.find(|(controllers, _)| lists(controllers, controller))?;
    // A container has only its own part of the hierarchy mounted.
    let own = Path::new(own).strip_prefix(mounted_group).unwrap_or("".as_ref());
    Some(own.ancestors().map(|group| Path::new(mount_point).join(group).join(file)).collect())
}

/// Raises the limit on descriptors as far as allowed, and returns how many connections fit in it.
pub(super) fn most_connections() -> u32 {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    descriptors.saturating_sub(RESERVED_DESCRIPTORS).clamp(1, MOST_CONNECTIONS) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a machine of 1,024,000 bytes, with `limits` in files under `/sys/fs/cgroup`.
    fn memory_with(groups: &str, mount: &str, limits: &[(&str, &str)]) -> usize {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, content: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{content}\n")).unwrap();
        };
        write("proc/meminfo", "MemTotal:     1000 kB");
        write("proc/self/cgroup", groups);
        write(
            "proc/self/mountinfo",
            &format!("1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:2 {mount}"),
        );
        limits.iter().for_each(|(path, limit)| write(&format!("sys/fs/cgroup/{path}"), limit));
        memory_bytes(root.path())
    }

    #[test]
    fn the_lowest_limit_above_a_version_1_group_counts() {
        let groups = "5:cpu:/other\n4:memory:/a/b\n0::/";
        let on_host = "/ /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory";
        let unlimited = ("memory/memory.limit_in_bytes", "9223372036854771712");
        let own = ("memory/a/b/memory.limit_in_bytes", "7000");
        let parent = ("memory/a/memory.limit_in_bytes", "5000");
        let other = ("memory/other/memory.limit_in_bytes", "1");
        assert_eq!(memory_with(groups, on_host, &[unlimited, other]), 1_024_000);
        assert_eq!(memory_with(groups, on_host, &[unlimited, own]), 7_000);
        assert_eq!(memory_with(groups, on_host, &[unlimited, own, parent]), 5_000);

        let in_container = "/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory";
        let own = ("memory/b/memory.limit_in_bytes", "3000");
        assert_eq!(memory_with(groups, in_container, &[unlimited, own]), 3_000);
    }

    #[test]
    fn the_lowest_limit_above_a_version_2_group_counts() {
        let mount = "/ /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate";
        let limits = [("a/b/memory.max", "max"), ("a/memory.max", "5000")];
        assert_eq!(memory_with("0::/a/b", mount, &limits), 5_000);
    }
}
