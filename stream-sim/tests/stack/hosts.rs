//! Sockets between hosts, and kills.

use std::{
    collections::BTreeSet,
    future::pending,
    io::ErrorKind,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use futures_util::{AsyncReadExt, AsyncWriteExt, future::join};
use ilp_stream_sim::stack::{Simulation, World, io::runtime::Socket};

use crate::SECOND;

fn port(ip: [u8; 4]) -> SocketAddr {
    (ip, 80).into()
}

/// The ends that the hosts `client` and `server` have of one connection.
async fn sockets(world: &World) -> (Box<dyn Socket>, Box<dyn Socket>) {
    let listener = world.host("server").runtime().listen(port([0; 4])).await.unwrap();
    let near = world.host("client").runtime().connect("server", 80).await.unwrap();
    (near, listener.accept().await.unwrap().0)
}

#[test]
fn a_host_is_reached_by_its_name_or_address_and_nothing_else_is() {
    let run = Simulation::new(0).run(async |world| {
        let [public, private, client] =
            ["public", "private", "client"].map(|it| world.host(it).runtime());
        let open = public.listen(port([0; 4])).await.unwrap();
        let _local = private.listen(port([127, 0, 0, 1])).await.unwrap();
        assert_eq!(public.listen(port([0; 4])).await.err().unwrap().kind(), ErrorKind::AddrInUse);

        let refusal = async |name: &str| client.connect(name, 80).await.err().map(|it| it.kind());
        assert_eq!(refusal("public").await, None);
        assert_eq!(refusal(&open.local_addr().unwrap().ip().to_string()).await, None);
        assert_eq!(refusal("private").await, Some(ErrorKind::ConnectionRefused));
        assert_eq!(refusal("localhost").await, Some(ErrorKind::ConnectionRefused));
        assert_eq!(refusal("nowhere.invalid").await, Some(ErrorKind::HostUnreachable));
        assert!(private.connect("localhost", 80).await.is_ok());
    });
    run.unwrap();
}

#[test]
fn faults_cut_a_stream_short_or_hold_it_up_and_never_alter_it() {
    let sent: Vec<u8> = (0..20_000_u32).map(|at| (at % 251) as u8).collect();
    let mut endings = BTreeSet::new();
    for seed in 0..200 {
        let run = Simulation::new(seed).run(async |world| {
            let ((mut near, mut far), mut read) = (sockets(&world).await, Vec::new());
            world.start_faults();
            let write = async {
                for chunk in sent.chunks(500) {
                    near.write_all(chunk).await?;
                }
                near.close().await
            };
            let runtime = world.runtime();
            let (write, end) = (runtime.timeout(600 * SECOND, write), far.read_to_end(&mut read));
            let (_, end) = join(write, runtime.timeout(600 * SECOND, end)).await;
            assert!(sent.starts_with(&read));
            match end {
                Some(Ok(len)) => assert_eq!(len, sent.len()),
                Some(Err(ref error)) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
                None => {}
            }
            end.map(|end| end.is_ok())
        });
        endings.insert(run.unwrap());
    }
    assert_eq!(endings.len(), 3);
}

#[test]
fn a_writer_waits_until_its_peer_reads() {
    let run = Simulation::new(0).run(async |world| {
        let ((mut near, mut far), bytes) = (sockets(&world).await, vec![0; 1 << 20]);
        let mut write = near.write_all(&bytes);
        assert!(world.runtime().timeout(SECOND, &mut write).await.is_none());
        let (written, read) = join(write, far.read_exact(&mut bytes.clone())).await;
        written.and(read).unwrap();
    });
    run.unwrap();
}

#[test]
fn a_kill_closes_sockets_as_the_system_would() {
    for has_unread_input in [false, true] {
        let run = Simulation::new(0).run(async |world| {
            let ((mut near, mut far), mut read) = (sockets(&world).await, Vec::new());
            far.write_all(b"last words").await.unwrap();
            if has_unread_input {
                near.write_all(b"?").await.unwrap();
            }
            world.host("server").kill();
            assert!(far.write_all(b" from the grave").await.is_err());
            assert_eq!(near.read_to_end(&mut read).await.is_err(), has_unread_input);
            assert_eq!(read, b"last words");
        });
        run.unwrap();
    }
}

#[test]
fn a_killed_host_starts_again_and_its_old_life_can_do_nothing() {
    let run = Simulation::new(0).run(async |world| {
        let host = world.host("server");
        let (old, program) = (host.runtime(), host.spawn(pending::<()>()));
        let old_listener = old.listen(port([0; 4])).await.unwrap();
        host.kill();
        assert_eq!(program.await, None);

        let _listener = host.runtime().listen(port([0; 4])).await.unwrap();
        old.spawn(Box::pin(async { panic!("it ran") }));
        assert!(old_listener.accept().await.is_err() && old.connect("server", 80).await.is_err());
        drop(old_listener);
        assert!(world.runtime().connect("server", 80).await.is_ok());
        assert_eq!(host.spawn(async { 7 }).await, Some(7));
    });
    run.unwrap();
}

#[test]
fn a_host_is_killed_at_the_very_step() {
    for (steps, expected) in [(1, (1, None)), (4, (4, None)), (u64::MAX, (10, Some(())))] {
        let run = Simulation::new(0).run(async |world| {
            let (host, count) = (world.host("host"), Arc::new(AtomicU64::new(0)));
            let (runtime, counter) = (host.runtime(), count.clone());
            host.kill_after(2);
            host.kill_after(steps);
            let program = host.spawn(async move {
                for _ in 0..10 {
                    counter.fetch_add(1, SeqCst);
                    runtime.sleep(SECOND).await;
                }
            });
            let output = program.await;
            (count.load(SeqCst), output)
        });
        assert_eq!(run.unwrap(), expected);
    }
}
