use sandbox::{run, ssh_key};

use super::*;

fn verdict(repo: &Repo, trust: &Trust) -> Result<(), String> {
    let source =
        Source::open(Spec { trust: trust.clone(), ..spec(repo.path()) }).map_err(|e| e.to_string())?;
    source.verify(&source.snapshot().unwrap()).map_err(|finding| finding.message)
}

fn sign(repo: &Repo, format: &str, key: &str) {
    let (format, key) = (format!("gpg.format={format}"), format!("--gpg-sign={key}"));
    repo.git(&["-c", &format, "commit", "--allow-empty", "--message=Signed", &key]);
}

/// Changes the message of the newest commit, and keeps its signature.
fn tamper(repo: &Repo) {
    repo.write(".git/forged", repo.git(&["cat-file", "commit", "HEAD"]).replace("Signed", "Forged") + "\n");
    repo.git(&["reset", &repo.git(&["hash-object", "-w", "-t", "commit", ".git/forged"])]);
}

#[test]
fn only_an_allowed_ssh_key_passes() {
    for (algorithm, format) in [("ed25519", "sha1"), ("ecdsa", "sha256"), ("rsa", "sha1")] {
        let repo = Repo::with_format(format);
        let [key, other, file] = ["key", "other", "signers"].map(|name| repo.path().with_file_name(name));
        let (public, _) = (ssh_key(&key, algorithm), ssh_key(&other, "ed25519"));
        let trust = Trust { allowed_signers: Some(file.clone()), gpg_keys: None };
        let with = |options: &str| {
            fs::write(&file, format!("# Team\n\nme@example.com {options} {public} a comment\n")).unwrap();
            verdict(&repo, &trust)
        };
        repo.commit("Unsigned");
        fails(with(""), "is not signed");
        sign(&repo, "ssh", other.to_str().unwrap());
        fails(with(""), "is not in --allowed-signers");
        sign(&repo, "ssh", key.to_str().unwrap());
        with("").unwrap();
        with(r#"namespaces="file,git",valid-after="20200101Z""#).unwrap();
        for options in [r#"namespaces="file""#, r#"valid-before="202001011200""#, r#"namespaces="*,!git""#] {
            fails(with(options), "not valid now, or not for Git");
        }
        fails(with("cert-authority"), "line 3");
        repo.write("a.yaml", "");
        fails(with(""), "uncommitted");
        tamper(repo.remove("a.yaml"));
        fails(with(""), "does not match");
    }
}

#[test]
fn only_a_listed_openpgp_key_that_is_in_force_passes() {
    alone(|home| {
        let gpg =
            |arguments: &[&str]| run(Command::new("gpg").args(["--batch", "--passphrase="]).args(arguments));
        let create = |name: &str, algorithm: &str| {
            gpg(&[
                "--faked-system-time=20200101T000000",
                "--quick-generate-key",
                name,
                algorithm,
                "sign",
                "never",
            ]);
            let listing = gpg(&["--with-colons", "--list-keys", name]);
            listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':').to_owned()
        };
        let (repo, file) = (Repo::new(), home.join("keys"));
        let trust = Trust { allowed_signers: None, gpg_keys: Some(file.clone()) };
        let with = |keys: &[&str]| {
            let exports: Vec<_> = keys.iter().map(|key| gpg(&["--armor", "--export", key])).collect();
            fs::write(&file, exports.join("\n")).unwrap();
            verdict(&repo, &trust)
        };
        let (first, second) =
            (create("first@example.com", "ed25519"), create("second@example.com", "rsa2048"));
        sign(&repo, "openpgp", &second);
        fails(with(&[&first]), "is not in --gpg-keys");
        with(&[&first, &second]).unwrap();
        gpg(&["--yes", "--output", file.to_str().unwrap(), "--export"]);
        verdict(&repo, &trust).unwrap();
        gpg(&["--faked-system-time=20200102T000000", "--quick-set-expire", &second, "1d"]);
        fails(with(&[&second]), "has expired");

        gpg(&["--quick-add-key", &first, "ed25519", "sign"]);
        sign(&repo, "openpgp", &first);
        with(&[&first]).unwrap();
        let revocation = fs::read_to_string(home.join(format!("openpgp-revocs.d/{first}.rev"))).unwrap();
        fs::write(&file, revocation.replace(":-----BEGIN", "-----BEGIN")).unwrap();
        gpg(&["--import", file.to_str().unwrap()]);
        fails(with(&[&first]), "is revoked");
        tamper(&repo);
        fails(with(&[&first]), "does not match");
        run(Command::new("gpgconf").args(["--kill", "gpg-agent"]));
    });
}
