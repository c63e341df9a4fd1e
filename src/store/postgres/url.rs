//! Reads a PostgreSQL URL. It may hold a password, and a mistyped one may hold it anywhere, so no
//! message quotes a URL that was not understood.

use std::{error::Error as StdError, fmt, fs, net::IpAddr, sync::Arc};

use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto::ring};

use crate::{
    model::{Error, Reason, Result, quoted},
    trust::CaFileVerifier,
};

const DEFAULT_PORT: u16 = 5432;

/// Where a cluster's database is, and how to log in. It is shown without the login.
#[derive(Clone)]
pub(crate) struct StoreUrl {
    /// They are tried in order, and the first that takes writes is used.
    pub(super) servers: Vec<Config>,
    pub(super) tls: MakeRustlsConnect,
}

/// The parameters that the driver does not know, or that mean more here.
#[derive(Default)]
struct TlsParameters {
    mode: Option<String>,
    root_certificate: Option<String>,
}

impl StoreUrl {
    /// `password` is used if the URL has none.
    pub(crate) fn parse(url: &str, password: Option<&str>) -> Result<Self> {
        let rest = ["postgres://", "postgresql://"].iter().find_map(|it| url.strip_prefix(it));
        let rest = rest.ok_or_else(|| refusal("must look like postgres://USER@HOST/DATABASE"))?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['/', '?']) {
            return Err(refusal("has a / or ? before an @; write them as %2F, %3F and %40"));
        }
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (tls, query) = TlsParameters::take_from(query)?;

        let login = login.replace('@', "%40");
        let server = |host| {
            let mut config: Config = format!("postgres://{login}@{host}/{database}?{query}")
                .parse()
                .map_err(|_| refusal("has a malformed host, port or escape"))?;
            if config.get_hosts().len() != 1 {
                return Err(refusal(
                    "must name each host once, as in postgres://USER@A,B/DATABASE",
                ));
            }
            if config.get_user().is_none_or(str::is_empty) {
                return Err(refusal("names no user, as in postgres://USER@HOST/DATABASE"));
            }
            if let Some(password) = password.filter(|_| config.get_password().is_none()) {
                config.password(password);
            }
            let mode = tls.mode_for(&config)?;
            config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
            Ok(config)
        };
        let servers = hosts.split(',').map(server).collect::<Result<Vec<_>>>()?;
        let is_used = servers.iter().any(|server| server.get_ssl_mode() != SslMode::Disable);
        let config = tls.client_config(is_used).map_err(|error| {
            refusal(&format!("asks for TLS, and its `sslrootcert` cannot be used: {error}"))
        })?;
        Ok(Self { servers, tls: MakeRustlsConnect::new(config) })
    }
}

impl TlsParameters {
    /// Also returns the other parameters, each of them checked.
    fn take_from(query: &str) -> Result<(Self, String)> {
        let (mut tls, mut others) = (Self::default(), Vec::new());
        let mut may_quote = true;
        for (number, pair) in (1..).zip(query.split('&').filter(|pair| !pair.is_empty())) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match key {
                "sslmode" => tls.mode = value,
                "sslrootcert" => tls.root_certificate = value,
                _ if format!("postgres://?{pair}").parse::<Config>().is_ok() => others.push(pair),
                _ => {
                    let which = if may_quote { quoted(key) } else { format!("number {number}") };
                    return Err(refusal(&format!(
                        "has an unknown or malformed parameter, {which}"
                    )));
                }
            }
            // What follows may be the rest of a password with an & in it.
            may_quote &= key != "password";
        }
        Ok((tls, others.join("&")))
    }

    /// TLS is always verified. Only on this machine is it off unless the URL asks for it.
    fn mode_for(&self, server: &Config) -> Result<SslMode> {
        match self.mode.as_deref() {
            Some("disable") => Ok(SslMode::Disable),
            None | Some("allow" | "prefer")
                if is_on_this_machine(server) && self.root_certificate.is_none() =>
            {
                Ok(SslMode::Disable)
            }
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
                Ok(SslMode::Require)
            }
            Some(_) => Err(refusal("has an unknown `sslmode`; use verify-full or disable")),
        }
    }

    fn client_config(&self, is_used: bool) -> Result<ClientConfig, Box<dyn StdError>> {
        #[allow(deprecated, reason = "it is the provider that the server uses")]
        let builder = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()?;
        let builder = match self.root_certificate.as_deref() {
            Some(path) if is_used && path != "system" => {
                let verifier = CaFileVerifier::from_pem(&fs::read(path)?)?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
            _ => {
                let mut roots = RootCertStore::empty();
                if is_used {
                    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                }
                builder.with_root_certificates(roots)
            }
        };
        let mut config = builder.with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(config)
    }
}

