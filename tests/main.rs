//! scalerun as its users meet it: every test drives the real binary.

mod support;
