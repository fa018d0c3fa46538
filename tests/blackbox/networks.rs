//! A home node: behind a private CA, or behind Tor.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
};

use paidonce::sandbox::wire::{Server, speak_http};
use parking_lot::Mutex;

use crate::harness::*;

#[test]
fn a_private_ca_is_named_and_the_event_survives_until_it_is_trusted() {
    let mut shop = Shop::new();
    let mut authority = rcgen::CertificateParams::default();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority
        .distinguished_name
        .push(rcgen::DnType::CommonName, "A home CA");
    let authority =
        rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
            .unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let tls = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let tls = tls
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let tls = Arc::new(
        tls.with_single_cert(
            vec![certificate.der().clone()],
            key.serialize_der().try_into().unwrap(),
        )
        .unwrap(),
    );
    let behind = shop.btcpay.url();
    let front = Server::tcp(0, move |stream| {
        speak_http(
            rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), stream),
            &|asked| {
                let answer = request(
                    "GET",
                    &format!("{behind}{}", asked.path),
                    &[("authorization", asked.header("authorization"))],
                    None,
                );
                Response::json(answer.status, &answer.json())
            },
        )
    })
    .unwrap();
    shop = shop
        .with(&format!("sources.btcpay.url = 'https://{}'", front.address))
        .start();

    shop.buy(BTCPAY, "O42");
    let event = &shop.list("events")[0];
    assert_eq!(event["state"], "pending");
    ["certificate", "ca_file"]
        .iter()
        .for_each(|part| assert_has(&event["error"], part));

    shop.write("ca.pem", authority.pem());
    shop.set("sources.btcpay.ca_file = 'ca.pem'");
    shop.restart();
    until("the order is paid", || shop.order("O42")["state"] == "paid");
    shop.assert_once("O42");
}

#[test]
fn an_onion_name_goes_to_the_proxy() {
    let shop = Shop::new();
    let (names, behind) = (
        Arc::new(Mutex::new(Vec::new())),
        shop.btcpay.url().replace("http://", ""),
    );
    let asked = Arc::clone(&names);
    // SOCKS 5, always connecting to the stand-in.
    let proxy = Server::tcp(0, move |stream| {
        let read = |length: usize| {
            let mut bytes = vec![0; length];
            (&stream).read_exact(&mut bytes).map(|()| bytes)
        };
        read(read(2)?[1].into())?;
        (&stream).write_all(&[5, 0])?;
        let head = read(5)?;
        assert_eq!(head[3], 3, "the address is a name");
        asked
            .lock()
            .push(String::from_utf8(read(head[4].into())?).unwrap());
        read(2)?;
        (&stream).write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let onward = TcpStream::connect(&behind)?;
        let (mut back, mut client) = (onward.try_clone()?, stream.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut back, &mut client));
        std::io::copy(&mut &stream, &mut &onward).map(drop)
    })
    .unwrap();
    let shop = shop.with("sources.btcpay.url = 'http://mynode.onion'");
    assert_has(shop.cli("status").failed(), "socks5h://");
    let shop = shop
        .with(&format!(
            "sources.btcpay.proxy = 'socks5h://{}'",
            proxy.address
        ))
        .start();

    shop.buy(BTCPAY, "O42");
    shop.assert_once("O42");
    assert_eq!(*names.lock(), ["mynode.onion"]);
}
