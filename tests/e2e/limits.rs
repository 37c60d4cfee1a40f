//! Input past a limit is refused under a cap on memory and processor time, and files are read as people save them.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::support::manifests::service;
use crate::support::{NEW, Project, Run, nimsync};

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

fn folder<C: AsRef<[u8]>>(files: impl IntoIterator<Item = (impl AsRef<Path>, C)>) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, content) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

/// The kernel ends a `check` that takes more than so many MiB of data, or a minute of processor time.
#[track_caller]
fn check_within(mebibytes: u64, folder: &TempDir) -> Run {
    let cap = move || {
        for (resource, most) in [(libc::RLIMIT_DATA, mebibytes << 20), (libc::RLIMIT_CPU, 60)] {
            // SAFETY: the pointer is to a live value.
            if unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) } != 0 {
                return Err(std::io::Error::last_os_error());
            }
        }
        Ok(())
    };
    let mut check = nimsync();
    // SAFETY: `cap` neither allocates nor locks.
    Run::of(unsafe { check.arg("check").arg(folder.path()).pre_exec(cap) })
}

/// Sparse, so that they cost no disk.
fn large_files(count: usize, bytes: u64) -> TempDir {
    let folder = TempDir::new().unwrap();
    for index in 0..count {
        File::create(folder.path().join(format!("{index}.yaml"))).unwrap().set_len(bytes).unwrap();
    }
    folder
}

/// A few hundred bytes that stand for `2^levels` mappings.
fn bomb(levels: usize) -> String {
    let level = |n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1);
    format!("{HEAD}x:\n- &a0 {{a: {{a: {{a: b}}}}}}\n{}", (1..=levels).map(level).collect::<String>())
}

#[test]
fn a_file_or_a_source_that_is_too_large_is_refused_unread() {
    check_within(96, &large_files(1, (32 << 20) + 1)).exits(1).says("0.yaml").says("32 MiB");
    check_within(96, &large_files(17, 32 << 20)).exits(1).says("512 MiB");
}

#[test]
fn too_many_objects_are_refused_in_one_file_or_in_several() {
    let objects =
        |count| "{\"apiVersion\":\"v1\",\"kind\":\"A\",\"metadata\":{\"name\":\"a\"}}\n".repeat(count);
    check_within(512, &folder([("a.json", objects(200_000))])).exits(1).says("100,000 objects");
    let several = folder((0..200).map(|index| (format!("{index}.json"), objects(1000))));
    check_within(512, &several).exits(1).says("100,000 objects");
}

#[test]
fn deep_nesting_is_refused() {
    for nest in ["[", "{a: ", "- ", "? "] {
        let text = format!("{HEAD}x:\n {}", nest.repeat(500_000));
        check_within(256, &folder([("a.yaml", text)])).exits(1).says("a.yaml:6").says("200");
    }
}

#[test]
fn aliases_are_refused_in_one_document_in_one_file_or_in_many() {
    check_within(96, &folder([("a.yaml", bomb(60))])).exits(1).says("a.yaml").says("a million nodes");
    let padded = format!("# {}\n{}", "a".repeat(4 << 20), (bomb(15) + "---\n").repeat(30));
    check_within(96, &folder([("a.yaml", padded)])).exits(1).says("512 MiB");
    let many = folder((0..100).map(|index| (format!("{index}.yaml"), bomb(15))));
    check_within(768, &many).exits(1).says("512 MiB");
}

#[test]
fn files_as_people_save_them_render_like_clean_ones() {
    let clean = format!("{HEAD}data:\n  text: |\n    déjà\n    vu\n");
    let render =
        |path: &str, bytes: &[u8]| Run::of(nimsync().arg("render").arg(folder([(path, bytes)]).path()));
    let expected = render("a.yaml", clean.as_bytes()).exits(0).says("déjà").out;
    for path in ["A.YAML", "a.yml", "a.Yml", "mes modèles/été 2.yaml", "-a [1].yaml"] {
        assert_eq!(render(path, clean.as_bytes()).exits(0).out, expected, "{path}");
    }
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect::<Vec<_>>();
    let hollow = format!("---\n# Nothing\n---\n\n---\n{clean}---\nnull\n---");
    for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows.clone().into(), hollow.into()] {
        assert_eq!(render("a.yaml", &bytes).exits(0).out, expected, "{}", bytes.escape_ascii());
    }

    let latin1: Vec<_> = clean.chars().map(|c| c as u8).collect();
    for bytes in [&latin1, &utf16(u16::to_le_bytes)[2..]] {
        let run = render("a.yaml", bytes).says("a.yaml").says("UTF-8");
        assert!(run.code != 0 && run.out.is_empty(), "{run}");
    }
}

#[test]
fn a_low_soft_limit_of_open_files_stops_no_sync() {
    let project = Project::new(&NEW);
    project.publish(&[&service("llama", json!({}))]);
    let sync = project.command(&["sync", "--timeout=30s"]);
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#"ulimit -S -n 10 && exec "$0" "$@""#]).arg(sync.get_program()).args(sync.get_args());
    shell.env_clear().envs(sync.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Run::of(shell.current_dir(project.repo.path())).exits(0);
}
