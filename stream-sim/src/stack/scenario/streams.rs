//! What the two ends of a connection with streams have agreed on, and the receiver's part in it.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::join;
use ilp_stream_io::{Address, Connection, Error, Stream};

use super::{process::Life, stage::Stage};

/// What each stream of a connection does.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Terms {
    /// The receiver makes room for this much, after a pause, if it does not take any amount.
    pub(super) room: Option<(u64, Duration)>,
    /// What the receiver pays back, in its own units.
    pub(super) refund: u64,
    pub(super) is_echoed: bool,
}

/// The terms of one connection, and what the receiver has allowed on it in all its lives.
#[derive(Debug, Default)]
pub(super) struct Deal {
    pub(super) terms: Terms,
    pub(super) room_made: AtomicU64,
    pub(super) refunds_offered: AtomicU64,
    pub(super) client_address: OnceLock<Address>,
}

/// Fills `bytes` with what every stream carries from `offset` on.
pub(super) fn pattern(offset: usize, bytes: &mut [u8]) {
    for (at, byte) in (offset..).zip(bytes) {
        *byte = (at ^ (at >> 8) ^ (at >> 16)) as u8;
    }
}

/// Reads some bytes and checks that they are the next of the pattern. It gives none at a normal close.
pub(super) async fn read_pattern(
    stage: &Stage,
    stream: &Stream,
    offset: usize,
) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; 16 * 1024];
    let len = stream.read(&mut bytes).await?;
    bytes.truncate(len);
    let mut expected = vec![0; len];
    pattern(offset, &mut expected);
    check!(stage, bytes == expected, "bytes: wrong ones were read at offset {offset}");
    Ok(bytes)
}

/// Serves the streams of one connection until it closes.
pub(super) async fn serve(life: Life, connection: Connection, deal: Arc<Deal>) {
    while let Some(stream) = connection.accept_stream().await {
        connection.peer_address().map(|address| deal.client_address.set(address));
        let (stage, deal) = (life.stage.clone(), deal.clone());
        life.runtime.spawn(Box::pin(async move {
            // The client judges how the stream went.
            drop(join(move_money(&stage, &stream, &deal), echo(&stage, &stream, &deal)).await);
        }));
    }
}

async fn move_money(stage: &Stage, stream: &Stream, deal: &Deal) -> Result<(), Error> {
    let Terms { room, refund, .. } = deal.terms;
    if let Some((room, pause)) = room {
        stage.sleep(pause).await;
        deal.room_made.fetch_add(room, Relaxed);
        stream.charge_up_to(room)?;
    }
    if refund > 0 {
        deal.refunds_offered.fetch_add(refund, Relaxed);
        stream.pay(refund).await.inspect_err(|_| stream.abort("the refund failed"))?;
    }
    Ok(())
}

async fn echo(stage: &Stage, stream: &Stream, deal: &Deal) -> Result<(), Error> {
    let mut offset = 0;
    loop {
        let bytes = read_pattern(stage, stream, offset).await?;
        if bytes.is_empty() {
            return Ok(());
        }
        offset += bytes.len();
        if deal.terms.is_echoed {
            stream.write_all(&bytes).await?;
        }
    }
}
