//! Follows a ledger's events, in the order in which they were committed.

use std::{collections::VecDeque, time::Duration};

use futures_util::{Stream, stream};

use crate::{
    Cursor, Error, Event, Ledger,
    store::{rows, sql::Statement},
};

/// How often a feed that has caught up looks for more.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Every event of a ledger, once and in order, from [`Ledger::feed`].
///
/// To act on each event exactly once, store its cursor in the same transaction as what you do
/// about it, and resume [`after`](Self::after) that.
///
/// The order is that of the commits, however many receivers write. A feed that has caught up looks
/// for more every 50 ms.
#[derive(Debug)]
#[must_use]
pub struct Feed {
    ledger: Ledger,
    tag: Option<String>,
    /// The last event that was read, which may still wait in `ready`.
    read_to: Option<Cursor>,
    ready: VecDeque<(Cursor, Event)>,
}

impl Ledger {
    /// Follows what happens, from the ledger's first event on.
    pub fn feed(&self) -> Feed {
        Feed { ledger: self.clone(), tag: None, read_to: None, ready: VecDeque::new() }
    }

    /// The cursor of the latest event, if there has been one. A feed that goes on
    /// [`after`](Feed::after) it leaves the past out.
    ///
    /// # Errors
    ///
    /// If the ledger cannot be read.
    pub async fn latest_cursor(&self) -> Result<Option<Cursor>, Error> {
        // That of a whole commit lies past all its packets.
        let sql = "SELECT position, coalesce(last_packet, 0), happened_at FROM events ORDER BY 1 DESC LIMIT 1";
        self.with_store(async |store| store.read(Statement::new(sql, vec![])).await)
            .await?
            .first(rows::cursor)
    }
}

impl Feed {
    /// Goes on after the event at `cursor`, or from the start for `None`.
    pub fn after(self, cursor: impl Into<Option<Cursor>>) -> Self {
        Self { read_to: cursor.into(), ready: VecDeque::new(), ..self }
    }

    /// Gives only the events of one tag. The empty tag stands for packets that have none.
    pub fn tag(self, tag: &str) -> Self {
        Self { tag: Some(tag.into()), ..self }
    }

    /// Waits for the next event. Cancel safe.
    ///
    /// # Errors
    ///
    /// Those of [`try_next`](Self::try_next).
    pub async fn next(&mut self) -> Result<(Cursor, Event), Error> {
        loop {
            match self.try_next().await? {
                Some(found) => return Ok(found),
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// What [`next`](Self::next) gives, as a stream. It goes on after an error that
    /// [is retryable](Error::is_retryable), and ends after any other.
    pub fn into_stream(self) -> impl Stream<Item = Result<(Cursor, Event), Error>> + Send + Unpin {
        Box::pin(stream::unfold(Some(self), async |feed| {
            let mut feed = feed?;
            let next = feed.next().await;
            let goes_on = next.as_ref().err().is_none_or(Error::is_retryable);
            Some((next, goes_on.then_some(feed)))
        }))
    }

    /// The next event, or `None` if there is none yet. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for a cursor that this ledger never gave. After an
    /// error that [is retryable](Error::is_retryable), call it again: no event is lost.
    pub async fn try_next(&mut self) -> Result<Option<(Cursor, Event)>, Error> {
        loop {
            while let Some((cursor, event)) = self.ready.pop_front() {
                if self.tag.as_deref().is_none_or(|tag| event.tag().unwrap_or_default() == tag) {
                    return Ok(Some((cursor, event)));
                }
            }
            let after = self.read_to;
            let page = self.ledger.with_store(async |store| store.events(after).await).await?;
            if page.end == after {
                return Ok(None);
            }
            (self.ready, self.read_to) = (page.events.into(), page.end);
        }
    }
}
