//! The network between a proxy and the server behind it, which a test can cut.

use std::{io, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
    time::timeout,
};

/// Enough for a server to act on a request.
const DEAF_TIME: Duration = Duration::from_millis(100);

pub(super) struct Wire {
    pub(super) port: u16,
    cuts: watch::Sender<bool>,
    accepting: JoinHandle<()>,
}

impl Wire {
    /// A cut spares connections that have had fewer than `login_len` writes from their client.
    pub(super) async fn to(server: u16, login_len: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, cuts) = (listener.local_addr().unwrap().port(), watch::Sender::new(false));
        let source = cuts.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server, login_len, source.subscribe()));
            }
        });
        Self { port, cuts, accepting }
    }

    /// Cuts each connection at the worst moment: when the server has got the next request, and
    /// has acted on it, and none of its answer has come back.
    pub(super) fn cut(&self) {
        self.cuts.send_replace(true);
    }

    /// Spares the connections that have been idle since the last cut.
    pub(super) fn mend(&self) {
        self.cuts.send_replace(false);
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn relay(
    mut client: TcpStream,
    server: u16,
    login_len: usize,
    mut cuts: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut up, mut down, mut writes) = (vec![0; 16_384], vec![0; 16_384], 0);
    loop {
        tokio::select! {
            len = client.read(&mut up) => match len? {
                0 => return Ok(()),
                len => {
                    server.write_all(&up[..len]).await?;
                    writes += 1;
                }
            },
            len = server.read(&mut down) => match len? {
                0 => return Ok(()),
                len => {
                    let is_cut = cuts.has_changed().unwrap_or(true) && *cuts.borrow_and_update();
                    if is_cut && writes > login_len {
                        break;
                    }
                    client.write_all(&down[..len]).await?;
                }
            },
        }
    }
    timeout(DEAF_TIME, tokio::io::copy(&mut client, &mut server)).await.ok();
    Ok(())
}
