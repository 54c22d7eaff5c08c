//! A path to the database that fails at the worst moment: as a batch commits.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

/// What only a batch of bookings sends.
const BOOKING: &str = "); SELECT pg_advisory_xact_lock_shared";

/// What PgBouncer tells a client whose server it has lost.
const POOLERS_ERROR: &[u8] = b"E\0\0\0\x29SFATAL\0C08P01\0Mserver conn crashed?\0\0";

pub(super) struct Proxy {
    pub(super) port: u16,
    state: Arc<State>,
    caught: mpsc::UnboundedReceiver<Commit>,
}

struct State {
    /// The next commit to catch is that of the transaction which sends this.
    mark: Mutex<Option<&'static str>>,
    is_pooler: AtomicBool,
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
        let state = Arc::new(State {
            mark: None.into(),
            is_pooler: false.into(),
            is_down: false.into(),
            caught: sender,
        });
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
        self.catch_after(BOOKING, booking).await
    }

    /// Catches the commit that follows `mark`, which `call` must send.
    pub(super) async fn catch_after(
        &mut self,
        mark: &'static str,
        call: impl Future<Output = ()>,
    ) -> Commit {
        *self.state.mark.lock().unwrap() = Some(mark);
        call.await;
        self.caught.try_recv().expect("no commit was caught")
    }

    /// From now on, a connection is cut with a pooler's error as its last word.
    pub(super) fn play_pooler(&self) {
        self.state.is_pooler.store(true, SeqCst);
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
                is_target |= state.mark.lock().unwrap().take_if(|it| text.contains(*it)).is_some();
                if bytes.is_empty() {
                    return Ok(());
                } else if is_target && text.contains("COMMIT") {
                    state.caught.send(Commit { server, bytes: bytes.to_vec() }).ok();
                    if state.is_pooler.load(SeqCst) {
                        client.write_all(POOLERS_ERROR).await?;
                    }
                    return Ok(());
                }
                server.write_all(bytes).await?;
            }
            len = server.read(&mut down) => match len? {
                0 => return Ok(()),
                len => client.write_all(&down[..len]).await?,
            },
        }
    }
}
