//! Self-signed certificates like those of `openssl req -x509`, given as `--tls-ca`.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, date_time_ymd};

use crate::harness::{Ran, Server, run, text};

/// The certificate and its key, as PEM.
pub fn self_signed(common_name: &str, names: &[&str], years: [i32; 2]) -> [String; 2] {
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    let (mut params, key) = (CertificateParams::new(names).unwrap(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, common_name);
    [params.not_before, params.not_after] = years.map(|year| date_time_ymd(year, 1, 1));
    [params.self_signed(&key).unwrap().pem(), key.serialize_pem()]
}

/// Calls a server on 127.0.0.1 that has `identity`.
fn call(identity: &[String; 2], trusted: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let [cert, key, ca] =
        [("cert", &*identity[0]), ("key", &identity[1]), ("ca", trusted)].map(|(name, pem)| {
            fs::write(folder.path().join(name), pem).unwrap();
            text(&folder.path().join(name)).to_owned()
        });
    let server = Server::start(&["--in-memory", "--tls-cert", &cert, "--tls-key", &key]);
    run(&["series", "list", "--server", &server.url.replace("http", "https"), "--tls-ca", &ca])
}

pub const VALID: [i32; 2] = [2020, 2999];

#[test]
fn the_trusted_certificate_itself_is_accepted_under_either_kind_of_name() {
    for identity in [self_signed("x", &["127.0.0.1"], VALID), self_signed("127.0.0.1", &[], VALID)]
    {
        call(&identity, &identity[0]).ok();
    }
}

#[test]
fn a_wrong_name_or_date_or_another_certificate_is_refused_with_its_cause() {
    for (identity, cause) in [
        (self_signed("127.0.0.1", &["example.org"], VALID), "not valid for name"),
        (self_signed("127.0.0.10", &[], VALID), "not valid for name"),
        (self_signed("127.0.0.1", &[], [2020, 2021]), "expired"),
        (self_signed("x", &["127.0.0.1"], [2998, 2999]), "not valid yet"),
    ] {
        call(&identity, &identity[0]).fails(2, cause);
    }
    let [identity, twin] = [(); 2].map(|()| self_signed("127.0.0.1", &["127.0.0.1"], VALID));
    call(&identity, &twin[0]).fails(2, "UnknownIssuer");
    call(&identity, "no certificate").fails(2, "expected a certificate");
}
