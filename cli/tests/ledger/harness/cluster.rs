use std::{
    fs::{self, Permissions},
    net::TcpListener,
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Command, Output},
};

use ilp_stream_tokio::{rng, sans_io::rand_core::Rng};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

pub(crate) const PASSWORD: &str = "hunter2";

/// A PostgreSQL server of our own, with full durability. It stops when this is dropped.
pub(crate) struct Cluster {
    pub(crate) port: u16,
    folder: TempDir,
    programs: PathBuf,
    /// PostgreSQL refuses to run as root, so root lends it the `postgres` user.
    user: Option<(u32, u32)>,
}

impl Cluster {
    pub(crate) fn start() -> Self {
        let user = rustix::process::geteuid().is_root().then(|| (id("-u"), id("-g")));
        let folder = TempDir::new().unwrap();
        let cluster = Self { port: free_port(), folder, programs: find_programs(), user };
        chown(&cluster.folder, user.map(|ids| ids.0), user.map(|ids| ids.1)).unwrap();
        cluster.write("password", PASSWORD);
        let flags =
            "-D data -U books -E UTF8 --no-locale --no-sync -A scram-sha-256 --pwfile password";
        cluster.expect(cluster.run("initdb", flags));
        cluster.write_certificates();
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''\n\
             ssl = on\nssl_cert_file = '../server.pem'\nssl_key_file = '../server.key'\n\
             ssl_ca_file = '../ca.pem'\n",
            cluster.port
        );
        cluster.write("data/postgresql.auto.conf", &settings);
        cluster.resume();
        cluster
    }

    pub(crate) fn url(&self) -> String {
        Self::url_at("127.0.0.1", self.port)
    }

    pub(crate) fn url_at(host: &str, port: u16) -> String {
        format!("postgres://books:{PASSWORD}@{host}:{port}/postgres")
    }

    /// The authority of the server's certificate, which is for `127.0.0.1`.
    pub(crate) fn authority(&self) -> String {
        self.folder.path().join("ca.pem").display().to_string()
    }

    /// Stops as a crash does, with no checkpoint.
    pub(crate) fn crash(&self) {
        self.expect(self.run("pg_ctl", "-D data -w -m immediate stop"));
    }

    pub(crate) fn resume(&self) {
        self.expect(self.run("pg_ctl", "-D data -w -l log start"));
    }

    pub(crate) async fn connect(&self) -> tokio_postgres::Client {
        let (client, connection) =
            tokio_postgres::connect(&self.url(), tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    /// The URL of a new, empty schema, and a client that is in it.
    pub(crate) async fn new_schema(&self, name: &str) -> (String, tokio_postgres::Client) {
        let client = self.connect().await;
        let sql = format!("CREATE SCHEMA {name}; SET search_path = {name}");
        client.batch_execute(&sql).await.unwrap();
        (format!("{}?options=-csearch_path%3D{name}", self.url()), client)
    }

    /// Restarts, and lets in only those with a certificate. Gives a URL's parameters for one.
    pub(crate) fn ask_for_certificates(&self) -> String {
        self.write("data/pg_hba.conf", "hostssl all books 127.0.0.1/32 cert\n");
        self.crash();
        self.resume();
        let folder = self.folder.path().display();
        format!("sslcert={folder}/client.pem&sslkey={folder}/client.key")
    }

    /// Everything in the database, as SQL.
    pub(crate) fn dump(&self) -> String {
        let dump = self.expect(self.run("pg_dump", &self.url()));
        // Such lines carry a random key.
        dump.lines().filter(|line| !line.contains("restrict ")).collect()
    }

    /// Runs one of PostgreSQL's programs, in a folder that it may write to.
    pub(crate) fn tool(&self, program: &str, flags: &str) {
        self.expect(self.run(program, flags));
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn run(&self, program: &str, flags: &str) -> std::io::Result<Output> {
        let mut command = Command::new(self.programs.join(program));
        if let Some((uid, gid)) = self.user {
            command.uid(uid).gid(gid);
        }
        command.args(flags.split(' ')).env_clear().current_dir(&self.folder).output()
    }

    fn expect(&self, output: std::io::Result<Output>) -> String {
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}\n{}", self.log());
        String::from_utf8(output.stdout).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(path, self.user.map(|ids| ids.0), None).unwrap();
    }

    fn write_certificates(&self) {
        let mut root = CertificateParams::default();
        root.distinguished_name.push(DnType::CommonName, "the tests' authority");
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let [root_key, key] = [(); 2].map(|()| KeyPair::generate().unwrap());
        let root = CertifiedIssuer::self_signed(root, root_key).unwrap();
        let server = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        let mut client = CertificateParams::default();
        client.distinguished_name.push(DnType::CommonName, "books");
        self.write("ca.pem", &root.pem());
        for (name, subject) in [("server", server), ("client", client)] {
            self.write(&format!("{name}.pem"), &subject.signed_by(&key, &root).unwrap().pem());
            self.write(&format!("{name}.key"), &key.serialize_pem());
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // It may be down already.
        self.run("pg_ctl", "-D data -w -m immediate stop").ok();
    }
}

/// Debian's place, or else the `PATH`.
fn find_programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders =
        versions.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
    folders.find(|folder| folder.join("initdb").exists()).expect("PostgreSQL is not installed")
}

fn id(flag: &str) -> u32 {
    let output = Command::new("id").args([flag, "postgres"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().parse().expect("there is no postgres user")
}

/// Below the ports that the system hands out, so that none takes it during a restart.
pub(crate) fn free_port() -> u16 {
    let mut ports =
        std::iter::repeat_with(|| 20_000 + (rng().next_u32() % 10_000) as u16).take(100);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("no port is free")
}
