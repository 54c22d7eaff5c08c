//! HAProxy, nginx and PgBouncer, each as a process of our own on a loopback port.
//!
//! The settings are those of Debian's packages, less the system's logs, users and sockets.

use std::{
    fs::{self, File, Permissions},
    net::{TcpListener, TcpStream},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::{Child, Command, Stdio},
};

use ilp_stream_tokio::{rng, sans_io::rand_core::Rng};
use rustix::process::{Pid, Signal, geteuid, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::harness::{PASSWORD, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Program {
    Haproxy,
    Nginx,
    NginxWithHttp2,
    Pgbouncer,
}

impl Program {
    fn settings(self, port: u16, server: u16) -> String {
        let http2 = if self == Self::NginxWithHttp2 { "http2" } else { "" };
        match self {
            Self::Haproxy => format!(
                "defaults
                    mode http
                    timeout connect 5000
                    timeout client 50000
                    timeout server 50000
                listen ilp
                    bind 127.0.0.1:{port} proto h2
                    server connector 127.0.0.1:{server}\n"
            ),
            Self::Nginx | Self::NginxWithHttp2 => format!(
                "daemon off; worker_processes auto; pid nginx.pid;
                events {{ worker_connections 768; }}
                http {{
                    sendfile on; tcp_nopush on; gzip on; access_log off;
                    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
                    uwsgi_temp_path tmp; scgi_temp_path tmp;
                    server {{
                        listen 127.0.0.1:{port} {http2};
                        location / {{ proxy_pass http://127.0.0.1:{server}; }}
                    }}
                }}\n"
            ),
            Self::Pgbouncer => format!(
                "[databases]\n* = host=127.0.0.1 port={server}\n\
                 [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
                 auth_type = md5\nauth_file = users\n"
            ),
        }
    }

    fn command_line(self) -> &'static str {
        match self {
            Self::Haproxy => "haproxy -W -db -f settings",
            Self::Nginx | Self::NginxWithHttp2 => "nginx -p . -e stderr -c settings",
            // It refuses to run as root.
            Self::Pgbouncer if geteuid().is_root() => "pgbouncer -u nobody settings",
            Self::Pgbouncer => "pgbouncer settings",
        }
    }
}

/// Dropping it kills the process and its workers.
pub(super) struct Daemon {
    pub(super) port: u16,
    program: Program,
    process: Child,
    folder: TempDir,
}

impl Daemon {
    /// Starts one in front of the loopback port `server`.
    pub(super) async fn start(program: Program, server: u16) -> Self {
        // Below those that the system hands out and those of the databases, to last over a restart.
        let ports = (0..100).map(|_| 10_000 + (rng().next_u32() % 10_000) as u16);
        let port = { ports }.find(|&it| TcpListener::bind(("127.0.0.1", it)).is_ok()).unwrap();
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let users = format!("\"books\" \"{PASSWORD}\"\n");
        for (name, text) in [("settings", program.settings(port, server)), ("users", users)] {
            fs::write(folder.path().join(name), text).unwrap();
            fs::set_permissions(folder.path().join(name), Permissions::from_mode(0o644)).unwrap();
        }
        let mut daemon = Self { port, program, process: spawn(program, &folder), folder };
        daemon.await_port().await;
        daemon
    }

    /// As `systemctl reload` does.
    pub(super) fn reload(&self) {
        let signal = if self.program == Program::Haproxy { Signal::USR2 } else { Signal::HUP };
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Sends `signal` to all its processes, and starts it again once they have gone.
    pub(super) async fn restart(&mut self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.process), signal).unwrap();
        until("the proxy ends", async || {
            self.process.try_wait().unwrap().is_some() && !self.is_listening()
        })
        .await;
        self.process = spawn(self.program, &self.folder);
        self.await_port().await;
    }

    async fn await_port(&mut self) {
        until("the proxy listens", async || {
            let log = || fs::read_to_string(self.folder.path().join("log")).unwrap();
            assert_eq!(self.process.try_wait().unwrap(), None, "{}", log());
            self.is_listening()
        })
        .await;
    }

    fn is_listening(&self) -> bool {
        TcpStream::connect(("127.0.0.1", self.port)).is_ok()
    }
}

fn spawn(program: Program, folder: &TempDir) -> Child {
    let (name, arguments) = program.command_line().split_once(' ').unwrap();
    let log = File::create(folder.path().join("log")).unwrap();
    let mut command = Command::new(name);
    // Debian puts them where only root's `PATH` looks.
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default());
    command.args(arguments.split(' ')).env_clear().env("PATH", path).current_dir(folder);
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
    command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"))
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // The id of a process that has ended may be another's by now.
        if matches!(self.process.try_wait(), Ok(None)) {
            kill_process_group(Pid::from_child(&self.process), Signal::KILL).ok();
            self.process.wait().ok();
        }
    }
}
