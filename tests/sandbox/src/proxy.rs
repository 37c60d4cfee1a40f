//! A loopback proxy that puts a server at a distance.

use std::fs;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use crate::User;

/// Dropping it closes its port and its connections. Methods panic on failure.
pub struct Proxy {
    port: u16,
    _runtime: Runtime,
}

impl Proxy {
    /// Forwards to a port of 127.0.0.1. Each exchange takes `round_trip` longer, but no bandwidth is lost.
    pub fn start(target: u16, round_trip: Duration) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let port = listener.local_addr().unwrap().port();
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, target, round_trip));
            }
        });
        Self { port, _runtime: runtime }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The same user, with a kubeconfig that leads through this proxy.
    pub fn reroute(&self, user: &User) -> User {
        reroute(user, self.port)
    }
}

pub(crate) fn reroute(user: &User, port: u16) -> User {
    let mut config: Value = serde_json::from_slice(&fs::read(&user.kubeconfig).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["server"] = format!("https://127.0.0.1:{port}").into();
    let kubeconfig = user.kubeconfig.with_added_extension(port.to_string());
    fs::write(&kubeconfig, config.to_string()).unwrap();
    User { name: user.name.clone(), kubeconfig }
}

async fn relay(mut client: TcpStream, target: u16, round_trip: Duration) -> io::Result<()> {
    // TCP's own handshake.
    sleep(round_trip).await;
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, target)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let delay = round_trip / 2;
    tokio::try_join!(carry(from_client, to_server, delay), carry(from_server, to_client, delay)).map(drop)
}

/// Keeps reading while earlier bytes are on their way.
async fn carry(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, delay: Duration) -> io::Result<()> {
    let (sender, mut on_the_way) = mpsc::channel(1024);
    let read = async move {
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from.read(&mut buffer).await? {
            let _ = sender.send((Instant::now() + delay, buffer[..count].to_vec())).await;
        }
        io::Result::Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = on_the_way.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
