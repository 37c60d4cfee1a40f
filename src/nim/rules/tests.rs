//! Each rule against its fixture.
