//! The builtin client, ssh2. Its calls block, so each connection has a thread of its own.

use std::net::{Shutdown, SocketAddr, TcpStream, ToSocketAddrs};

use ssh2::{Channel, ErrorCode, MethodType, Session};
use tokio::sync::oneshot;

use super::config::Host;
use super::failure::Failure;
use super::host_keys::KnownKeys;
use super::shell::{COMMAND, Link};
use super::{login, pump};

/// libssh2 calls this KEX_FAILURE.
const NO_AGREEMENT: ErrorCode = ErrorCode::Session(-5);
/// libssh2 calls this KEY_EXCHANGE_FAILURE. A dropped connection also gives it.
const EXCHANGE_FAILED: ErrorCode = ErrorCode::Session(-8);
/// A server may wait this long while the user approves the login on a phone.
const LOGIN_PATIENCE_MS: u32 = 300_000;

pub async fn connect(host: &Host, may_fall_back: bool) -> Result<Link, Failure> {
    if let Some(why) = host.beyond_builtin() {
        return Err(Failure::Unsuited(why));
    }
    let host = host.clone();
    let (near, far) = tokio::io::duplex(256 << 10);
    let (tell_opened, opened) = oneshot::channel();
    let (tell_ending, ending) = oneshot::channel();
    let work = move || match open(&host, may_fall_back) {
        Err(failure) => drop(tell_opened.send(Err(failure))),
        Ok((socket, session, mut channel)) => {
            let _ = tell_opened.send(Ok(()));
            let _ = tell_ending.send(pump::run(&socket, &session, &mut channel, far, host.keep_alive()));
            let _ = session.disconnect(None, "done", None);
            // libssh2 frees its memory only when it may block, and on a closed socket it never has to.
            let _ = socket.shutdown(Shutdown::Both);
            session.set_blocking(true);
        }
    };
    // The process would wait at its end for one of tokio's threads, even for one that sits at a prompt.
    std::thread::Builder::new().spawn(work).map_err(unreachable)?;
    opened.await.map_err(unreachable)??;
    let (output, input) = tokio::io::split(near);
    let ending = Box::pin(async { ending.await.unwrap_or_else(unreachable) });
    Ok(Link { input: Box::new(input), output: Box::new(output), ending })
}

fn unreachable(cause: impl ToString) -> Failure {
    Failure::Unreachable(cause.to_string())
}

fn open(host: &Host, may_fall_back: bool) -> Result<(TcpStream, Session, Channel), Failure> {
    let known = KnownKeys::read_for_any_port(&host.known_hosts_files(), &host.key_name());
    if known.has_authority() {
        return Err(Failure::Unsuited("a certificate authority vouches for the host".to_owned()));
    }
    let broken = |cause: ssh2::Error| unreachable(cause.message());
    let mut session = Session::new().map_err(broken)?;
    choose_algorithms(&session, host, &known)?;
    let socket = dial(host)?;
    session.set_tcp_stream(socket.try_clone().map_err(unreachable)?);
    session.set_timeout(u32::try_from(host.connect_timeout().as_millis()).unwrap_or(u32::MAX));
    session.handshake().map_err(|cause| {
        if cause.code() == NO_AGREEMENT || (cause.code() == EXCHANGE_FAILED && may_fall_back) {
            Failure::Unsuited("ssh2 and the server agree on no key exchange".to_owned())
        } else {
            broken(cause)
        }
    })?;
    known.check(session.host_key().ok_or_else(|| unreachable("the server showed no host key"))?.0)?;
    session.set_timeout(LOGIN_PATIENCE_MS);
    login::log_in(&session, host, may_fall_back)?;
    let mut channel = session.channel_session().map_err(broken)?;
    channel.exec(COMMAND).map_err(broken)?;
    Ok((socket, session, channel))
}

fn dial(host: &Host) -> Result<TcpStream, Failure> {
    let failed =
        |cause: &dyn std::fmt::Display| unreachable(format!("{} port {}: {cause}", host.name(), host.port()));
    let is_allowed = |address: &SocketAddr| match host.get("AddressFamily") {
        Some("inet") => address.is_ipv4(),
        Some("inet6") => address.is_ipv6(),
        _ => true,
    };
    let mut failure = failed(&"no address");
    for address in
        (host.name(), host.port()).to_socket_addrs().map_err(|cause| failed(&cause))?.filter(is_allowed)
    {
        match TcpStream::connect_timeout(&address, host.connect_timeout()) {
            Ok(socket) => return socket.set_nodelay(true).map(|()| socket).map_err(unreachable),
            Err(cause) => failure = failed(&cause),
        }
    }
    Err(failure)
}

/// Offers only what the user's ssh would, so that the builtin client is never the weaker one.
fn choose_algorithms(session: &Session, host: &Host, known: &KnownKeys) -> Result<(), Failure> {
    for (method, keyword) in [
        (MethodType::Kex, "KexAlgorithms"),
        (MethodType::HostKey, "HostKeyAlgorithms"),
        (MethodType::CryptCs, "Ciphers"),
        (MethodType::CryptSc, "Ciphers"),
        (MethodType::MacCs, "MACs"),
        (MethodType::MacSc, "MACs"),
    ] {
        let supported = session.supported_algs(method).unwrap_or_default();
        let mut names: Vec<&str> =
            host.get(keyword).map_or_else(|| supported.clone(), |list| list.split(',').collect());
        names.retain(|name| supported.contains(name) && !name.contains("-cert-"));
        // ChaCha20 goes last because libssh2 has it in plain C, while AES is OpenSSL's.
        names.sort_by_key(|name| (!known.has_key_for(name), name.starts_with("chacha20")));
        if names.is_empty() || session.method_pref(method, &names.join(",")).is_err() {
            return Err(Failure::Unsuited(format!("ssh2 has none of the host's {keyword}")));
        }
    }
    Ok(())
}
