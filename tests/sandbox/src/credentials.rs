//! The cluster's certificate authority, and the kubeconfigs that it stands behind.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The user of the sandbox's own parts, whose requests the audit log leaves out.
pub const OWN_USER: &str = "sandbox";
/// The user of the cluster's main kubeconfig.
pub const ADMIN: &str = "admin";
pub const ADMINS: &str = "system:masters";

/// Someone who can reach the cluster.
#[derive(Clone, Debug)]
pub struct User {
    /// The name that RBAC and the audit log know.
    pub name: String,
    pub kubeconfig: PathBuf,
}

pub struct Credentials {
    folder: PathBuf,
    server: String,
    authority: CertifiedIssuer<'static, KeyPair>,
    pub own: User,
    pub admin: User,
}

impl Credentials {
    /// Writes `ca.crt`, `server.{crt,key}`, `accounts.{pub,key}` and `tokens.csv` into the folder.
    pub fn create(folder: &Path, server: &str) -> Result<Self> {
        let mut params = subject("sandbox authority", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        fs::write(folder.join("ca.crt"), authority.pem())?;

        let key = KeyPair::generate()?;
        let certificate = subject("sandbox", &["127.0.0.1", "localhost"])?.signed_by(&key, &authority)?;
        fs::write(folder.join("server.crt"), certificate.pem())?;
        fs::write(folder.join("server.key"), key.serialize_pem())?;

        let accounts = KeyPair::generate()?;
        fs::write(folder.join("accounts.pub"), accounts.public_key_pem())?;
        fs::write(folder.join("accounts.key"), accounts.serialize_pem())?;

        let token = |name: &str| hex::encode(Sha256::digest(accounts.serialize_pem() + name));
        let lines = [OWN_USER, ADMIN].map(|name| format!("{},{name},{name},{ADMINS}\n", token(name)));
        fs::write(folder.join("tokens.csv"), lines.concat())?;

        let [own, admin] = [OWN_USER, ADMIN].map(|name| user(folder, name));
        let credentials = Self { folder: folder.into(), server: server.into(), authority, own, admin };
        for name in [OWN_USER, ADMIN] {
            credentials.with_token(name, &token(name))?;
        }
        Ok(credentials)
    }

    pub fn with_token(&self, name: &str, token: &str) -> Result<User> {
        self.write(name, json!({"token": token}))
    }

    pub fn with_certificate(&self, name: &str, group: &str) -> Result<User> {
        let key = KeyPair::generate()?;
        let mut params = subject(name, &[])?;
        params.distinguished_name.push(DnType::OrganizationName, group);
        let login = json!({
            "client-certificate-data": BASE64_STANDARD.encode(params.signed_by(&key, &self.authority)?.pem()),
            "client-key-data": BASE64_STANDARD.encode(key.serialize_pem()),
        });
        self.write(name, login)
    }

    fn write(&self, name: &str, login: Value) -> Result<User> {
        let authority = BASE64_STANDARD.encode(self.authority.pem());
        let cluster = json!({"server": self.server, "certificate-authority-data": authority});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": login}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
        });
        // Renamed into place, since another test may be reading the same user's file.
        let file = tempfile::NamedTempFile::new_in(&self.folder)?;
        serde_json::to_writer_pretty(&file, &config)?;
        let user = user(&self.folder, name);
        file.persist(&user.kubeconfig)?;
        Ok(user)
    }
}

fn user(folder: &Path, name: &str) -> User {
    // A colon would split the path in `KUBECONFIG`.
    User { name: name.into(), kubeconfig: folder.join(name.replace([':', '/'], "_") + ".kubeconfig") }
}

fn subject(name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts.iter().map(|&host| host.into()).collect::<Vec<String>>())?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}
