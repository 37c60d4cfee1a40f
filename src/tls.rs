/// Chooses the cryptography for every TLS client, since reqwest chooses none itself.
pub fn init() {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let _already_chosen = rustls::crypto::ring::default_provider().install_default();
}
