//! Who is at the other end of a connection on loopback. Linux lists each socket with its user.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use tokio::net::TcpStream;

const ROOT: u32 = 0;
/// A socket can be missed while others come and go.
const LOOKS: usize = 3;

/// True for this user and root, and on a system that does not tell.
pub fn is_welcome(stream: &TcpStream) -> bool {
    let Ok(process) = fs::metadata("/proc/self") else { return true };
    let (Ok(peer), Ok(us)) = (stream.peer_addr(), stream.local_addr()) else { return false };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().cycle().take(2 * LOOKS);
    let mut tables = tables.filter_map(|path| fs::read_to_string(path).ok()).peekable();
    tables.peek().is_none()
        || tables
            .find_map(|table| owner(&table, peer, us))
            .is_some_and(|user| [ROOT, process.uid()].contains(&user))
}

fn owner(table: &str, from: SocketAddr, to: SocketAddr) -> Option<u32> {
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket that was closed has no inode, and is listed as root's.
        [_, local, remote, _, _, _, _, user, _, inode, ..] if inode != "0" => {
            (address(local)? == from && address(remote)? == to).then(|| user.parse().ok())?
        }
        _ => None,
    })
}

/// The address is written as 32-bit words in this machine's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (ip, port) = text.split_once(':')?;
    let bytes = hex::decode(ip).ok()?;
    let bytes =
        Vec::from_iter(bytes.as_chunks().0.iter().flat_map(|&word| u32::from_be_bytes(word).to_ne_bytes()));
    let ip =
        <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(SocketAddr::new(ip.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn the_user_is_that_of_the_clients_socket_while_it_is_open() {
        let table = "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout inode
            0: 0100007F:2124 0100007F:C350 01 0:0 0:0 0 1000 0 71
            1: 0100007F:C350 0100007F:2124 01 0:0 0:0 0 1001 0 72
            2: 0100007F:C351 0100007F:2124 06 0:0 0:0 0 0 0 0
            3: 0000000000000000FFFF00000100007F:C352 0000000000000000FFFF00000100007F:2124 01 0:0 0:0 0 1002 0 73
            4: 00000000000000000000000001000000:C350 00000000000000000000000001000000:2124 01 0:0 0:0 0 1003 0 74";
        let user = |ip: &str, port| {
            let ip = ip.parse().unwrap();
            owner(table, SocketAddr::new(ip, port), SocketAddr::new(ip, 8484))
        };
        assert_eq!([50000, 50001, 50002].map(|port| user("127.0.0.1", port)), [Some(1001), None, Some(1002)]);
        assert_eq!(user("::1", 50000), Some(1003));
    }
}
