use super::*;

#[test]
fn a_folder_is_its_commit_until_something_that_rendering_could_read_differs() {
    let repo = Repo::new();
    repo.write("prod/kustomization.yaml", "resources: [../base]").write("base/a.yaml", "1");
    let commit = repo.write("README.md", "").write(".gitignore", "*.tmp").commit("Start");
    let source = open(repo.path().join("prod"));
    assert_eq!((source.path(), source.default_name().as_str()), ("prod", "prod"));

    repo.write("README.md", "edited").write("prod/scratch.tmp", "");
    let clean = source.snapshot().unwrap();
    assert_eq!((clean.dirty, &clean.revision, clean.branch.as_deref()), (false, &commit, Some("main")));

    repo.write("base/a.yaml", "2");
    let dirty = source.snapshot().unwrap();
    assert!(dirty.dirty && dirty.revision.starts_with("worktree-"));
    assert_eq!([text(&clean, "base/a.yaml"), text(&dirty, "base/a.yaml")], ["1", "2"]);
    assert_eq!(names(&dirty, "prod"), ["kustomization.yaml"]);
    assert_eq!(source.snapshot().unwrap().revision, dirty.revision);
    repo.write("base/a.yaml", "3");
    assert_ne!(source.snapshot().unwrap().revision, dirty.revision);

    repo.write("base/a.yaml", "1");
    for new in ["nimsync.yaml", ".nimsync/crds/a.yaml", "prod/new/b.yaml"] {
        assert!(!source.snapshot().unwrap().dirty);
        repo.write(new, "");
        assert!(source.snapshot().unwrap().dirty, "{new}");
        repo.remove(new);
    }
    repo.remove("base");
    assert!(source.snapshot().unwrap().dirty);
    let by_ref = Source::open(Spec { reference: Some("main".into()), ..spec(repo.path()) }).unwrap();
    assert_eq!(by_ref.snapshot().unwrap().revision, commit);
}

#[test]
fn a_new_file_in_a_new_folder_is_dirty_when_named_alone() {
    let repo = Repo::new();
    repo.write(".gitignore", "out/").commit("Start");
    repo.write("new/deep/a.yaml", "1").write("out/b.yaml", "2");
    let file = open(repo.path().join("new/deep/a.yaml"));
    assert!(file.snapshot().unwrap().dirty);
    assert_eq!((file.path(), file.default_name().as_str()), ("new/deep/a.yaml", "deep"));
    assert_eq!(text(&open(repo.path().join("out")).snapshot().unwrap(), "b.yaml"), "2");
}

#[test]
fn outside_git_the_root_is_as_high_as_the_bases() {
    let repo = Repo::new();
    repo.remove(".git").write("overlays/prod/kustomization.yaml", "resources:\n- ../../the base");
    repo.write("the base/a.yaml", "1");
    let source = open(repo.path().join("overlays/prod"));
    assert_eq!((source.path(), source.default_name().as_str()), ("overlays/prod", "prod"));
    let before = source.snapshot().unwrap();
    assert_eq!(text(&before, "the base/a.yaml"), "1");
    repo.write("the base/a.yaml", "2");
    assert_ne!(source.snapshot().unwrap().revision, before.revision);
    assert_eq!(open(repo.path().join("the base")).path(), "");
    assert_eq!(open(repo.path().join("the base/a.yaml")).path(), "a.yaml");
    fails(source.at("main"), "not in a Git repository");
}

#[test]
fn a_clone_and_its_origin_are_one_repository() {
    let repo = Repo::new();
    let commit = repo.write("a.yaml", "").publish("Start");
    for location in [repo.path(), repo.origin(), repo.origin().with_extension(""), repo.url().into()] {
        let source = open(&location);
        assert_eq!(source.repository(), open(repo.url()).repository(), "{location:?}");
        assert_eq!(
            (source.snapshot().unwrap().revision, source.default_name()),
            (commit.clone(), "models".into())
        );
    }
}

#[test]
fn links_inside_are_followed_and_all_others_fail_g24() {
    let repo = Repo::new();
    repo.write("base/a.yaml", "1").link("prod/base", "../base").link("prod/b.yaml", "base/../base/a.yaml");
    repo.link("bad/out", "../..").link("bad/absolute", "/nowhere").link("bad/gone", "nothing");
    repo.link("bad/self", "self").link("bad/up", "..").link("bad/x/y", "../z").link("bad/z/w", "../x");
    let source = open(repo.path());
    let folder = source.snapshot().unwrap();
    repo.commit("Link");
    for snapshot in [folder, source.snapshot().unwrap()] {
        assert_eq!([text(&snapshot, "prod/base/a.yaml"), text(&snapshot, "prod/b.yaml")], ["1", "1"]);
        assert_eq!(names(&snapshot, "bad").len(), 7);
        let fault = |path| snapshot.tree.list(path).unwrap_err().fault;
        assert_eq!(["bad/out", "bad/absolute", ".."].map(fault), [const { TreeFault::Outside }; 3]);
        assert_eq!(["bad/self", "bad/up", "bad/x/y/w"].map(fault), [const { TreeFault::Loop }; 3]);
        assert_eq!(fault("bad/gone"), TreeFault::Dangling("nothing".into()));
    }
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let repo = Repo::new();
    repo.write("big.yaml", vec![0; tree::MAX_FILE_BYTES as usize + 1]);
    fails(open(repo.path()).snapshot().unwrap().tree.read("big.yaml"), "32 MiB");
}

#[test]
fn a_missing_path_is_the_commits_fault_and_a_missing_ref_is_not() {
    let repo = Repo::new();
    let commit = repo.write("clusters/prod/a.yaml", "").publish("Start");
    let source = Source::open(Spec { path: Some("clusters/prd".into()), ..spec(repo.url()) }).unwrap();
    let Err(Error::BadCommit { commit: bad, finding }) = source.snapshot() else { panic!("not refused") };
    assert_eq!((bad.id, finding.fix.unwrap()), (commit, "did you mean `prod`?".into()));
    assert!(matches!(source.at("mian"), Err(Error::Unusable(why)) if why.ends_with("did you mean `main`?")));
    fails(Source::open(spec(repo.path().join("cluster"))), "did you mean `clusters`?");
    fails(Source::open(Spec { path: Some("../x".into()), ..spec(repo.url()) }), "leads out");
}
