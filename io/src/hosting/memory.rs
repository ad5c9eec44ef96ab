//! The memory budget that an engine is given by default. Only Linux tells all the limits that it goes by.

use std::path::Path;

/// For the program, its queues, and sorting or the journal's buffers.
const RESERVED: u64 = 128 << 20;
/// The allocator reserves addresses for each thread, far beyond what it uses.
const RESERVED_ADDRESSES: u64 = 256 << 20;
/// The rest is for arrays that are growing, and for the rows of windows that end together.
const PERCENT_FOR_STATE: u64 = 60;

pub fn default_budget() -> Option<usize> {
    budget_by(|path| std::fs::read_to_string(path).ok())
}

fn budget_by(read: impl Fn(&Path) -> Option<String>) -> Option<usize> {
    let number_after = |file: &str, label: &str| {
        read(file.as_ref())?
            .lines()
            .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse::<u64>().ok())
    };
    let machine = number_after("/proc/meminfo", "MemTotal:").map(|kibibytes| kibibytes << 10);
    let data = number_after("/proc/self/limits", "Max data size");
    let addresses = number_after("/proc/self/limits", "Max address space");
    let addresses = addresses.map(|all| all.saturating_sub(RESERVED_ADDRESSES).max(all / 4));
    // These two also count the half of a doubled array that has never been touched.
    let [data, addresses] = [data, addresses].map(|limit| limit.map(|all| all / 3 * 2));
    let least = [machine, data, addresses, of_cgroups(&read)].into_iter().flatten().min()?;
    usize::try_from(least.saturating_sub(RESERVED).max(least / 4) / 100 * PERCENT_FOR_STATE).ok()
}

/// The least of the process's own group and those above it, in either version.
fn of_cgroups(read: &impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            _ if controllers.split(',').any(|own| own == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|own| read(&Path::new(root).join(own).join(file))?.trim().parse().ok()).min()
    };
    read("/proc/self/cgroup".as_ref())?.lines().filter_map(of_line).min()
}

#[test]
fn the_tightest_limit_counts() {
    const MIB: usize = 1 << 20;
    let budget = |files: &[(&str, &str)]| {
        let machine = [("/proc/meminfo", "MemTotal:       10371072 kB\nMemFree: 1 kB")];
        let read =
            |path: &Path| files.iter().chain(&machine).find(|(own, _)| path == *own).map(|(_, text)| text.to_string());
        budget_by(read).map(|bytes| bytes.div_ceil(MIB))
    };
    assert_eq!(budget(&[("/proc/self/limits", "Max address space  unlimited  unlimited  bytes")]), Some(6000));
    assert_eq!(budget(&[("/proc/self/limits", "Max address space  2042626048  unlimited  bytes")]), Some(600));
    let service = [
        ("/proc/self/cgroup", "0::/system.slice/lisep.service"),
        ("/sys/fs/cgroup/system.slice/lisep.service/memory.max", "max\n"),
        ("/sys/fs/cgroup/system.slice/memory.max", "658505728\n"),
    ];
    assert_eq!(budget(&service), Some(300));
    let container =
        [("/proc/self/cgroup", "4:memory:/docker/1f"), ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "104857600")];
    assert_eq!(budget(&container), Some(15));
    assert_eq!(budget_by(|_| None), None);
}