fn is_on_this_machine(server: &Config) -> bool {
    let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
    match (server.get_hostaddrs(), &server.get_hosts()[0]) {
        ([address, ..], _) => is_loopback(*address),
        ([], Host::Tcp(name)) => name == "localhost" || name.parse().is_ok_and(is_loopback),
        ([], Host::Unix(_)) => true,
    }
}

/// The host and the port.
pub(super) fn address(server: &Config) -> String {
    let port = server.get_ports().first().unwrap_or(&DEFAULT_PORT);
    match &server.get_hosts()[0] {
        Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
        Host::Tcp(name) => format!("{name}:{port}"),
        Host::Unix(folder) => format!("{}:{port}", folder.display()),
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = &self.servers[0];
        let database = first.get_dbname().or(first.get_user()).unwrap_or_default();
        write!(f, "{}/{database}", Vec::from_iter(self.servers.iter().map(address)).join(","))
    }
}

fn refusal(fault: &str) -> Error {
    Error::new(Reason::InvalidSetup, format!("the store's URL {fault}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> StoreUrl {
        StoreUrl::parse(url, Some("from a variable")).unwrap()
    }

    #[test]
    fn each_host_gets_the_login_and_the_login_is_not_shown() {
        let url = parse("postgresql://air:p@ss%2F@a.example,[::1]:6432/data?connect_timeout=3");
        assert_eq!(url.to_string(), "a.example:5432,[::1]:6432/data");
        assert!(url.servers.iter().all(|it| it.get_password() == Some(b"p@ss/")));
        let url = parse("postgres:///data?host=/run/postgresql&user=air");
        assert_eq!(url.to_string(), "/run/postgresql:5432/data");
        assert_eq!(url.servers[0].get_password(), Some(&b"from a variable"[..]));
    }

    #[test]
    fn tls_is_required_beyond_loopback_unless_it_is_disabled() {
        for (rest, mode) in [
            ("127.0.0.1/d", SslMode::Disable),
            ("localhost/d?sslmode=prefer", SslMode::Disable),
            ("localhost/d?sslmode=require", SslMode::Require),
            ("localhost/d?sslrootcert=system", SslMode::Require),
            ("localhost/d?hostaddr=192.0.2.1", SslMode::Require),
            ("db.example/d", SslMode::Require),
            ("db.example/d?sslmode=prefer", SslMode::Require),
            ("db.example/d?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(parse(&format!("postgres://u@{rest}")).servers[0].get_ssl_mode(), mode);
        }
    }

    #[test]
    fn a_wrong_url_is_explained_without_its_password() {
        for (url, fault) in [
            ("mysql://u:secret@h/d", "must look like"),
            ("host=h password=secret", "must look like"),
            ("postgres://u:secret/d", "malformed host"),
            ("postgres://u:a/secret@h/d", "%2F"),
            ("postgres://u:secret@h:port/d", "malformed host"),
            ("postgres://u:secret@/d", "each host once"),
            ("postgres://h/d?password=secret", "no user"),
            ("postgres://u:secret@h/d?sslmod=x", "\"sslmod\""),
            ("postgres://u@h/d?password=a&secret", "number 2"),
            ("postgres://u:secret@h/d?sslmode=yes", "unknown `sslmode`"),
            ("postgres://u:secret@h/d?sslrootcert=/no/such/file", "No such file"),
        ] {
            let message = StoreUrl::parse(url, None).err().expect(url).to_string();
            assert!(message.contains(fault) && !message.contains("secret"), "{url}: {message}");
        }
    }
}
