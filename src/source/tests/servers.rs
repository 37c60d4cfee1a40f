use super::*;

#[test]
fn a_branch_is_followed_through_a_force_push_g22() {
    alone(|_| {
        for format in ["sha1", "sha256"] {
            let repo = Repo::with_format(format);
            let (url, daemon) = repo.serve();
            let source = open(&url);
            fails(source.snapshot(), "has no commits yet");
            let first = repo.write("a.yaml", "1").publish("First");
            let second = repo.write("a.yaml", "2").publish("Second");
            let snapshot = source.snapshot().unwrap();
            assert_eq!((&snapshot.revision, snapshot.branch.as_deref()), (&second, Some("main")));
            assert!(Arc::ptr_eq(&snapshot.tree, &source.snapshot().unwrap().tree));

            repo.git(&["reset", "--hard", &first]);
            let third = repo.write("a.yaml", "3").publish("Third");
            assert_eq!(text(&source.snapshot().unwrap(), "a.yaml"), "3");
            assert_eq!(source.merge_base(&second, "main").unwrap(), first);
            assert!(source.is_ancestor(&first, &third));
            assert!(!source.is_ancestor(&second, &third) && !source.is_ancestor(&"1".repeat(40), &third));
            assert_eq!(source.commits_between(&first, &third).unwrap()[0].subject, "Third");

            drop(daemon);
            assert!(matches!(source.snapshot(), Err(Error::Unreachable(_))));
            assert_eq!(text(&open(&url).at(&second).unwrap(), "a.yaml"), "2");
        }
    });
}

#[test]
fn tags_are_peeled_and_every_kind_of_name_resolves_g26() {
    alone(|_| {
        let repo = Repo::new();
        let (url, _daemon) = repo.serve();
        let first = repo.commit("First");
        repo.git(&["tag", "--annotate", "--message=v1", "v1"]);
        repo.git(&["tag", "twin"]);
        let second = repo.publish("Second");
        let (side, _) = (repo.commit("Side"), repo.git(&["push", "origin", "HEAD:refs/heads/twin"]));
        for source in [open(&url), open(repo.url())] {
            let at = |name: &str| source.at(name).unwrap().revision;
            assert_eq!([at("v1"), at("main~1"), at("refs/tags/twin"), at(&first[..8])], [&*first; 4]);
            assert_eq!([at(&side[..8]), at("HEAD")], [&*side, &*second]);
            fails(source.at("twin"), "both a branch and a tag");
            fails(source.at(&"1".repeat(40)), "no branch, tag or commit");
        }
        repo.git(&["push", "origin", ":refs/heads/twin"]);
        fails(open(&url).at("refs/heads/twin"), "no branch, tag or commit");
        repo.git(&["push", "origin", "HEAD:refs/heads/other"]);
        fs::write(repo.origin().join("HEAD"), "ref: refs/heads/master\n").unwrap();
        fails(open(&url).snapshot(), "no default branch");
    });
}

#[test]
fn a_locked_or_damaged_cache_repairs_itself_g25() {
    alone(|home| {
        let repo = Repo::new();
        let (url, _daemon) = repo.serve();
        let damages: [fn(&Path); 5] = [
            |file| fs::write(file.with_added_extension("lock"), "").unwrap(),
            |file| fs::write(file, "junk").unwrap(),
            |file| fs::remove_file(file).unwrap(),
            |file| fs::write(file, "1".repeat(40)).unwrap(),
            |file| {
                let mut bytes = fs::read(file).unwrap();
                let length = bytes.len();
                bytes[length / 2..length * 3 / 4].fill(7);
                fs::write(file, bytes).unwrap();
            },
        ];
        for part in [".pack", ".idx", "tips", "config", "HEAD"] {
            for (number, damage) in damages.iter().enumerate() {
                let content = format!("{part} {number}");
                // As a crash in the middle of a fetch would.
                let copies = files_below(home).into_iter().filter(|file| file.ends_with("tips"));
                copies.for_each(|file| fs::write(file.with_file_name("shallow.lock"), "").unwrap());
                for is_new in [true, false] {
                    if is_new {
                        repo.write("a.yaml", &content).write("b.yaml", "b").publish("Change");
                    }
                    let snapshot = open(&url).snapshot().unwrap_or_else(|error| panic!("{content}: {error}"));
                    assert_eq!([text(&snapshot, "a.yaml"), text(&snapshot, "b.yaml")], [&*content, "b"]);
                    for file in files_below(&home.join("cache")) {
                        if file.file_name().unwrap().to_string_lossy().contains(part) {
                            fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o600))
                                .unwrap();
                            damage(&file);
                        }
                    }
                }
            }
        }
    });
}

