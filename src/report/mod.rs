//! Tables and pictures for people and programs.
