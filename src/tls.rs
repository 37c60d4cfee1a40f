use rustls::NamedGroup;

/// Chooses the cryptography for every TLS client, since reqwest chooses none itself.
pub fn init() {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let mut provider = rustls::crypto::ring::default_provider();
    // The first is offered in each handshake, and P-384 takes ten times as long.
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    let _already_chosen = provider.install_default();
}
