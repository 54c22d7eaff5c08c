//! The socket to a database. The driver buffers a message of any length, and any number of them, so
//! the socket itself limits what it lets in.

use std::{
    io,
    net::IpAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_postgres::Config;

use super::target::Host;

/// The most bytes of a whole login, with its certificates.
const MAX_LOGIN_LEN: usize = 256 << 10;
/// The most bytes that may follow a request. A page of the longest rows has about a quarter of this.
const MAX_REPLY_LEN: usize = 32 << 20;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(super) struct Socket {
    stream: Box<dyn Stream>,
    bytes_left: usize,
    /// Set by whoever logs in. Only from then on does each request bring a new allowance.
    pub(super) is_logged_in: Arc<AtomicBool>,
}

impl Socket {
    /// No `address` stands for the Unix socket in the folder that `host` names.
    pub(super) async fn connect(
        host: &Host,
        address: Option<IpAddr>,
        config: &Config,
    ) -> io::Result<Self> {
        let stream: Box<dyn Stream> = match address {
            Some(address) => {
                Box::new(tune(TcpStream::connect((address, host.port)).await?, config)?)
            }
            #[cfg(unix)]
            None => {
                let path = format!("{}/.s.PGSQL.{}", host.name, host.port);
                Box::new(tokio::net::UnixStream::connect(path).await?)
            }
            #[cfg(not(unix))]
            None => return Err(io::ErrorKind::Unsupported.into()),
        };
        Ok(Self { stream, bytes_left: MAX_LOGIN_LEN, is_logged_in: Arc::default() })
    }
}

/// Applies the URL's parameters for TCP.
fn tune(stream: TcpStream, config: &Config) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    let socket = SockRef::from(&stream);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(config.get_tcp_user_timeout().copied())?;
    if config.get_keepalives() {
        let probes = TcpKeepalive::new().with_time(config.get_keepalives_idle());
        #[cfg(any(target_os = "linux", target_os = "macos", target_os = "freebsd", windows))]
        let probes = {
            let (interval, retries) =
                (config.get_keepalives_interval(), config.get_keepalives_retries());
            let probes = interval.into_iter().fold(probes, TcpKeepalive::with_interval);
            retries.into_iter().fold(probes, TcpKeepalive::with_retries)
        };
        socket.set_tcp_keepalive(&probes)?;
    }
    Ok(stream)
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.bytes_left == 0 {
            let why = "it sends far more than was asked for; is that PostgreSQL's port?";
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::InvalidData, why)));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.bytes_left = self.bytes_left.saturating_sub(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let len = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes))?;
        if self.is_logged_in.load(Relaxed) {
            self.bytes_left = MAX_REPLY_LEN;
        }
        Poll::Ready(Ok(len))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
