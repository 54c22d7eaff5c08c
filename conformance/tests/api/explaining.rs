//! What explains a slow payment or a failure: stats, and the sources of errors.

use std::{
    error::Error as _,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use ilp_stream_conformance::on_every_runtime;
use ilp_stream_tokio::{
    Client, Config, Error, ErrorCode, Fulfill, Fulfillment, Link, Order, Reply, Stats,
    link::{LinkConfig, LinkError, MemoryLink},
    packet::AddressError,
    spsp,
};

use crate::{
    Rt,
    ends::{Ends, credentials},
    faults::{capped, tap},
    pairs::{TOKEN, any_port},
};

on_every_runtime!(stats_show_the_path, errors_lead_to_their_sources);

const DELAY: Duration = Duration::from_millis(10);

async fn stats_show_the_path(runtime: Rt) {
    let ((near, far), too_large) = (MemoryLink::pair(), Arc::new(AtomicU64::new(0)));
    let (timer, count) = (runtime.clone(), too_large.clone());
    let slow = tap(capped(near, 100), move |prepare, link| {
        count.fetch_add((prepare.amount > 100).into(), SeqCst);
        let delay = timer.sleep(DELAY);
        async move {
            delay.await;
            link.send(prepare).await
        }
    });
    let Ends { alice, bob } = Ends::over(&runtime, (slow, far)).await;
    let ends = Ends { alice: alice.with_config(Config::new().max_in_flight(3)), bob };
    let server = ends.open_server().listen().unwrap();
    let check = |stats: Stats| {
        assert!(stats.round_trip() > Some(DELAY / 2), "{stats:?}");
        assert!((1..=3).contains(&stats.window()) && stats.fulfills() >= 10, "{stats:?}");
        assert_eq!(stats.packet_size(), Some(100));
        let f08 = stats.rejects().find(|(code, _)| *code == ErrorCode::F08_AMOUNT_TOO_LARGE);
        assert_eq!(f08.map(|(_, count)| count), Some(too_large.swap(0, SeqCst)), "{stats:?}");
    };

    let payment = ends.alice.pay(&credentials(&server), Order::send(1000));
    payment.finished().await.unwrap();
    check(payment.stats());

    let stream = ends.connect(&server).await;
    assert_eq!((stream.stats().packet_size(), stream.stats().probes()), (None, 0));
    stream.pay(1000).await.unwrap();
    stream.connection().close().await.unwrap();
    assert_eq!(stream.stats(), stream.connection().stats());
    check(stream.stats());
}

async fn errors_lead_to_their_sources(runtime: Rt) {
    let listener = runtime.listen(any_port()).await.unwrap();
    let address = listener.local_addr().unwrap();
    let taken = LinkConfig::receive_only(address).token(TOKEN).open(runtime.clone()).await;
    let error = Error::from(taken.unwrap_err());
    let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::AddrInUse));

    let pointer = format!("http://{address}").parse().unwrap();
    let hang_up = async { drop(listener.accept().await) };
    let (reply, ()) = futures_util::future::join(
        spsp::Query::new(pointer).allow_loopback().send(runtime.clone()),
        hang_up,
    )
    .await;
    let error = Error::from(reply.unwrap_err());
    assert!(error.source().is_some_and(|link| link.is::<LinkError>() && link.source().is_some()));

    let garbled = tap(MemoryLink::pair().0, async |_, _| {
        let (fulfillment, data) = (Fulfillment::new([0; 32]), "\x03bob\x02\x03USD".into());
        Ok(Reply::Fulfill(Fulfill { fulfillment, data }))
    });
    let error = Client::builder(runtime).open(garbled).await.unwrap_err();
    let root = error.source().and_then(|decode| decode.source()?.downcast_ref());
    assert_eq!(root, Some(&AddressError::UnknownScheme));
}
