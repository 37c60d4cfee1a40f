//! The binary against real parts, by what users do. One test binary, so that tests share their clusters.

mod agent;
mod apply;
mod layouts;
mod scale;
mod support;
