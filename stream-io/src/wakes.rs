//! Wakes that wait for the end of a batch.
//!
//! A task that is woken for the first packet of a batch starts on another thread at once. It then
//! contends for the lock that the rest of the batch needs, and makes a system call for a packet or
//! two. So the tasks that work in batches gather such wakes, and do them when their poll ends.

use std::{cell::RefCell, task::Waker};

use smallvec::SmallVec;

type Wakers = SmallVec<[Waker; 2]>;

thread_local! {
    /// `None` outside a batch.
    static GATHERED: RefCell<Option<Wakers>> = const { RefCell::new(None) };
}

/// Wakes at the end of this thread's batch, or at once if it is in none.
pub(crate) fn wake_after_batch(waker: Waker) {
    let mut waker = Some(waker);
    // This fails while the thread's locals are being torn down, when no batch runs.
    let _ = GATHERED.try_with(|it| it.borrow_mut().as_mut().map(|all| all.extend(waker.take())));
    waker.into_iter().for_each(Waker::wake);
}

/// Runs `work`, which must be bounded and must not block, as a batch.
pub(crate) fn in_batch<T>(work: impl FnOnce() -> T) -> T {
    let _batch = Batch { outer: replace(Some(Wakers::new())) };
    work()
}

/// Its drop does the wakes, so a panic loses none.
struct Batch {
    outer: Option<Wakers>,
}

impl Drop for Batch {
    fn drop(&mut self) {
        replace(self.outer.take()).into_iter().flatten().for_each(Waker::wake);
    }
}

fn replace(wakers: Option<Wakers>) -> Option<Wakers> {
    GATHERED.try_with(|gathered| gathered.replace(wakers)).ok().flatten()
}

#[cfg(test)]
mod tests {
    use std::{
        sync::{
            Arc,
            atomic::{AtomicUsize, Ordering::SeqCst},
        },
        task::Wake,
    };

    use super::*;

    #[derive(Default)]
    struct Count(AtomicUsize);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    #[test]
    fn no_wake_is_lost_to_an_inner_batch_or_a_panic() {
        let count = Arc::new(Count::default());
        let wake = || wake_after_batch(count.clone().into());
        let failed = std::panic::catch_unwind(|| {
            in_batch(|| {
                wake();
                in_batch(wake);
                wake();
                panic!("a link failed");
            })
        });
        wake();
        assert_eq!((failed.is_err(), count.0.load(SeqCst)), (true, 4));
    }
}
