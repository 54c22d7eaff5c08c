//! The adapters' free functions. The default link comes from the environment, so the paying side
//! of each test runs again in a child process.

use std::{
    env,
    process::{Command, Stdio},
    time::Duration,
};

use futures_util::future::join;
use ilp_stream_tokio::{
    CredentialOptions, Issuer, Link, Prepare, Reply, ServerSecret,
    link::{BtpListener, BtpListenerConfig, Incoming, MemoryLink, SendError},
    packet::ildcp::{self, Account},
    rng,
};

use crate::{
    Rt,
    ends::{accept, client, usd},
    pairs::{TOKEN, any_port},
    raw_packets::{pong, prepare},
};

const CHILD: &str = "CONFORMANCE_CHILD";

pub(crate) fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// Runs `test` alone in a new process, whose environment is `variables` and nothing else.
pub(crate) async fn run_in_child(test: &str, variables: &[(&str, &str)]) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test]).env_clear().env(CHILD, "1").envs(variables.iter().copied());
    let mut command = ::smol::process::Command::from(command);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

/// Answers ILDCP and raw pings itself, as a connector would.
struct Connector<L>(L);

impl<L: Link> Link for Connector<L> {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        self.0.send(prepare).await
    }

    fn can_receive(&self) -> bool {
        true
    }

    async fn receive(&self) -> Option<Incoming> {
        loop {
            let incoming = self.0.receive().await?;
            let fulfill = match incoming.prepare() {
                prepare if ildcp::is_request(prepare) => {
                    Account::new("test.alice".parse().unwrap(), usd()).to_fulfill()
                }
                prepare if prepare.data == "ping" => pong(),
                _ => return Some(incoming),
            };
            incoming.into_parts().1.respond(fulfill.into());
        }
    }
}

async fn serve_child(runtime: Rt, test: &str) {
    let config = BtpListenerConfig::new(any_port()).token(TOKEN);
    let listener = BtpListener::bind(runtime.clone(), config).await.unwrap();
    let secret = ServerSecret::generate(&mut rng());
    let issuer = Issuer::new(Account::new("test.bob".parse().unwrap(), usd()), &secret);
    let to = issuer.issue(&CredentialOptions::new(), &mut rng()).unwrap();
    let (url, shared) = (format!("btp+ws://{}", listener.local_addr()), to.secret().to_base64());
    let variables = [
        ("ILP_STREAM_LINK", &*url),
        ("ILP_STREAM_TOKEN", TOKEN),
        ("BOB_ADDRESS", to.address().as_str()),
        ("BOB_SECRET", &shared),
    ];
    // One socket is accepted, so a child that did not share its link would fail.
    let bob = async {
        let link = Connector(listener.accept().await.unwrap().0);
        let server = client(&runtime, "test.bob", link).await.server().secret(secret).listen();
        let server = server.unwrap();
        let stream = accept(&server).await;
        stream.pay_up_to(4000).unwrap();
        stream.charge(3000).await.unwrap();
        let mut bytes = [1; 128];
        assert_eq!((stream.read(&mut bytes).await.unwrap(), bytes), (128, [0; 128]));
        stream.write_all(b"thanks").await.unwrap();
        stream.connection().closed().await.unwrap().balance()
    };
    assert_eq!(join(run_in_child(test, &variables), bob).await.1, -1000);
}

/// Whether this process has a thread of tokio's, where the system shows that.
fn has_tokio_threads() -> Option<bool> {
    let mut threads = std::fs::read_dir("/proc/self/task").ok()?.flatten();
    let name = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("comm"));
    Some(threads.any(|thread| name(thread).is_ok_and(|name| name.starts_with("tokio-"))))
}

macro_rules! adapter_tests {
    ($($name:ident: $ilp:ident, $run:ident;)*) => {$(
        mod $name {
            use $ilp as ilp;

            use super::*;

            #[test]
            fn the_simple_api_uses_the_link_of_the_environment() {
                ilp_stream_conformance::$run(async |runtime| {
                    if !is_child() {
                        let test = "::the_simple_api_uses_the_link_of_the_environment";
                        return serve_child(runtime, &format!("environment::{}{test}", stringify!($name))).await;
                    }
                    let fulfill = ilp::send_packet(prepare(&runtime, Duration::from_secs(60))).await;
                    assert_eq!(fulfill.unwrap(), pong());
                    program().await.unwrap();
                    assert_ne!(has_tokio_threads(), Some(stringify!($name) != "tokio"));
                });
            }

            async fn program() -> Result<(), Box<dyn std::error::Error>> {
                let (address, secret) = (env::var("BOB_ADDRESS")?, env::var("BOB_SECRET")?);
                let stream = ilp::connect(address.parse()?, secret.parse()?).await?;
                stream.pay(1000).await?;
                stream.pay_up_to(2000)?;
                stream.charge(4000).await?;
                stream.charge_up_to(2000)?;
                stream.write_all(&[0; 128]).await?;
                stream.flush().await?;
                let mut buffer = [0; 16];
                let len = stream.read(&mut buffer).await?;
                assert_eq!(&buffer[..len], b"thanks");
                assert_eq!(stream.connection().close().await?.balance(), 1000);
                ilp::default_client().await?.close().await;
                Ok(())
            }

            #[test]
            fn a_client_on_a_custom_link_asks_it_for_an_address() {
                ilp_stream_conformance::$run(async |runtime| {
                    let (near, far) = MemoryLink::pair();
                    let _bob = client(&runtime, "test.bob", Connector(far)).await;
                    assert_eq!(ilp::client(near).await.unwrap().address().as_str(), "test.alice");
                });
            }
        }
    )*};
}

adapter_tests! {
    tokio: ilp_stream_tokio, on_tokio;
    smol: ilp_stream_smol, on_smol;
    async_std: ilp_stream_async_std, on_async_std;
}

#[test]
fn half_a_static_account_is_refused() {
    ilp_stream_conformance::on_smol(async |runtime| {
        if is_child() {
            let error = ilp_stream_smol::default_client().await.unwrap_err();
            return assert!(error.to_string().ends_with("needs ILP_STREAM_ASSET"), "{error}");
        }
        let unused = runtime.listen(any_port()).await.unwrap();
        let url = format!("btp+ws://{}", unused.local_addr().unwrap());
        let variables = [("ILP_STREAM_LINK", &*url), ("ILP_STREAM_ADDRESS", "test.alice")];
        run_in_child("environment::half_a_static_account_is_refused", &variables).await;
    });
}
