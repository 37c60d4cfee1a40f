//! The binary against real parts, by what users do. One test binary, so that tests share their clusters.

mod agent;
mod apply;
mod check;
mod import;
mod layouts;
mod scale;
mod schemas;
mod support;
