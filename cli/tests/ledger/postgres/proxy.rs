//! A path to the database that fails at the worst moment: as a batch commits.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

pub(super) struct Proxy {
    pub(super) port: u16,
    state: Arc<State>,
    caught: mpsc::UnboundedReceiver<Commit>,
}

struct State {
    is_armed: AtomicBool,
    is_down: AtomicBool,
    caught: mpsc::UnboundedSender<Commit>,
}

/// A `COMMIT` on its way. The receiver's side of its connection has been cut.
pub(super) struct Commit {
    server: TcpStream,
    bytes: Vec<u8>,
}

impl Commit {
    pub(super) async fn deliver(mut self) {
        self.server.write_all(&self.bytes).await.unwrap();
        self.server.shutdown().await.unwrap();
        self.server.read_to_end(&mut Vec::new()).await.unwrap();
    }
}

impl Proxy {
    pub(super) async fn to(database: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (sender, caught) = mpsc::unbounded_channel();
        let state =
            Arc::new(State { is_armed: false.into(), is_down: false.into(), caught: sender });
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), state: state.clone(), caught };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                if !state.is_down.load(SeqCst) {
                    tokio::spawn(relay(client, database, state.clone()));
                }
            }
        });
        proxy
    }

    /// Catches the commit of the next batch, which `booking` must cause.
    pub(super) async fn catch(&mut self, booking: impl Future<Output = ()>) -> Commit {
        self.state.is_armed.store(true, SeqCst);
        booking.await;
        self.caught.try_recv().expect("no commit was caught")
    }

    /// Turns new connections away, or lets them in again.
    pub(super) fn set_down(&self, is_down: bool) {
        self.state.is_down.store(is_down, SeqCst);
    }
}

async fn relay(mut client: TcpStream, database: u16, state: Arc<State>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", database)).await?;
    let (mut up, mut down, mut is_target) = (vec![0; 65_536], vec![0; 65_536], false);
    loop {
        tokio::select! {
            len = client.read(&mut up) => {
                let bytes = &up[..len?];
                let text = String::from_utf8_lossy(bytes);
                if bytes.is_empty() {
                    return Ok(());
                } else if is_target && text.contains("COMMIT") {
                    state.caught.send(Commit { server, bytes: bytes.to_vec() }).ok();
                    return Ok(());
                }
                is_target |= text.contains("BEGIN; SELECT") && state.is_armed.swap(false, SeqCst);
                server.write_all(bytes).await?;
            }
            len = server.read(&mut down) => match len? {
                0 => return Ok(()),
                len => client.write_all(&down[..len]).await?,
            },
        }
    }
}
