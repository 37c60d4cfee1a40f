//! Pinned programs, installed from conda-forge into a cache folder on first use.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use sha2::{Digest, Sha256};

use crate::shared::notice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubectl,
    Kustomize,
    Helm,
    Sops,
    Gitea,
    Actionlint,
    ArgoCd,
    Redis,
    /// For its libraries, which Redis needs.
    OpenSsl,
}

/// A linux-64 archive and its SHA-256. Its dependencies are not installed with it.
struct Package(&'static str, &'static str);

const ETCD: Package = Package(
    "etcd-3.4.16-ha8f183a_0.tar.bz2",
    "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
);
const KUBERNETES_SERVER: Package = Package(
    "kubernetes-server-1.34.3-h6950dcc_0.conda",
    "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
);
const KUBERNETES_CLIENT: Package = Package(
    "kubernetes-client-1.34.3-h6950dcc_0.conda",
    "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
);
const KUSTOMIZE: Package = Package(
    "kustomize-5.8.1-ha8f183a_0.conda",
    "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
);
const HELM: Package = Package(
    "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
);
const SOPS: Package = Package(
    "go-sops-3.13.1-hfc2019e_1.conda",
    "598feb84ead805c0e51c23eda80f109448a697752a54e98972ed2d0200d3e2a9",
);
const GITEA: Package = Package(
    "gitea-1.25.5-h6950dcc_0.conda",
    "cc3c56f4561c7ca362adb860708c3b686ff3ecaa31d70242cd59a77dd6c820ec",
);
const ACTIONLINT: Package = Package(
    "actionlint-1.7.12-h8bc977c_0.conda",
    "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
);
const ARGO_CD: Package = Package(
    "argocd-cli-3.4.3-ha770c72_0.conda",
    "168a21319ac98dd1275f133484d08936e771acf57e2de4f2eea80fae611d4fe4",
);
const REDIS: Package = Package(
    "redis-server-8.8.0-h9a70dda_0.conda",
    "5b3e688329464e616cb933e24486ddb267390a742d37a4a72be98ddf586f51a7",
);
const OPENSSL: Package = Package(
    "openssl-3.6.5-h781a0a9_0.conda",
    "9c1533f1cf784f0e250919c0c9762d0b0e6bc727a79290ffb7cea1ceca1d038c",
);

impl Program {
    fn pin(self) -> (&'static str, Package) {
        match self {
            Self::Etcd => ("etcd", ETCD),
            Self::ApiServer => ("kube-apiserver", KUBERNETES_SERVER),
            Self::ControllerManager => ("kube-controller-manager", KUBERNETES_SERVER),
            Self::Scheduler => ("kube-scheduler", KUBERNETES_SERVER),
            Self::Kubectl => ("kubectl", KUBERNETES_CLIENT),
            Self::Kustomize => ("kustomize", KUSTOMIZE),
            Self::Helm => ("helm", HELM),
            Self::Sops => ("sops", SOPS),
            Self::Gitea => ("gitea", GITEA),
            Self::Actionlint => ("actionlint", ACTIONLINT),
            Self::ArgoCd => ("argocd", ARGO_CD),
            Self::Redis => ("redis-server", REDIS),
            Self::OpenSsl => ("openssl", OPENSSL),
        }
    }
}

/// The program's path, after installing it if need be. Panics if that fails.
pub fn path(program: Program) -> PathBuf {
    install(program).unwrap_or_else(|error| panic!("{error:#}"))
}

/// A `PATH` for child processes: these programs, then this process's own `PATH`.
pub fn search_path(programs: &[Program]) -> OsString {
    let pinned = programs.iter().map(|&program| path(program).with_file_name(""));
    let inherited = env::var_os("PATH").unwrap_or_default();
    env::join_paths(pinned.chain(env::split_paths(&inherited))).expect("the cache's path has no colon")
}

/// A `PATH` for child processes with kustomize, helm and sops.
pub fn renderers() -> OsString {
    search_path(&[Program::Kustomize, Program::Helm, Program::Sops])
}

/// The program's path, after installing it if need be. Any number of processes may ask at once.
pub fn install(program: Program) -> Result<PathBuf> {
    let (name, package) = program.pin();
    let cache = cache()?;
    let folder = cache.join(package.0);
    if !folder.exists() {
        unpack(&package, &cache)
            .with_context(|| format!("cannot install {name} into {}", cache.display()))?;
    }
    Ok(folder.join("bin").join(name))
}

fn cache() -> Result<PathBuf> {
    let chosen = env::var_os("SANDBOX_CACHE").map(PathBuf::from);
    let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("nimsync-sandbox")));
    Ok(std::path::absolute(folder.context("no home folder: set SANDBOX_CACHE")?)?)
}

fn unpack(&Package(archive, sha256): &Package, cache: &Path) -> Result<()> {
    ensure!(
        Subdir::current() == Some(Subdir::Linux64),
        "the sandbox's programs are pinned for Linux on x86-64 only; use such a container or virtual machine"
    );
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join(format!("{archive}.lock")))?;
    lock.lock()?;
    let folder = cache.join(archive);
    if folder.exists() {
        return Ok(());
    }

    notice(&format!("installing {archive} from conda-forge"));
    // On a thread of its own, since the caller may be inside a runtime.
    let bytes = thread::spawn(move || download(archive)).join().expect("the download does not panic")?;
    ensure!(hex::encode(Sha256::digest(&bytes)) == sha256, "{archive} does not have its pinned checksum");

    // A fixed name, so that the next attempt clears away an interrupted one.
    let partial = cache.join(format!("{archive}.partial"));
    let _ = fs::remove_dir_all(&partial);
    fs::create_dir(&partial)?;
    File::create(partial.join(archive))?.write_all(&bytes)?;
    rattler_package_streaming::fs::extract(&partial.join(archive), &partial)?;
    fs::remove_file(partial.join(archive))?;
    Ok(fs::rename(partial, folder)?)
}

#[tokio::main(flavor = "current_thread")]
async fn download(archive: &str) -> Result<Vec<u8>> {
    crate::use_ring();
    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
    let url = channel.platform_url(Subdir::Linux64).join(archive)?;
    let patience = Duration::from_secs(60);
    let client = reqwest::Client::builder().connect_timeout(patience).read_timeout(patience).build()?;
    Ok(client.get(url).send().await?.error_for_status()?.bytes().await?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_finds_the_pinned_program_on_its_path() {
        let mut kustomize = std::process::Command::new("kustomize");
        let output = kustomize.arg("version").env("PATH", search_path(&[Program::Kustomize])).output();
        assert!(String::from_utf8(output.unwrap().stdout).unwrap().contains("5.8.1"));
    }
}
