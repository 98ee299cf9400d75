//! Joining ports on the private loopback to the same ports on the host's.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::spawn;

fn addresses(port: u16) -> [SocketAddr; 2] {
    [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].map(|address| (address, port).into())
}

pub fn listen(ports: &[u16]) -> Vec<TcpListener> {
    ports.iter().flat_map(|port| addresses(*port)).filter_map(|address| TcpListener::bind(address).ok()).collect()
}

/// A thread that stays in the host's network, as do those that it starts.
pub struct Forwarder(mpsc::Sender<TcpListener>);

impl Forwarder {
    pub fn start() -> Self {
        let (sender, listeners) = mpsc::channel::<TcpListener>();
        let accept =
            |listener: TcpListener| listener.incoming().flatten().for_each(|inner| drop(spawn(|| join(inner))));
        spawn(move || listeners.into_iter().for_each(|listener| drop(spawn(move || accept(listener)))));
        Self(sender)
    }

    pub fn serve(self, listeners: Vec<TcpListener>) {
        listeners.into_iter().for_each(|listener| drop(self.0.send(listener)));
    }
}

fn join(inner: TcpStream) -> io::Result<()> {
    let outer = TcpStream::connect(&addresses(inner.local_addr()?.port())[..])?;
    let pour = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        let _ = to.shutdown(Shutdown::Write);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pour(&inner, &outer));
        pour(&outer, &inner);
    });
    Ok(())
}