#[test]
fn concurrent_users_share_a_cache_that_stays_small_and_loses_no_commit() {
    alone(|home| {
        let repo = Repo::new();
        let (url, daemon) = repo.serve();
        let (sources, mut commits) = ([(); 3].map(|()| open(&url)), Vec::new());
        for number in 0..40 {
            repo.git(&["update-ref", "-d", "refs/heads/main"]);
            commits.push(repo.write("a.yaml", number.to_string()).publish("Replace history"));
            thread::scope(|scope| {
                for source in &sources {
                    scope.spawn(|| {
                        assert_eq!(text(&source.snapshot().unwrap(), "a.yaml"), number.to_string())
                    });
                }
            });
            sources[0].snapshot().unwrap();
        }
        assert!(files_below(&home.join("cache")).len() < 50);
        drop(daemon);
        for (number, commit) in commits.iter().enumerate() {
            assert_eq!(text(&sources[0].at(commit).unwrap(), "a.yaml"), number.to_string());
        }
    });
}

#[test]
fn a_damaged_pack_that_no_commit_needs_does_not_make_the_cache_grow_for_ever() {
    alone(|home| {
        let repo = Repo::new();
        let (url, _daemon) = repo.serve();
        let source = open(&url);
        let packs = || files_below(home).into_iter().filter(|file| file.extension() == Some("pack".as_ref()));
        for number in 0..24 {
            repo.git(&["update-ref", "-d", "refs/heads/main"]);
            repo.write("a.yaml", number.to_string()).publish("Replace history");
            assert_eq!(text(&source.snapshot().unwrap(), "a.yaml"), number.to_string());
            if number == 1 {
                let pack = packs().min_by_key(|pack| pack.metadata().unwrap().modified().unwrap()).unwrap();
                let mut bytes = fs::read(&pack).unwrap();
                // The last object's end, before the pack's checksum.
                let end = bytes.len() - 20;
                bytes[end - 8..end].fill(0);
                fs::remove_file(&pack).and_then(|()| fs::write(&pack, bytes)).unwrap();
            }
            source.snapshot().unwrap();
        }
        assert!(packs().count() < 16);
    });
}

#[test]
fn a_submodule_is_read_at_its_commit_or_fails_but_is_never_empty_g23() {
    alone(|_| {
        let (repo, shared) = (Repo::new(), Repo::new());
        let (url, _daemon) = repo.serve();
        shared.write("a.yaml", "1").commit("Start");
        let beside = repo.origin().with_file_name("shared.git").display().to_string();
        shared.git(&["clone", "--bare", ".", &beside]);
        repo.git(&["submodule", "add", "../shared.git", "vendor/shared"]);
        repo.link("a.yaml", "vendor/shared/a.yaml").publish("Add a submodule");

        fails(open(&url).pull_request("main").unwrap().tree.list("vendor/shared"), "is not fetched");
        for source in [open(&url), open(repo.url()), open(repo.path())] {
            assert_eq!(text(&source.snapshot().unwrap(), "a.yaml"), "1");
            assert_eq!(text(&source.pull_request("main").unwrap(), "a.yaml"), "1");
        }
        repo.write("vendor/shared/a.yaml", "2");
        assert_eq!(text(&open(repo.path()).snapshot().unwrap(), "a.yaml"), "2");

        repo.git(&["submodule", "deinit", "--force", "--all"]);
        fails(open(repo.path()).snapshot().unwrap().tree.list("vendor/shared"), "git submodule update");
        repo.git(&["config", "--file=.gitmodules", "submodule.vendor/shared.url", &beside]);
        fails(open(repo.path()).snapshot().unwrap().tree.list("vendor/shared"), "git submodule update");
        repo.publish("Point at this machine");
        fails(open(&url).snapshot().unwrap().tree.list("vendor/shared"), "a path on this machine");
    });
}

#[test]
fn a_silent_server_is_given_up_on() {
    alone(|_| {
        set("NIMSYNC_GIT_TIMEOUT", "200ms");
        init().unwrap();
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        for scheme in ["git", "http", "https", "ssh"] {
            let source = open(format!("{scheme}://{}/a.git", silent.local_addr().unwrap()));
            assert!(matches!(source.snapshot(), Err(Error::Unreachable(_))), "{scheme}");
        }
    });
}

#[test]
fn a_new_commit_brings_only_its_own_objects() {
    alone(|home| {
        let repo = Repo::new();
        let (url, _daemon) = repo.serve();
        let source = open(&url);
        for number in 0..25 {
            let before = files_below(home);
            repo.write(&format!("{number}.yaml"), number.to_string()).publish("Add");
            source.snapshot().unwrap();
            let is_new_pack =
                |file: &PathBuf| file.extension() == Some("pack".as_ref()) && !before.contains(file);
            let pack = fs::read(files_below(home).into_iter().find(is_new_pack).unwrap()).unwrap();
            // A commit, a tree, a blob, and perhaps the tree that this one is a delta of.
            assert!(u32::from_be_bytes(pack[8..12].try_into().unwrap()) <= 4);
        }
    });
}
