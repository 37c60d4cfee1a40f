//! What a release stored opens whole in every later one, and what a later one stored is left alone.
//!
//! The files of `format-1` never change. They are the output of 0.1.0, with the fields that its run left
//! empty filled in. A new format gets a folder of its own.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::write::GzEncoder;
use nimsync::plan::{FORMAT, Record, Set};
use nimsync::publish::note;
use serde_json::{Value, json};

use crate::support::kinds::{note as manifest, parse};
use crate::support::{NEW, Project, Run, unpack_report};

const RECORD: &str = include_str!("format-1/record.json");
const REPORT: &str = include_str!("format-1/report.json");
const NOTE: &str = include_str!("format-1/note.txt");

/// A later release may add fields.
#[track_caller]
fn assert_holds(read: &Value, stored: &Value) {
    match stored {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| assert_holds(&read[key], field)),
        Value::Array(items) => items.iter().enumerate().for_each(|(at, item)| assert_holds(&read[at], item)),
        _ => assert_eq!(read, stored),
    }
}

fn content(record: &Value) -> Value {
    let mut content: Value = record["data"]["record.json"].as_str().unwrap().parse().unwrap();
    content.as_object_mut().unwrap().remove("format");
    content
}

fn newer(text: &str) -> String {
    assert!(text.contains("\"format\":1"));
    text.replace("\"format\":1", &format!("\"format\":{}", FORMAT + 1))
}

#[track_caller]
fn assert_refused(run: Run) {
    run.exits(2).says(&format!("has format {}", FORMAT + 1)).says("upgrade nimsync");
}

fn store(project: &Project, config_maps: [Value; 2]) {
    NEW.create(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": project.state_namespace()}}),
    );
    for mut config_map in config_maps {
        config_map["metadata"]["namespace"] = project.state_namespace().into();
        // Its owner's UID is another cluster's, so Kubernetes would collect it.
        config_map["metadata"]["ownerReferences"].take();
        NEW.create(config_map);
    }
}

#[test]
fn a_record_of_format_1_is_read_and_written_back_whole() {
    let (stored, mut written) = (parse(RECORD), Value::Null);
    Record::read(&stored).unwrap().write(&Set::new("prod", "nimsync"), &mut written);
    assert_holds(&content(&written), &content(&stored));
    let mut metadata = stored["metadata"].clone();
    metadata["annotations"].as_object_mut().unwrap().remove("applyset.kubernetes.io/tooling");
    assert_holds(&written["metadata"], &metadata);
}

#[test]
fn a_report_of_format_1_is_shown_whole() {
    let (project, stored) = (Project::new(&NEW), unpack_report(&parse(REPORT)));
    store(&project, [parse(RECORD), parse(REPORT)]);
    let shown = project.run(&["status", stored["commit"].as_str().unwrap(), "--name", "prod", "-o", "json"]);
    assert_holds(&shown.json(), &stored);
    project.run(&["history", "--name", "prod"]).exits(0).says(stored["subject"].as_str().unwrap());
}

#[test]
fn a_note_of_format_1_is_read_whole() {
    let stored = NOTE.split_once("Report: ").unwrap().1.parse().unwrap();
    assert_holds(&json!(note::read(NOTE).unwrap()), &stored);
}

#[test]
fn a_newer_record_is_refused() {
    let (project, mut record) = (Project::new(&NEW), parse(RECORD));
    record["data"]["record.json"] = newer(record["data"]["record.json"].as_str().unwrap()).into();
    store(&project, [record, parse(REPORT)]);
    project.publish(&[&manifest("a")]);
    for command in ["sync", "status", "resume"] {
        assert_refused(project.run(&[command, "--name", "prod"]));
    }
    assert!(project.writes().is_empty());
}

#[test]
fn a_newer_report_is_refused() {
    let (project, mut report) = (Project::new(&NEW), parse(REPORT));
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(newer(&unpack_report(&report).to_string()).as_bytes()).unwrap();
    report["binaryData"]["report.json.gz"] = BASE64_STANDARD.encode(packed.finish().unwrap()).into();
    store(&project, [parse(RECORD), report]);
    assert_refused(project.run(&["history", "--name", "prod"]));
}

#[test]
fn a_newer_note_is_refused_and_never_overwritten() {
    let project = Project::new(&NEW);
    project.publish(&[&manifest("a")]);
    project.repo.git(&["notes", "--ref=nimsync/prod", "add", "-m", &newer(NOTE)]);
    project.repo.git(&["push", "origin", "refs/notes/*"]);
    project.run(&["sync", "--name", "prod", "--notes"]).exits(0).says("upgrade nimsync");
    assert_refused(project.run(&["status", "--notes", "--name", "prod"]));
}

#[test]
fn no_commit_can_write_another_sets_record() {
    let project = Project::new(&NEW);
    store(&project, [parse(RECORD), parse(REPORT)]);
    project.publish(&[&manifest("nimsync-prod")]);
    project.run(&["sync", "--namespace", &project.state_namespace()]).exits(1).says("reserved-name");
}
