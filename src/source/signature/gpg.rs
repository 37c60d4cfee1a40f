//! OpenPGP signatures. The `pgp` crate does the arithmetic; which keys count is decided here.

use jiff::Timestamp;
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{KeyDetails, Tag};

use super::Signed;

const ARMOR: &str = "-----BEGIN PGP";

pub fn parse(file: &[u8]) -> Result<Vec<SignedPublicKey>, String> {
    let keys = || -> pgp::errors::Result<Vec<_>> {
        let Some(text) = str::from_utf8(file).ok().filter(|text| text.contains(ARMOR)) else {
            return SignedPublicKey::from_bytes_many(file)?.collect();
        };
        // Exports are often appended to one another, and the crate stops after the first.
        let mut keys = Vec::new();
        for (start, _) in text.match_indices(ARMOR) {
            keys.extend(SignedPublicKey::from_string_many(&text[start..])?.0);
        }
        keys.into_iter().collect()
    };
    // The crate's errors may quote the file, which could be a private key given by mistake.
    keys().map_err(|_| "it is not what `gpg --export` writes".into())
}

pub fn verify(signed: &Signed, keys: &[SignedPublicKey], now: Timestamp) -> Result<(), String> {
    let parsed = DetachedSignature::from_armor_single(&signed.signature[..]);
    let signature = parsed.map_err(|_| "its OpenPGP signature is malformed")?.0.signature;
    let weak = [HashAlgorithm::Md5, HashAlgorithm::Sha1, HashAlgorithm::Ripemd160];
    if signature.hash_alg().is_none_or(|hash| weak.contains(&hash)) {
        return Err("its signature uses a broken hash function".into());
    }
    let lifetime = signature.signature_expiration_time().and_then(|it| it.as_secs());
    if !matches!(signature.typ(), Some(SignatureType::Binary | SignatureType::Text))
        || signature.created().is_none_or(|created| has_expired(created, lifetime, now))
    {
        return Err("its signature has expired, or is not one for a document".into());
    }

    // A key may be in the file twice, as exported before and after its revocation.
    let mut standings = Vec::new();
    for key in keys {
        if signature.verify(&key.primary_key, &signed.content[..]).is_ok() {
            standings.push(primary_standing(key, now).and_then(may_sign));
        }
        for subkey in &key.public_subkeys {
            if signature.verify(&subkey.key, &signed.content[..]).is_ok() {
                standings.push(primary_standing(key, now).and_then(|_| subkey_standing(key, subkey, now)));
            }
        }
    }
    let id = signature.issuer_fingerprint().first().map(|it| format!(" {it:X}")).unwrap_or_default();
    match standings.iter().min() {
        None => Err(format!("the OpenPGP key{id} is not in --gpg-keys, or its signature does not match")),
        _ if standings.contains(&Err(REVOKED)) => Err(format!("the OpenPGP key{id} {REVOKED}")),
        Some(best) => best.map_err(|why| format!("the OpenPGP key{id} {why}")),
    }
}

const REVOKED: &str = "is revoked";

/// The newest self-signature of a key that is in force.
fn primary_standing(key: &SignedPublicKey, now: Timestamp) -> Result<&Signature, &'static str> {
    let (primary, details) = (&key.primary_key, &key.details);
    if !details.revocation_signatures.is_empty() {
        return Err(REVOKED);
    }
    let certifications = details.users.iter().flat_map(|user| {
        user.signatures.iter().filter(|signature| {
            signature.typ() != Some(SignatureType::CertRevocation)
                && signature.verify_certification(primary, Tag::UserId, &user.id).is_ok()
        })
    });
    let direct = details.direct_signatures.iter().filter(|signature| signature.verify_key(primary).is_ok());
    // Version 6 keys keep their flags and expiry in a direct signature, older ones with their names.
    let has_terms = |signature: &&Signature| signature.key_flags().certify() || signature.key_flags().sign();
    in_force(primary, certifications.chain(direct).filter(has_terms), now)
}

fn subkey_standing(
    key: &SignedPublicKey,
    sub: &SignedPublicSubKey,
    now: Timestamp,
) -> Result<(), &'static str> {
    if sub.signatures.iter().any(|signature| signature.typ() == Some(SignatureType::SubkeyRevocation)) {
        return Err(REVOKED);
    }
    sub.verify_bindings(&key.primary_key).map_err(|_| "is not bound to its primary key")?;
    in_force(&sub.key, sub.signatures.iter(), now).and_then(may_sign)
}

fn in_force<'a>(
    key: &impl KeyDetails,
    signatures: impl Iterator<Item = &'a Signature>,
    now: Timestamp,
) -> Result<&'a Signature, &'static str> {
    let newest =
        signatures.max_by_key(|it| it.created().map(|at| at.as_secs())).ok_or("has no self-signature")?;
    let lifetime = newest.key_expiration_time().and_then(|it| it.as_secs());
    if has_expired(key.created_at(), lifetime, now) { Err("has expired") } else { Ok(newest) }
}

fn may_sign(terms: &Signature) -> Result<(), &'static str> {
    if terms.key_flags().sign() { Ok(()) } else { Err("is not for signing") }
}

fn has_expired(created: pgp::types::Timestamp, lifetime: Option<u32>, now: Timestamp) -> bool {
    lifetime.is_some_and(|it| i64::from(created.as_secs()) + i64::from(it) <= now.as_second())
}
