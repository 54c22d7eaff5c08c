//! A wait on the virtual clock.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use super::{
    World,
    agenda::{Alarm, AlarmId},
};

pub(super) struct Sleep {
    world: World,
    until: Duration,
    alarm: Option<AlarmId>,
}

impl Sleep {
    pub(super) fn new(world: World, until: Duration) -> Self {
        Self { world, until, alarm: None }
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { world, until, alarm } = self.get_mut();
        world.with(|state| {
            if state.agenda.now() >= *until {
                return Poll::Ready(());
            }
            match alarm.and_then(|id| state.agenda.get_mut(id)) {
                Some(Alarm::Sleep(waker)) => waker.clone_from(cx.waker()),
                _ => *alarm = Some(state.agenda.set(*until, Alarm::Sleep(cx.waker().clone()))),
            }
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(id) = self.alarm {
            drop(self.world.with(|state| state.agenda.cancel(id)));
        }
    }
}
