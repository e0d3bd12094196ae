//! Whether some processes hold a connection that they opened to someone else.
//!
//! One that they accepted is not: a server with an idle visitor waits for ever. Nor is a socket pair, which is how
//! Node makes the pipes of its children.

use std::collections::{HashMap, HashSet};
use std::fs;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, recv, send, socket_with};

/// Of TCP, as `/proc/net` prints them. A connected UDP socket has the first too.
const ESTABLISHED: &str = "01";
const CONNECTING: &str = "02";
const LISTENING: &str = "0A";

/// From sock_diag(7) and netlink(7).
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const DUMP_REQUEST: u16 = 0x301;
const DONE: u16 = 3;
const SHOW_NAME_AND_PEER: u32 = 0x5;
const NAME: u16 = 0;
const PEER: u16 = 2;
const HEADER_BYTES: usize = 16;
const DATAGRAM: u8 = 2;

/// `None` if that cannot be told.
pub fn has_opened_one(pids: &[u32]) -> Option<bool> {
    let mut own = HashSet::new();
    for pid in pids {
        let files = match fs::read_dir(format!("/proc/{pid}/fd")) {
            Err(_) if has_ended(*pid) => continue,
            files => files.ok()?,
        };
        let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        own.extend(
            targets.filter_map(|it| it.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u32>().ok()),
        );
    }
    let network = |pid: &u32| fs::read_link(format!("/proc/{pid}/ns/net")).ok();
    // The sockets of a sandbox's own network are in no table that we can read.
    if pids.iter().filter_map(network).any(|theirs| Some(theirs) != network(&std::process::id())) {
        return None;
    }
    Some(has_internet_connection(&own) || has_unix_connection(&own)?)
}

fn has_ended(pid: u32) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty()
}

fn has_internet_connection(own: &HashSet<u32>) -> bool {
    let tables =
        ["tcp", "tcp6", "udp", "udp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default());
    let rows = tables.iter().flat_map(|table| table.lines()).map(|line| line.split_whitespace().collect::<Vec<_>>());
    let is_own =
        |row: &Vec<&str>| row.get(9).and_then(|inode| inode.parse().ok()).is_some_and(|inode| own.contains(&inode));
    let rows: Vec<_> = rows.filter(is_own).collect();
    let port = |address: &str| address.rsplit(':').next().unwrap_or_default().to_owned();
    let served: HashSet<_> = rows.iter().filter(|row| row[3] == LISTENING).map(|row| port(row[1])).collect();
    let is_to_itself = |row: &Vec<&str>| rows.iter().any(|other| other[1] == row[2]);
    rows.iter()
        .any(|row| [ESTABLISHED, CONNECTING].contains(&row[3]) && !served.contains(&port(row[1])) && !is_to_itself(row))
}

#[derive(Default)]
struct UnixSocket {
    /// That of a listener, and of each socket that it has accepted.
    has_name: bool,
    /// Its inode.
    peer: Option<u32>,
}

fn has_unix_connection(own: &HashSet<u32>) -> Option<bool> {
    let all = unix_sockets()?;
    let mut peers = own.iter().filter_map(|inode| all.get(inode)?.peer).filter(|peer| !own.contains(peer));
    Some(peers.any(|peer| all.get(&peer).is_some_and(|peer| peer.has_name)))
}

/// By inode, but for datagram sockets, which are how programs log. `/proc/net/unix` does not have peers.
fn unix_sockets() -> Option<HashMap<u32, UnixSocket>> {
    let kernel =
        socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG)).ok()?;
    let mut request = [0; 40];
    request[..4].copy_from_slice(&40_u32.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&DUMP_REQUEST.to_ne_bytes());
    request[16] = AddressFamily::UNIX.as_raw() as u8;
    // Sockets in every state.
    request[20..24].fill(u8::MAX);
    request[28..32].copy_from_slice(&SHOW_NAME_AND_PEER.to_ne_bytes());
    send(&kernel, &request, SendFlags::empty()).ok()?;

    let (mut sockets, mut buffer) = (HashMap::new(), vec![0; 64 * 1024]);
    loop {
        let (length, _) = recv(&kernel, &mut buffer[..], RecvFlags::empty()).ok()?;
        let mut messages = &buffer[..length];
        while !messages.is_empty() {
            let length = u32::from_ne_bytes(field(messages, 0)?) as usize;
            match u16::from_ne_bytes(field(messages, 4)?) {
                DONE => return Some(sockets),
                SOCK_DIAG_BY_FAMILY => {}
                _ => return None,
            }
            let body = messages.get(HEADER_BYTES..length)?;
            if *body.get(1)? != DATAGRAM {
                sockets.insert(u32::from_ne_bytes(field(body, 4)?), unix_socket(body.get(HEADER_BYTES..)?)?);
            }
            messages = messages.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn unix_socket(mut attributes: &[u8]) -> Option<UnixSocket> {
    let mut socket = UnixSocket::default();
    while !attributes.is_empty() {
        match u16::from_ne_bytes(field(attributes, 2)?) {
            NAME => socket.has_name = true,
            PEER => socket.peer = Some(u32::from_ne_bytes(field(attributes, 4)?)),
            _ => {}
        }
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?)).max(1);
        attributes = attributes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(socket)
}

fn field<const BYTES: usize>(bytes: &[u8], at: usize) -> Option<[u8; BYTES]> {
    bytes.get(at..)?.first_chunk().copied()
}
