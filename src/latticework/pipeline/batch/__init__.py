"""Running a job over a corpus."""
