//! A real sshd on loopback for one test, with its own keys, home folder and account.
//!
//! It runs in a mount namespace in which /etc/passwd, /etc/shadow and PAM's rules are its own,
//! so that a test can choose the login shell and knows the password.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use super::{Study, in_private_mounts, signal, wait_until};

pub const CLIENTS: [&str; 2] = ["builtin", "openssh"];
pub const PASSWORD: &str = "open sesame";
const PASSWORD_HASH: &str = "$5$test$Boz.quMKIKzS.UJFIgQ3KHTiNNKuZMECQKH61uLGij4";

pub struct Sshd {
    pub dir: PathBuf,
    pub port: u16,
    listener: Option<Child>,
    _temporary: tempfile::TempDir,
}

impl Sshd {
    /// `settings` are lines of sshd_config, and win over the defaults. The host's alias is `far`.
    pub fn up(settings: &str) -> Self {
        Self::with_shell("/bin/bash", settings)
    }

    pub fn with_shell(shell: &str, settings: &str) -> Self {
        let temporary = tempfile::Builder::new().prefix("sshd").tempdir_in("/tmp").unwrap();
        let mut sshd = Self {
            dir: temporary.path().to_owned(),
            port: free_port(),
            listener: None,
            _temporary: temporary,
        };
        let (dir, port) = (sshd.dir.display(), sshd.port);
        let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        sshd.write(
            "passwd",
            &format!("me:x:{uid}:{gid}::{dir}/home:{shell}\nsshd:x:65534:65534::/run/sshd:/bin/false\n"),
        );
        sshd.write("shadow", &format!("me:{PASSWORD_HASH}:20000:0:99999:7:::\n"));
        sshd.write("pam/sshd", "auth required pam_unix.so nodelay\naccount required pam_permit.so\nsession required pam_permit.so\n");
        sshd.write("home/.bash_profile", "PATH=~/bin:$PATH\n");
        sshd.write("banner", "Authorised use only\n");
        sshd.write("authorized_keys", &sshd.make_key("key", "ed25519", ""));
        sshd.write("known_hosts", &format!("[127.0.0.1]:{port} {}", sshd.make_key("host", "ed25519", "")));
        sshd.make_key("host-ecdsa", "ecdsa", "");
        sshd.write(
            "sshd_config",
            &format!(
                "{}\nListenAddress 127.0.0.1:{port}\nHostKey {dir}/host\nHostKey {dir}/host-ecdsa\n\
                 AuthorizedKeysFile {dir}/authorized_keys\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
                 PermitRootLogin yes\nPermitOpen 127.0.0.1:{port}\nStrictModes no\nPidFile none\nSetEnv SLURM_CONF=/dev/null\n",
                settings.replace("DIR", &dir.to_string())
            ),
        );
        sshd.configure("");
        sshd.start();
        sshd
    }

    /// Lines of ssh_config that win over the defaults. `DIR` stands for this server's folder.
    pub fn configure(&self, settings: &str) {
        let defaults = format!(
            "Host *\nHostName 127.0.0.1\nPort {}\nUser me\nIdentityFile DIR/key\nIdentityAgent none\n\
             UserKnownHostsFile DIR/known_hosts\nGlobalKnownHostsFile /dev/null\nUpdateHostKeys no\n",
            self.port
        );
        self.write(
            "ssh_config",
            &format!("{settings}\n{defaults}").replace("DIR", &self.dir.to_string_lossy()),
        );
    }

    /// A study whose site `far` is this server. Its runs can append to `$LEDGER`.
    pub fn study(&self, client: &str, spec: &str) -> Study {
        let study = Study::new("");
        study.write(
            "study.toml",
            &format!("{spec}\n{}", site(&study, &self.workdir(), Some(("far", &self.dir, client)))),
        );
        study
    }

    pub fn workdir(&self) -> PathBuf {
        self.dir.join("scratch")
    }

    /// Makes a pair of keys, and returns the public one.
    pub fn make_key(&self, name: &str, kind: &str, passphrase: &str) -> String {
        self.run("ssh-keygen", &["-q", "-t", kind, "-a", "1", "-N", passphrase, "-C", name, "-f", name]);
        self.read(&format!("{name}.pub"))
    }

    #[track_caller]
    pub fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = Command::new(program)
            .args(arguments)
            .current_dir(&self.dir)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{program} {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// A file that starts with `#!` is made executable.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(
            &path,
            fs::Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 }),
        )
        .unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap_or_default()
    }

    pub fn logins(&self) -> usize {
        self.read("log").matches("Accepted ").count()
    }

    pub fn start(&mut self) {
        let mounts =
            "mount --bind passwd /etc/passwd; mount --bind shadow /etc/shadow; mount --bind pam /etc/pam.d
                      mount -t tmpfs -o mode=755 run /run; mkdir /run/sshd";
        let words = in_private_mounts(mounts);
        let log = fs::File::options().create(true).append(true).open(self.dir.join("log")).unwrap();
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .args(["/usr/sbin/sshd", "-D", "-e", "-f"])
            .arg(self.dir.join("sshd_config"));
        let listener = self
            .listener
            .insert(command.current_dir(&self.dir).stdin(Stdio::null()).stderr(log).spawn().unwrap());
        wait_until("sshd listens", || {
            assert!(
                listener.try_wait().unwrap().is_none(),
                "{}",
                fs::read_to_string(self.dir.join("log")).unwrap()
            );
            TcpStream::connect(("127.0.0.1", self.port)).is_ok()
        });
    }

    /// The processes that serve its connections.
    pub fn connections(&self) -> Vec<u32> {
        self.listener.iter().flat_map(|listener| sshd_children(listener.id())).collect()
    }

    /// Ends the listener and every connection, but not what they started.
    pub fn stop(&mut self) {
        let connections = self.connections();
        if let Some(mut listener) = self.listener.take() {
            listener.kill().unwrap();
            listener.wait().unwrap();
        }
        signal("KILL", &connections);
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The table of the site `far`. `ssh` is an alias, the folder that holds `ssh_config`, and a client.
pub fn site(study: &Study, workdir: &Path, ssh: Option<(&str, &Path, &str)>) -> String {
    let ssh = ssh.map(|(alias, dir, client)| {
        format!("ssh = {alias:?}\nssh_config = {:?}\nssh_client = {client:?}\n", dir.join("ssh_config"))
    });
    format!(
        "[sites.far]\nworkdir = {workdir:?}\npoll = \"1s\"\nenv.LEDGER = {:?}\n{}",
        study.env["LEDGER"],
        ssh.unwrap_or_default()
    )
}

/// The files below `dir` that have this name.
pub fn find(dir: &Path, name: &str) -> Vec<PathBuf> {
    let output = Command::new("find").arg(dir).args(["-name", name]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().lines().map(PathBuf::from).collect()
}

fn sshd_children(parent: u32) -> Vec<u32> {
    let output =
        Command::new("ps").args(["-o", "pid=,comm=", "--ppid", &parent.to_string()]).output().unwrap();
    let listing = String::from_utf8(output.stdout).unwrap();
    let children = listing
        .lines()
        .filter(|line| line.contains("sshd"))
        .filter_map(|line| line.split_whitespace().next()?.parse().ok());
    children.flat_map(|child| [vec![child], sshd_children(child)].concat()).collect()
}

/// Picks a port below the Slurm lab's and the kernel's own, so that it is still free after an outage.
fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 90) as u16 * 100;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
