use rstest::rstest;

use super::{assert_does_not_compile, assert_fails};
use crate::tests::{compile, run, run_on};

/// From FIPS 180, RFC 1321 and RFC 9562, or else from Python's `hmac` and `uuid`.
#[rstest]
#[case("hex.encode(sha256('abc'))", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")]
#[case("hex.encode(md5(b''))", "d41d8cd98f00b204e9800998ecf8427e")]
#[case("hex.encode(md5('message digest'))", "f96b697d7cb7938d525a2f31aaf161d0")]
#[case(
    "hex.encode(hmac.sha256('name', 'ada@example.com'))",
    "73c43507a0192e95887a051ea55e31d1744e34bf152ba65977f3e52fd1f683a5"
)]
#[case("uuid.v5('dns', 'www.example.com')", "2ed6657d-e927-568b-95e1-2665a8aea6a2")]
#[case("uuid.v5('url', 'é')", "10e1d6de-dc68-53f0-883a-30ec870dd739")]
#[case("uuid.v5('oid', 'é')", "4c9d8941-1dcb-56d3-9fe5-b5aef28ef637")]
#[case("uuid.v5('x500', 'é')", "d13e05fb-cfd5-575b-8154-f5979b02b254")]
#[case(
    "uuid.v5('6BA7B810-9DAD-11D1-80B4-00C04FD430C8', b'www.example.com')",
    "2ed6657d-e927-568b-95e1-2665a8aea6a2"
)]
fn digests_give_the_known_answers(#[case] source: &str, #[case] expected: &str) {
    assert_eq!(run(source), Ok(format!("{expected:?}")));
}

#[test]
fn each_hmac_uses_the_key_that_it_names_and_no_empty_one() {
    // The second case of RFC 4231.
    let mut expr = compile(
        "hmac.sha256('a', '') != hmac.sha256('b', '') && hmac.sha256('c', 'what do ya want for nothing?')
            == hex.decode('5BDCC146BF60754E6A042426089575C75A003F089D2739839DEC58B964EC3843')",
    );
    expr.set_secrets(["one", "two", "Jefe"].map(|key| key.as_bytes().into()).into());
    assert_eq!(expr.test(&[]), Ok(true));
    expr.set_secrets(vec![b""[..].into(); 3]);
    assert!(expr.test(&[]).unwrap_err().to_string().contains("the secret is empty"));
}

#[rstest]
#[case(
    "HTTPS://u:p@Example.com:443/a/../b%2Fc?x=1#top",
    r#"["https","Example.com:443","Example.com","443","/a/../b%2Fc",{"x":["1"]}]"#
)]
#[case("https://[::1]:80", r#"["https","[::1]:80","::1","80","",{}]"#)]
#[case("https://[::1]/é b", r#"["https","[::1]","::1","","/%C3%A9%20b",{}]"#)]
#[case(
    "/go?to=https://a.b/&k=a+b&&k=%2B&on",
    r#"["","","","","/go",{"to":["https://a.b/"],"k":["a b","+"],"on":[""]}]"#
)]
#[case("https://a.b#@c.d/?x", r#"["https","a.b","a.b","","",{}]"#)]
#[case("mailto:ada@example.com?subject=hi", r#"["mailto","","","","",{"subject":["hi"]}]"#)]
fn a_url_is_split_as_it_is_written(#[case] url: &str, #[case] parts: &str) {
    let source = "cel.bind(u, url(value), [u.getScheme(), u.getHost(), u.getHostname(), u.getPort(), u.getEscapedPath(), u.getQuery()])";
    assert_eq!(run_on(source, &url.into()).as_deref(), Ok(parts));
}

#[rstest]
#[case("isURL", &["", "../a", "example.com/a", "https://a:b:c:d", "https://a b/", "https://a.b\\@c.d/", "https://[a]/", "/%zz", "/a\n"])]
#[case("isIP", &["", "192.0.2", "192.0.2.01", "192.0.2.1:80", "fe80::1%en0", "::ffff:192.0.2.1", "192.0.2.0/24"])]
#[case("isCIDR", &["192.0.2.0", "192.0.2.0/33", "192.0.2.0/+8", "192.0.2.0/08", "192.0.02.0/24", "::ffff:c000:200/120"])]
fn what_could_be_misread_is_not_valid(#[case] test: &str, #[case] texts: &[&str]) {
    for text in texts {
        assert_eq!(run_on(&format!("{test}(value)"), &(*text).into()).as_deref(), Ok("false"), "{text}");
    }
}

#[test]
fn any_text_is_decoded_as_it_was_encoded() {
    let holds = compile(
        "url.decode(url.encode(key)) == key && string(hex.decode(hex.encode(key))) == key
        && ('/?' + url.encode(key) + '=' + url.encode(key)).getQuery() == {key: [key]}",
    );
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let limits = std::iter::repeat_n(['\x7f', '\x7f', char::MAX], random.usize(..4)).flatten();
        let text: String = limits.map(|limit| random.char(..=limit)).collect();
        assert_eq!(holds.test(&[&text.as_str().into()]), Ok(true), "{text:?}");
    }
}

#[rstest]
#[case("hex.decode('abc')", "pairs of hex digits")]
#[case("hex.decode('+1')", "pairs of hex digits")]
#[case("url.decode('100%')", "two hex digits")]
#[case("'/?q=%E9'.getQuery()", "not UTF-8")]
#[case("sha256(value.id)", "found int")]
#[case("isIP(cidr('192.0.2.0/24'))", "found net.CIDR")]
#[case(
    "cel.bind(s, lists.range(9000).map(n, 'éééé').join(), lists.range(99).map(n, s.normalize()))",
    "cost limit"
)]
fn text_that_does_not_fit_gets_the_cause(#[case] source: &str, #[case] cause: &str) {
    assert_fails(source, cause);
}

#[rstest]
#[case("x.normalize('nfc')", "the forms are")]
#[case("uuid.v5('email', x)", "a namespace is")]
#[case("hmac.sha256(x, x)", "spec.secrets")]
#[case("'192.0.2.0'.containsIP(x)", "not a range")]
#[case("cidr('192.0.2.0/33').containsIP(x)", "not a range")]
#[case("x.round(2, 'half_up')", "the modes are")]
fn a_wrong_literal_does_not_compile(#[case] source: &str, #[case] cause: &str) {
    assert_does_not_compile(source, cause);
}
