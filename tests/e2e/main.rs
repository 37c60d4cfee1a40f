//! The binary against real parts, by what users do. One test binary, so that tests share their clusters.

mod agent;
mod apply;
mod check;
mod import;
mod bad_input;
mod deleting;
mod diff;
mod layouts;
mod moving;
mod readiness;
mod scale;
mod schemas;
mod sets;
mod sharing;
mod support;
mod trust;
