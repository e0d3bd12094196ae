//! Reads `/proc` itself, since `sysinfo` leaves out the time of ended children, which is most of a build's.

use std::collections::HashMap;
use std::time::Duration;
use std::{fs, iter, process};

use super::{Effort, connections};

struct Stat {
    name: String,
    is_waiting_for_disk: bool,
    parent: u32,
    session: u32,
    ticks: u64,
}

impl Stat {
    /// proc_pid_stat(5). The name may hold any character, so the fields are counted from its end.
    fn read(pid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let line = String::from_utf8_lossy(&bytes);
        let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        Some(Self {
            name: name.to_owned(),
            is_waiting_for_disk: fields[0] == "D",
            parent: fields.get(1)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            ticks: fields.get(11..15)?.iter().map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<_>>()?,
        })
    }
}

pub fn effort(roots: &[u32]) -> Option<Effort> {
    let pids = fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let all: HashMap<u32, Stat> = pids.filter_map(|pid| Some((pid, Stat::read(pid)?))).collect();
    let lineage = |pid: u32| iter::successors(Some(pid), |pid| Some(all.get(pid)?.parent)).take(all.len());
    // A Pi in a container has numbers of its own, which here are those of strangers.
    let roots: Vec<_> =
        roots.iter().copied().filter(|root| lineage(*root).skip(1).any(|pid| pid == process::id())).collect();
    let is_root_or_in_its_session =
        |pid| roots.contains(&pid) || all.get(&pid).is_some_and(|it| roots.contains(&it.session));
    let mut members: Vec<_> = all.iter().filter(|(pid, _)| lineage(**pid).any(is_root_or_in_its_session)).collect();
    if members.is_empty() {
        return None;
    }
    members.sort_by_cached_key(|(pid, _)| lineage(**pid).count());
    let pids: Vec<_> = members.iter().map(|(pid, _)| **pid).collect();
    let ticks: u64 = members.iter().map(|(_, stat)| stat.ticks).sum();
    Some(Effort {
        cpu_time: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
        has_reason_to_wait: members.iter().any(|(_, stat)| stat.is_waiting_for_disk || stat.name == "timeout")
            || connections::has_opened_one(&pids).unwrap_or(true),
        pids,
    })
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::OwnedFd;
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::process::{Command, Stdio};

    use super::*;

    /// Of a shell that has run `script`, and then waits with `input` as its stdin.
    fn measured(script: &str, input: impl Into<OwnedFd>) -> Effort {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{script}; echo; exec sleep 60")]).stdin(input.into()).stdout(Stdio::piped());
        let mut shell = command.spawn().unwrap();
        BufReader::new(shell.stdout.take().unwrap()).lines().next();
        // A program that is being loaded waits for the disk for a moment.
        let looks = iter::repeat_with(|| effort(&[shell.id()]).unwrap()).take(20);
        let effort = looks.min_by_key(|effort| effort.has_reason_to_wait).unwrap();
        shell.kill().unwrap();
        shell.wait().unwrap();
        effort
    }

    #[test]
    fn only_a_connection_that_the_command_opened_is_a_reason_to_wait() {
        let folder = tempfile::tempdir().unwrap();
        let (tcp, path) = (TcpListener::bind("127.0.0.1:0").unwrap(), folder.path().join("socket"));
        let unix = UnixListener::bind(&path).unwrap();
        let (to_tcp, to_unix) =
            (TcpStream::connect(tcp.local_addr().unwrap()).unwrap(), UnixStream::connect(&path).unwrap());
        let (_from_tcp, from_unix) = (tcp.accept().unwrap(), unix.accept().unwrap().0);
        let (pair, _other_end) = UnixStream::pair().unwrap();
        let opened: [OwnedFd; 2] = [to_tcp.into(), to_unix.try_clone().unwrap().into()];
        assert_eq!(opened.map(|socket| measured(":", socket).has_reason_to_wait), [true; 2]);
        let others: [OwnedFd; 4] = [tcp.into(), unix.into(), from_unix.into(), pair.into()];
        assert_eq!(others.map(|socket| measured(":", socket).has_reason_to_wait), [false; 4]);
    }

    #[test]
    fn a_shell_comes_before_its_commands() {
        let (input, _keeps_them_running) = UnixStream::pair().unwrap();
        let pids = measured("exec 3<&0; for n in 1 2 3 4 5 6 7 8 9; do cat <&3 & done", input).pids;
        let are_alive = Vec::from_iter(pids.iter().map(|pid| Stat::read(*pid).is_some()));
        assert_eq!(are_alive[..2], [false, true], "the shell is the one that has been killed");
    }

    #[test]
    fn the_work_of_ended_children_counts_and_a_stranger_is_not_measured() {
        let busy = "sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done'";
        assert!(measured(busy, UnixStream::pair().unwrap().0).cpu_time > Duration::ZERO);
        assert_eq!(effort(&[1, process::id()]), None);
    }
}
