//! The binary against real parts, by what users do. One test binary, so that tests share their clusters.

mod adapt;
mod agent;
mod apply;
mod bad_input;
mod check;
mod deleting;
mod diff;
mod faults;
mod import;
mod layouts;
mod limits;
mod manual;
mod moving;
mod publishing;
mod readiness;
mod scale;
mod schemas;
mod sets;
mod sharing;
mod status;
mod stored;
mod support;
mod trust;
mod ui;
mod verdicts;
mod zero;
