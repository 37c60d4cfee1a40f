//! A write may be carried out though its answer is an error.

use std::time::Duration;

use nimsync::report::State;
use nimsync::sync::Notice;
use sandbox::Fault;
use serde_json::json;
use tokio::time::timeout;

use crate::support::manifests::service;
use crate::support::{NEW, Project};

#[test]
fn a_verdict_that_was_stored_unawares_is_told_even_once_it_is_overtaken() {
    let mut project = Project::new(&NEW);
    let proxy = project.go_through_a_proxy();
    let model = |tag| service("llama", json!({"image": {"tag": tag}}));
    let first = project.publish(&[&model("1.0.0-slow-3")]);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (mut syncer, mut loader) = runtime.block_on(project.syncer(""));
    let (listener, mut notices) = tokio::sync::mpsc::unbounded_channel();
    syncer.listen(listener);
    runtime.block_on(syncer.pass(&loader.load().unwrap())).unwrap();

    let until_ready = async {
        while syncer.state() != State::Ready {
            syncer.wait().await;
            // Only for a moment, so that the watches get through.
            proxy.set(Fault::LoseAnswer { one_in: 1 });
            drop(syncer.observe().await);
            proxy.set(Fault::None);
        }
    };
    runtime.block_on(async { timeout(Duration::from_secs(90), until_ready).await }).unwrap();
    project.publish(&[&model("2.0.0")]);
    // A watch that was refused may still be on its way back.
    let second = loader.load().unwrap();
    sandbox::wait_until("the next pass", || runtime.block_on(syncer.pass(&second)).is_ok());

    let told = std::iter::from_fn(|| notices.try_recv().ok()).filter_map(|notice| match notice {
        Notice::Report(report) if report.commit == first => Some(report.state),
        _ => None,
    });
    assert_eq!(Vec::from_iter(told), [State::Progressing, State::Ready]);
}
